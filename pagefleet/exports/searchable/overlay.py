"""Adding the text layer to the PDF. This runs in the sandbox."""

import json
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pikepdf
import pypdfium2 as pdfium

from pagefleet.documents import Document
from pagefleet.documents.glyphs import Glyph, only_page
from pagefleet.documents.page_copy import PageCopier
from pagefleet.documents.pdf import PdfDocument, open_pdf
from pagefleet.documents.visibility import Visibility
from pagefleet.errors import PageError, damage_as
from pagefleet.exports.searchable.font import BlankFont
from pagefleet.exports.searchable.hidden_text import HiddenTextRemover, Spare
from pagefleet.exports.searchable.image_pages import images_to_pdf
from pagefleet.exports.searchable.layer import Layer
from pagefleet.exports.searchable.old_layer import has_more_text, is_an_ocr_layer, over_print
from pagefleet.exports.searchable.old_text import Findings, remove_old_text
from pagefleet.exports.searchable.shortfalls import Shortfalls
from pagefleet.exports.searchable.visible_text import lines_to_add

_EMPTY_ACTUAL_TEXT = b"/Span <</ActualText ()>> BDC\n"
_Reading = dict[str, Any]


def make_searchable(document: Document, words: Path, out: Path, font_name: str) -> Shortfalls:
    """`words` has a line of JSON for each page that was read."""
    with ExitStack() as stack:
        if isinstance(document, PdfDocument):
            path, password, damaged = document.path, document.password, list[int]()
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (path, damaged), password = images_to_pdf(document, folder), None
        pdf = stack.enter_context(open_pdf(path, password))
        overlay, pages = _Overlay(pdf, Shortfalls(damaged=damaged), font_name), list(pdf.pages)
        for number, reading in _readings(words, len(pages)):
            try:
                with damage_as(PageError, "This page cannot take text."):
                    overlay.update(pages[number - 1], number, reading)
            except PageError:
                damaged.append(number)
        overlay.finish()
        pdf.save(out, fix_metadata_version=False, stream_decode_level=pikepdf.StreamDecodeLevel.none)
    return overlay.shortfalls


def _readings(words: Path, page_count: int) -> Iterator[tuple[int, _Reading | None]]:
    """The pages that were not read come last. They are in the PDF too, and may hide text."""
    unread = set(range(1, page_count + 1))
    with words.open(encoding="utf-8") as lines:
        for reading in map(json.loads, lines):
            unread.discard(reading["page"])
            yield reading["page"], reading
    yield from ((number, None) for number in sorted(unread))


class _Overlay:
    def __init__(self, pdf: pikepdf.Pdf, shortfalls: Shortfalls, font_name: str) -> None:
        self._pdf, self.shortfalls, self._font_name = pdf, shortfalls, font_name
        self._font, self._copier = BlankFont(pdf), PageCopier(pdf)
        self._remover = HiddenTextRemover(pdf, self._copier)

    def update(self, page: pikepdf.Page, number: int, reading: _Reading | None) -> None:
        box = visible_box(page)
        if reading is None or reading["flagged"]:
            found = remove_old_text(self._pdf, page, box, inspect_only=True)
            may_have_layer = found.hidden_text or (found.has_scan and found.visible_text)
            if may_have_layer and not self._has_own_layer(page) and self._keeps_old_layer(page, number, reading):
                self.shortfalls.old_layer_kept += [number] * (reading is not None)
                return
        found = remove_old_text(self._pdf, page, box, inspect_only=False)
        if found.visible_text:
            self._remove_hidden_text(page, number)
        if reading:
            self._add_text(page, box, reading, found)

    def finish(self) -> None:
        self._remover.finish()
        self._font.finish()

    def _has_own_layer(self, page: pikepdf.Page) -> bool:
        """One from an earlier revision of this result. It may hold a correction that has been withdrawn."""
        fonts = (one.operands[0] for one in pikepdf.parse_content_stream(page, "Tf") if one.operands)
        return any(str(font).startswith(self._font_name) for font in fonts)

    def _keeps_old_layer(self, page: pikepdf.Page, number: int, reading: _Reading | None) -> bool:
        """If it does, the layer has lost only the words that the scan no longer shows."""
        text = " ".join(word for line in reading["lines"] for word, _ in line) if reading else ""
        is_complete, keeps = reading is not None and reading["complete"], False

        def spare(glyphs: list[Glyph], visibility: Visibility) -> set[Glyph]:
            nonlocal keeps
            keeps = keeps or (is_an_ocr_layer(glyphs, visibility) and (not is_complete or has_more_text(glyphs, text)))
            return over_print(glyphs, visibility) if keeps else set(glyphs)

        self._remove_hidden_text(page, number, spare)
        return keeps

    def _remove_hidden_text(self, page: pikepdf.Page, number: int, spare: Spare | None = None) -> None:
        with suppress(PageError), damage_as(PageError, "This page cannot be checked."):
            if self._remover.remove(page, spare):
                return
        self.shortfalls.hidden_text_kept.append(number)

    def _add_text(self, page: pikepdf.Page, box: tuple[float, ...], reading: _Reading, found: Findings) -> None:
        layer = Layer(box, int(page.obj.get("/Rotate", 0)) // 90 * 90, reading["size"], reading["rotation"])
        lines, missing = reading["lines"], None
        if found.visible_text and not found.has_scan:
            with suppress(pdfium.PdfiumError), only_page(self._copier.page_file(page)) as shown:
                missing = lines_to_add(shown, lines, reading["corrected"], layer)
        if not (lines := lines if missing is None else missing):
            return
        # Visible text cannot be removed, but an empty /ActualText makes a viewer's search skip it.
        is_superseded = found.visible_text and missing is None and reading["complete"]
        opening, end_marker = (_EMPTY_ACTUAL_TEXT, b" EMC") if is_superseded else (b"", b"")
        font = self._font
        name = page.add_resource(
            font.object, pikepdf.Name.Font, pikepdf.Name(f"{self._font_name}{font.object.objgen[0]}")
        )
        content = b"\nQ" * (1 + found.unclosed) + end_marker + b"\n" + layer.operators(lines, font, str(name))
        page.contents_add(opening + b"q\n" * (1 + found.unopened), prepend=True)
        page.contents_add(self._pdf.make_stream(zlib.compress(content), Filter=pikepdf.Name.FlateDecode))


def visible_box(page: pikepdf.Page) -> tuple[float, ...]:
    media, crop = (pikepdf.Rectangle(box) for box in (page.mediabox, page.cropbox))
    crop = crop if crop.width and crop.height else media
    return max(media.llx, crop.llx), max(media.lly, crop.lly), min(media.urx, crop.urx), min(media.ury, crop.ury)
