"""How a page's own visible text compares with what was read there."""

import re
from collections.abc import Sequence
from contextlib import closing

import pypdfium2 as pdfium

from pagefleet.exports.searchable.layer import Layer, Word

_AGREEMENT = 0.7


def lines_to_add(page: pdfium.PdfPage, lines: Sequence[list[Word]], layer: Layer) -> list[list[Word]] | None:
    """Those that cannot be found yet. None if the page's own text is garbled."""
    with closing(page), closing(page.get_textpage()) as text:
        own = [set(_words(text.get_text_bounded(*layer.on_page(line)))) for line in lines]
    shares = [_share_among(line, words) for line, words in zip(lines, own, strict=True)]
    overlaid = [share for share, words in zip(shares, own, strict=True) if words]
    if not overlaid or sum(overlaid) < _AGREEMENT * len(overlaid):
        return None
    # Where a line nearly agrees, the reading has slipped and the page is right.
    return [line for line, share in zip(lines, shares, strict=True) if share < _AGREEMENT / 2]


def _share_among(line: list[Word], own: set[str]) -> float:
    words = _words(" ".join(text for text, _ in line))
    return sum(word in own for word in words) / len(words) if words else bool(own)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
