"""The comparison as one self-contained HTML page without scripts."""

from collections.abc import Iterator
from html import escape
from typing import Any

from pagefleet.score import plots
from pagefleet.score.metrics import passages
from pagefleet.score.scoring import ScoredPage
from pagefleet.score.summary import Summary, dollars, headline, percent, seconds, table

_CONTEXT_WORDS = 8
_STYLE = """:root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:52rem;margin:2rem auto;
padding:0 1rem;overflow-wrap:anywhere}h1{font-size:1.3rem}h2{font-size:1.05rem;margin:1.6rem 0 .4rem}
table{border-collapse:collapse}td,th{text-align:right;padding:.2rem .8rem;border-bottom:1px solid #8884}
th[scope=row]{text-align:left;font-weight:normal;white-space:pre}svg{width:100%;max-width:44rem}
text{fill:CanvasText;font-size:13px}rect,circle{fill:currentColor}.flagged{fill:Canvas;stroke:currentColor;
stroke-width:1.5}.grid{stroke:#8884}.limit{stroke:CanvasText;stroke-dasharray:4 3}.c0{color:#1c7ed6}.c1{color:#e8590c}
.c2{color:#2f9e44}.c3{color:#ae3ec9}.c4{color:#f59f00}.c5{color:#868e96}summary{cursor:pointer}
details p{margin:.3rem 0 .8rem 1rem}del{background:#e0313133}ins{background:#2f9e4433}"""


def comparison_page(summaries: list[Summary], figures: list[dict[str, Any]], notes: list[str]) -> str:
    labels = [summary.label for summary in summaries]
    title = escape(f"Scores of {', '.join(labels)}")
    head, *rows = table(labels, figures)
    header = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in head)
    body = "".join(f'<tr><th scope="row">{row[0]}</th><td>{"</td><td>".join(row[1:])}</td></tr>' for row in rows)
    bars = (
        plots.bars(name, labels, [one[key] for one in figures], shown)
        for name, key, shown in (
            ("Character error", "cer", percent),
            ("Seconds a page", "seconds_per_page", seconds),
            ("Cost of 1,000 pages", "usd_per_1000_pages", dollars),
        )
    )
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{_STYLE}</style></head><body><h1>{title}</h1>
<table><tr>{header}</tr>{body}</table>
{"".join(f"<p>{escape(note)}</p>" for note in notes)}
{"".join(bars) if len(summaries) > 1 else ""}{plots.pages_by_error(summaries)}
{"".join(part for summary in summaries for part in _worst_pages(summary))}
</body></html>
"""


def _worst_pages(summary: Summary) -> Iterator[str]:
    if worst := summary.worst:
        yield f"<h2>The worst pages of {escape(summary.label)}</h2>"
        yield "<p><del>What was read</del> is followed by <ins>the true text</ins>.</p>"
    for number, page in enumerate(worst):
        yield f"<details{' open' * (number == 0)}><summary>{escape(headline(page))}</summary>"
        yield f'<p dir="auto">{" ".join(_marked_up(page))}</p></details>'


def _marked_up(page: ScoredPage) -> Iterator[str]:
    for passage in passages(page.truth, page.reading):
        if passage.differs:
            sides = (("del", passage.reading), ("ins", passage.truth))
            yield from (f"<{tag}>{escape(text)}</{tag}>" for tag, text in sides if text)
        else:
            words = passage.truth.split()
            if len(words) > 3 * _CONTEXT_WORDS:
                words[_CONTEXT_WORDS:-_CONTEXT_WORDS] = ["[…]"]
            yield escape(" ".join(words))
