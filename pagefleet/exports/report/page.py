"""The report as one self-contained HTML page without scripts."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from pagefleet.exports.report.links import result_link, review_link
from pagefleet.exports.report.records import FAILED_FILE_RISK, OUTCOMES, FileRecord, FlaggedPage, Totals
from pagefleet.exports.risk import as_percent
from pagefleet.exports.sentences import in_a_sentence

_STYLE = """:root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;
padding:0 1rem}h1{font-size:1.3rem;overflow-wrap:anywhere}h2{font-size:1.05rem;margin:1.6rem 0 .4rem}
table{border-collapse:collapse;width:100%}td,th{text-align:left;padding:.2rem .6rem;border-bottom:1px solid #8884;
vertical-align:top}th{white-space:nowrap}td:first-child{overflow-wrap:anywhere;min-width:8rem}
td:last-child{overflow-wrap:anywhere;min-width:9rem}h2+p{margin:0 0 .5rem}svg{width:100%;max-width:44rem}
text{fill:currentColor;font-size:13px}rect{fill:#e8590c}
.complete,.ok{fill:#2f9e44}.needs_review,.suspect{fill:#f59f00}.skipped,.blank{fill:#888}"""


def report_page(
    title: str,
    totals: Totals,
    spent_usd: float | None,
    worst: Sequence[FlaggedPage],
    failed: Sequence[FileRecord],
    folder: str = "",
    formats: Sequence[str] = (),
) -> str:
    """`folder` is the report's own URL. `worst` and `failed` may be only the first of their kinds."""
    files: dict[str, int] = {outcome: totals.files.get(outcome, 0) for outcome in OUTCOMES}
    breakdown = " + ".join(f"{count:,} {_words(outcome)}" for outcome, count in files.items())
    spent = "" if spent_usd is None else f" The GPUs cost an estimated ${spent_usd:,.2f}."
    links = [result_link(one, folder, formats) for one in worst]
    pages = (_page_row(one, link) for one, link in zip(worst, links, strict=True))
    unread = (map(escape, (one.name, as_percent(FAILED_FILE_RISK), *one.why)) for one in failed)
    flagged = sum(count for status, count in totals.pages.items() if status not in ("ok", "blank"))
    pages_note = _limit_note(len(worst), flagged, "worst", "flagged pages", "flagged.csv")
    pages_note += "“Review” opens a page in <code>pagefleet review</code>, while that runs on this machine."
    if any(links):
        where = ", once this report is downloaded with the results" if folder.startswith("s3:") else ""
        pages_note += f" A file's name opens its result{where}."
    failed_note = _limit_note(len(failed), files["failed"], "first", "files that failed", "files.csv")
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>
<p>{totals.listed:,} files listed = {breakdown}.{spent} <code>files.csv</code> names each one, and
<code>flagged.csv</code> every flagged page. A page's risk is the estimated share of its text that is wrong or
missing.</p>
{_plot("Files", files)}{_plot("Pages", totals.pages)}{_plot("Why pages were flagged", totals.reasons)}
{_table("Flagged pages, worst first", pages_note, ("File", "Page", "Risk", "Status", "Open", "Why"), pages)}
{_table("Files that failed", failed_note, ("File", "Risk", "Code", "Why"), unread)}
</body></html>
"""


def _plot(title: str, counts: Mapping[str, int]) -> str:
    if not (most := max(counts.values(), default=0)):
        return ""
    bars = "".join(
        f'<g transform="translate(0 {24 * row})"><text x="150" y="15" text-anchor="end">{escape(_words(name))}</text>'
        f'<rect class="{escape(name)}" x="158" y="2" width="{(width := 460 * count / most):.1f}" height="18"/>'
        f'<text x="{164 + width:.1f}" y="15">{count:,}</text></g>'
        for row, (name, count) in enumerate(counts.items())
    )
    return f'<h2>{title}</h2><svg role="img" aria-label="{title}" viewBox="0 0 700 {24 * len(counts)}">{bars}</svg>'


def _page_row(page: FlaggedPage, link: str | None) -> tuple[str, ...]:
    name = f'<a href="{escape(link)}">{escape(page.name)}</a>' if link else escape(page.name)
    why = ", ".join(f'<abbr title="{escape(in_a_sentence(one))}">{escape(_words(one))}</abbr>' for one in page.reasons)
    review = f'<a href="{escape(review_link(page))}">Review</a>'
    return name, str(page.page), as_percent(page.risk), escape(_words(page.status)), review, why


def _limit_note(shown: int, total: int, which: str, what: str, file: str) -> str:
    note = f'These are only the {which} {shown:,} of the {total:,} {what}. <a href="{file}">{file}</a> lists them all. '
    return note if total > shown else ""


def _table(title: str, note: str, head: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """The note and the cells are HTML."""
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    headings = "".join(f"<th>{name}</th>" for name in head)
    return body and f"<h2>{title}</h2>{note and f'<p>{note}</p>'}<table><tr>{headings}</tr>{body}</table>"


def _words(name: str) -> str:
    return name.replace("_", " ")
