"""Putting the PDF/A together: its pages, its text layer and its metadata. This runs in the sandbox."""

import io
import json
import re
import tempfile
import zlib
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pikepdf
import pypdfium2 as pdfium
from pikepdf import Dictionary, Name
from PIL import ImageCms

from pagefleet.documents import Document
from pagefleet.documents.page_copy import PageCopier
from pagefleet.documents.pdf import PdfDocument, open_pdf
from pagefleet.documents.render import check_scans_fit, render, render_thumbnail
from pagefleet.errors import PageError, damage_as
from pagefleet.exports.pdfa import Changes
from pagefleet.exports.pdfa.scans import ScanCopy
from pagefleet.exports.searchable.font import BlankFont
from pagefleet.exports.searchable.image_pages import add_image_page, add_rendered_page, build_pdf
from pagefleet.exports.searchable.layer import Layer, Word
from pagefleet.exports.searchable.overlay import visible_box
from pagefleet.exports.xml_writing import xml_safe

_RASTER_DPI, _LONG_PAGE_INCHES, _COMPARED_SIDE = 300, 14, 1100
_LOSSY_FILTERS = (b"/DCTDecode", b"/JPXDecode")
# PDF/A limits a string to 32,767 bytes, and a character of the text layer takes two.
_MAX_WORD_CHARACTERS, _MAX_TITLE_CHARACTERS = 16_000, 1000
_LANGUAGE_TAG = re.compile(r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8}){0,4}")
_UNDETERMINED = "und"


def build_pdfa(document: Document, words: Path, out: Path, font_name: str, name: str, language: str | None) -> Changes:
    changes, title, declared_language = Changes(), "", ""
    if isinstance(document, PdfDocument):
        with open_pdf(document.path, document.password) as source, suppress(pikepdf.PdfError, TypeError, ValueError):
            changes.left_out = _parts_left_out(source)
            title, declared_language = _text(source.docinfo.get("/Title")), _text(source.Root.get("/Lang"))

    def add_page(pdf: pikepdf.Pdf, number: int) -> int:
        page_file = document.page_file(number)
        if not isinstance(document, PdfDocument):
            return add_image_page(pdf, page_file)
        if _add_copy(pdf, page_file):
            return len(page_file)
        size = _add_rendering(pdf, page_file)
        changes.rasterised.append(number)
        return size

    with tempfile.TemporaryDirectory() as folder:
        path, changes.damaged = build_pdf(document.page_count, add_page, Path(folder))
        with pikepdf.open(path) as pdf:
            _add_text(pdf, words, font_name)
            declared = declared_language if _LANGUAGE_TAG.fullmatch(declared_language) else _UNDETERMINED
            _describe(
                pdf, title or name, language if language and not declared.startswith(f"{language}-") else declared
            )
            pdf.save(out, force_version="1.7", stream_decode_level=pikepdf.StreamDecodeLevel.none)
    return changes


def _text(value: object) -> str:
    return str(value).strip() if isinstance(value, pikepdf.String) else ""


def _parts_left_out(source: pikepdf.Pdf) -> list[str]:
    outline = source.Root.get("/Outlines")
    has = {
        "bookmarks": isinstance(outline, Dictionary) and "/First" in outline,
        "attachments": len(source.attachments) > 0,
        "annotations (links, comments or form fields)": any(page.obj.get("/Annots") for page in source.pages),
    }
    return [part for part, is_there in has.items() if is_there]


def _add_copy(pdf: pikepdf.Pdf, page_file: bytes) -> bool:
    """Adds the page with its images as they are, unless it then could not conform or would look different."""
    count = len(pdf.pages)
    with (
        suppress(PageError),
        damage_as(PageError, "This page cannot be copied."),
        pikepdf.open(io.BytesIO(page_file)) as source,
    ):
        copy = ScanCopy(pdf, source.pages[0])
        if not copy.has_omissions or _look_alike(page_file, PageCopier(pdf).page_file(copy.page)):
            return True
    del pdf.pages[count:]
    return False


def _look_alike(one: bytes, other: bytes) -> bool:
    """True if what was left out could not be seen, as with an old OCR layer."""
    return render_thumbnail(one, _COMPARED_SIDE).tobytes() == render_thumbnail(other, _COMPARED_SIDE).tobytes()


def _add_rendering(pdf: pikepdf.Pdf, page_file: bytes) -> int:
    try:
        check_scans_fit(page_file, _RASTER_DPI * _LONG_PAGE_INCHES)
        image = render(page_file, _RASTER_DPI).image
    except PageError as error:
        if error.code == "too_large":  # The export must fail, and not pass for an archive of an empty page.
            raise MemoryError from error
        raise
    with closing(pdfium.PdfDocument(page_file)) as source:
        size = source[0].get_size()
    return add_rendered_page(pdf, image, size, is_lossy=any(name in page_file for name in _LOSSY_FILTERS))


def _add_text(pdf: pikepdf.Pdf, words: Path, font_name: str) -> None:
    font, pages = BlankFont(pdf), list(pdf.pages)
    with words.open(encoding="utf-8") as readings:
        for reading in map(json.loads, readings):
            if reading["lines"]:
                page = pages[reading["page"] - 1]
                layer = Layer(visible_box(page), int(page.obj.get("/Rotate", 0)), reading["size"], reading["rotation"])
                name = page.add_resource(font.object, Name.Font, Name(font_name))
                content = b"\n" + layer.operators(_within_limits(reading), font, str(name))
                page.contents_add(pdf.make_stream(zlib.compress(content), Filter=Name.FlateDecode))
    font.finish()


def _within_limits(reading: dict[str, Any]) -> list[list[Word]]:
    """A box far outside the page would give numbers that are too large for PDF/A."""

    def clamped(box: list[int]) -> tuple[float, float, float, float]:
        x0, y0, x1, y1 = (min(max(0, edge), side) for edge, side in zip(box, 2 * reading["size"], strict=True))
        return x0, y0, x1, y1

    return [
        [
            (text[start : start + _MAX_WORD_CHARACTERS], clamped(box))
            for text, box in line
            for start in range(0, len(text), _MAX_WORD_CHARACTERS)
        ]
        for line in reading["lines"]
    ]


def _describe(pdf: pikepdf.Pdf, title: str, language: str) -> None:
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    intent = Dictionary(Type=Name.OutputIntent, S=Name.GTS_PDFA1, OutputConditionIdentifier="sRGB")
    intent.DestOutputProfile = pdf.make_stream(profile, N=3)
    pdf.Root.OutputIntents, pdf.Root.Lang = [intent], language
    pdf.Root.ViewerPreferences = Dictionary(DisplayDocTitle=True)
    with pdf.open_metadata(set_pikepdf_as_editor=False) as metadata:
        metadata["pdfaid:part"], metadata["pdfaid:conformance"] = "2", "B"
        metadata["dc:title"], metadata["dc:language"] = xml_safe(title[:_MAX_TITLE_CHARACTERS]), {language}
        metadata["pdf:Producer"] = "pagefleet"
        metadata["xmp:CreateDate"] = datetime.now(UTC).isoformat(timespec="seconds")
