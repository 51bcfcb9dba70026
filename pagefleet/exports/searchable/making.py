"""Putting the text into the PDF. This runs in the guarded process."""

import json
import re
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pikepdf
import pypdfium2 as pdfium

from pagefleet.documents import Document
from pagefleet.documents.pdf import PdfDocument, open_pdf
from pagefleet.errors import PageError, damage_as
from pagefleet.exports.searchable.font import BlankFont
from pagefleet.exports.searchable.image_pages import images_to_pdf
from pagefleet.exports.searchable.layer import Layer, Word
from pagefleet.exports.searchable.old_text import remove_old_text

_SAME_WORDS_SHARE = 0.7


def make_searchable(document: Document, words: Path, out: Path) -> list[int]:
    """`words` has a line of JSON for each page that was read. Returns the pages that are too damaged to take text."""
    with ExitStack() as stack:
        if isinstance(document, PdfDocument):
            path, password, damaged = document.path, document.password, list[int]()
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (path, damaged), password = images_to_pdf(document, folder), None
        pdf = stack.enter_context(open_pdf(path, password))
        font, pages = BlankFont(pdf), list(pdf.pages)
        original = cache(lambda: stack.enter_context(closing(_open_as_a_viewer(path, password))))
        for line in stack.enter_context(words.open(encoding="utf-8")):
            reading = json.loads(line)
            try:
                with damage_as(PageError, "This page cannot take text."):
                    _add_text(pdf, pages[reading["page"] - 1], reading, font, original)
            except PageError:
                damaged.append(reading["page"])
        font.finish()
        pdf.save(out, fix_metadata_version=False, stream_decode_level=pikepdf.StreamDecodeLevel.none)
    return sorted(set(damaged))


def _open_as_a_viewer(path: Path, password: str | None) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(path)
    except pdfium.PdfiumError:
        return pdfium.PdfDocument(path, password)


def _add_text(
    pdf: pikepdf.Pdf,
    page: pikepdf.Page,
    reading: dict[str, Any],
    font: BlankFont,
    original: Callable[[], pdfium.PdfDocument],
) -> None:
    box = _visible_box(page)
    found, lines = remove_old_text(pdf, page, box), reading["lines"]
    if found.visible_text and not found.removed:
        with suppress(pdfium.PdfiumError):  # Then its words are there twice, which loses nothing.
            own = _own_words(original()[reading["page"] - 1])
            lines = [line for line in lines if not _is_among(line, own)]
    if not lines:
        return
    name = page.add_resource(font.object, pikepdf.Name.Font, pikepdf.Name(f"/Pagefleet{font.object.objgen[0]}"))
    layer = Layer(box, int(page.obj.get("/Rotate", 0)) // 90 * 90, reading["size"], reading["rotation"])
    content = b"\nQ" * (1 + found.unclosed) + b"\n" + layer.operators(lines, font, str(name))
    page.contents_add(b"q\n" * (1 + found.unopened), prepend=True)
    page.contents_add(pdf.make_stream(zlib.compress(content), Filter=pikepdf.Name.FlateDecode))


def _visible_box(page: pikepdf.Page) -> tuple[float, ...]:
    media, crop = (pikepdf.Rectangle(box) for box in (page.mediabox, page.cropbox))
    crop = crop if crop.width and crop.height else media
    return max(media.llx, crop.llx), max(media.lly, crop.lly), min(media.urx, crop.urx), min(media.ury, crop.ury)


def _own_words(page: pdfium.PdfPage) -> set[str]:
    """What can already be found on a page that was born digital."""
    with closing(page), closing(page.get_textpage()) as text:
        return set(_words(text.get_text_range()))


def _is_among(line: list[Word], own: set[str]) -> bool:
    words = _words(" ".join(text for text, _ in line))
    return bool(words) and sum(word in own for word in words) >= _SAME_WORDS_SHARE * len(words)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
