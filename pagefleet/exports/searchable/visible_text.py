"""Comparing a page's existing visible text with the OCR result."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import closing

import pypdfium2 as pdfium

from pagefleet.exports.searchable.layer import Layer, Word

_AGREEMENT = 0.7


def lines_to_add(
    page: pdfium.PdfPage, lines: Sequence[list[Word]], corrected: Collection[int], layer: Layer
) -> list[list[Word]] | None:
    """The OCR lines that a search would not find yet. None if the page's existing text is garbled."""
    with closing(page), closing(page.get_textpage()) as text:
        existing = [set(_words(text.get_text_bounded(*layer.on_page(line)))) for line in lines]
    shares = [_share_among(line, words) for line, words in zip(lines, existing, strict=True)]
    overlaid = [share for share, words in zip(shares, existing, strict=True) if words]
    if not overlaid or sum(overlaid) < _AGREEMENT * len(overlaid):
        return None
    # Where a line nearly agrees, the OCR made the mistake and the existing text is right, unless a person says not.
    return [lines[index] for index, share in enumerate(shares) if share < (1 if index in corrected else _AGREEMENT / 2)]


def _share_among(line: list[Word], existing: set[str]) -> float:
    words = _words(" ".join(text for text, _ in line))
    return sum(word in existing for word in words) / len(words) if words else bool(existing)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
