"""The plots of the comparison page, as SVG."""

import math
from collections.abc import Callable, Sequence
from html import escape

from pagefleet.score.summary import BAD_PAGE, Summary, headline

_LEFT, _WIDTH, _ROW = 150, 470, 26
_LONGEST_LABEL = 20
_LEAST_ERROR = 0.001  # Where the logarithmic axis begins.
_TICKS = (_LEAST_ERROR, 0.01, BAD_PAGE, 0.2, 1)
_BAND = 64
_COLOURS = 6


def bars(title: str, labels: Sequence[str], values: Sequence[float | None], shown: Callable[[float], str]) -> str:
    if all(value is None for value in values):
        return ""
    most, rows = max(value or 0 for value in values) or 1, []
    for number, (label, value) in enumerate(zip(labels, values, strict=True)):
        width = _WIDTH * (value or 0) / most
        rows.append(
            f'<g transform="translate(0 {_ROW * number})">{_label(label, 17)}'
            f'<rect class="c{number % _COLOURS}" x="{_LEFT}" y="3" width="{width:.1f}" height="20"/>'
            f'<text x="{_LEFT + width + 6:.1f}" y="17">{"unknown" if value is None else shown(value)}</text></g>'
        )
    return _figure(title, _ROW * len(rows), "".join(rows))


def pages_by_error(summaries: Sequence[Summary]) -> str:
    """A band for each run, in which a page has the same height as in the others."""
    height, parts = _BAND * len(summaries), []
    for tick in _TICKS:
        x, text = _x(tick), f"{'≤' * (tick == _LEAST_ERROR)}{100 * tick:g}%"
        parts.append(f'<line class="{"limit" if tick == BAD_PAGE else "grid"}" x1="{x}" x2="{x}" y2="{height}"/>')
        parts.append(f'<text x="{x}" y="{height + 16}" text-anchor="middle">{text}</text>')
    for number, summary in enumerate(summaries):
        parts.append(f'<g class="c{number % _COLOURS}" transform="translate(0 {_BAND * number})">')
        parts.append(_label(summary.label, _BAND // 2 + 4))
        for place, page in enumerate(pages := summary.pages):
            y, kind = 10 + (_BAND - 20) * (place + 0.5) / len(pages), "flagged" if page.flagged else "unflagged"
            title = f"<title>{escape(headline(page))}</title>"
            parts.append(f'<circle class="{kind}" cx="{_x(page.errors.cer)}" cy="{y:.1f}" r="4">{title}</circle>')
        parts.append("</g>")
    caption = "Each dot is a page, and a hollow one was flagged. The flags missed the filled dots past the dashed line."
    return _figure("Character error of each page", height + 24, "".join(parts)) + f"<p>{caption}</p>"


def _x(error: float) -> float:
    return round(_LEFT + 8 + _WIDTH * (1 - math.log(min(1, max(error, _LEAST_ERROR)), _LEAST_ERROR)), 1)


def _label(label: str, y: int) -> str:
    short = label if len(label) <= _LONGEST_LABEL else f"…{label[1 - _LONGEST_LABEL :]}"
    return f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(short)}</text>'


def _figure(title: str, height: int, content: str) -> str:
    return f'<h2>{title}</h2><svg role="img" aria-label="{title}" viewBox="0 0 700 {height}">{content}</svg>'
