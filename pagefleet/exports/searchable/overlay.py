"""Adding the text layer to the PDF. This runs in the sandbox."""

import json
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
from pagefleet.exports.searchable.layer import Layer
from pagefleet.exports.searchable.old_text import remove_old_text
from pagefleet.exports.searchable.visible_text import lines_to_add

_EMPTY_ACTUAL_TEXT = b"/Span <</ActualText ()>> BDC\n"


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
    layer = Layer(box, int(page.obj.get("/Rotate", 0)) // 90 * 90, reading["size"], reading["rotation"])
    found, lines = remove_old_text(pdf, page, box, inspect_only=not reading["complete"]), reading["lines"]
    if found.hidden_text and not reading["complete"]:
        return  # The old OCR layer may hold more text than a truncated result.
    missing = None
    if found.visible_text and not (found.hidden_text or found.has_scan):
        with suppress(pdfium.PdfiumError):
            missing = lines_to_add(original()[reading["page"] - 1], lines, layer)
    if not (lines := lines if missing is None else missing):
        return
    # Visible text cannot be removed, but an empty /ActualText makes a viewer's search skip it.
    opening, end_marker = (
        (_EMPTY_ACTUAL_TEXT, b" EMC") if found.visible_text and missing is None and reading["complete"] else (b"", b"")
    )
    name = page.add_resource(font.object, pikepdf.Name.Font, pikepdf.Name(f"/Pagefleet{font.object.objgen[0]}"))
    content = b"\nQ" * (1 + found.unclosed) + end_marker + b"\n" + layer.operators(lines, font, str(name))
    page.contents_add(opening + b"q\n" * (1 + found.unopened), prepend=True)
    page.contents_add(pdf.make_stream(zlib.compress(content), Filter=pikepdf.Name.FlateDecode))


def _visible_box(page: pikepdf.Page) -> tuple[float, ...]:
    media, crop = (pikepdf.Rectangle(box) for box in (page.mediabox, page.cropbox))
    crop = crop if crop.width and crop.height else media
    return max(media.llx, crop.llx), max(media.lly, crop.lly), min(media.urx, crop.urx), min(media.ury, crop.ury)
