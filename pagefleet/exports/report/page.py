"""The report as one self-contained HTML page without scripts."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from pagefleet.exports.report.records import FAILED_FILE_RISK, OUTCOMES, FileRecord, FlaggedPage, Totals
from pagefleet.exports.risk import as_percent

_STYLE = """:root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;
padding:0 1rem}h1{font-size:1.3rem;overflow-wrap:anywhere}h2{font-size:1.05rem;margin:1.6rem 0 .4rem}
table{border-collapse:collapse;width:100%}td,th{text-align:left;padding:.2rem .6rem;border-bottom:1px solid #8884;
overflow-wrap:anywhere}th{white-space:nowrap}svg{width:100%;max-width:44rem}
text{fill:currentColor;font-size:13px}rect{fill:#e8590c}
.complete,.ok{fill:#2f9e44}.needs_review,.suspect{fill:#f59f00}.skipped,.blank{fill:#888}"""


def report_page(
    title: str, totals: Totals, spent_usd: float | None, worst: Sequence[FlaggedPage], failed: Sequence[FileRecord]
) -> str:
    files: dict[str, int] = {outcome: totals.files.get(outcome, 0) for outcome in OUTCOMES}
    breakdown = " + ".join(f"{count:,} {_words(outcome)}" for outcome, count in files.items())
    spent = "" if spent_usd is None else f" The GPUs cost an estimated ${spent_usd:,.2f}."
    pages = (
        (one.name, str(one.page), as_percent(one.risk), _words(one.status), ", ".join(one.reasons)) for one in worst
    )
    unread = ((one.name, as_percent(FAILED_FILE_RISK), *one.why) for one in failed)
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>{_STYLE}</style></head><body><h1>{escape(title)}</h1>
<p>{totals.listed:,} files listed = {breakdown}.{spent} <code>files.csv</code> names each one, and
<code>flagged.csv</code> every flagged page. A page's risk is the estimated share of its text that is wrong or
missing.</p>
{_plot("Files", files)}{_plot("Pages", totals.pages)}{_plot("Why pages were flagged", totals.reasons)}
{_table("The worst pages", ("File", "Page", "Risk", "Status", "Reasons"), pages)}
{_table("The first files that failed", ("File", "Risk", "Code", "Why"), unread)}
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


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return body and f"<h2>{title}</h2><table><tr>{''.join(f'<th>{name}</th>' for name in head)}</tr>{body}</table>"


def _words(name: str) -> str:
    return name.replace("_", " ")
