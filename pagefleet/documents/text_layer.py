"""A born-digital page's own text, if it can be trusted. If any check fails, the page is left to an OCR model."""

import ctypes
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium
from PIL import Image, ImageDraw, ImageStat

from pagefleet.schemas.base import Box
from pagefleet.schemas.results import PageResult
from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.lines import Line, enclose

MODEL = "text_layer"
_SCALE, _CHECK_SCALE = 200 / 72, 0.3  # The ink check renders at this fraction of the first scale.
_LARGEST_PAGE = 1700  # In points.
_MIN_LETTERS, _MIN_LETTERS_PER_FONT = 40, 25
_MAX_SLANT = 0.3  # In radians. An upright font that is sheared into italics counts as rotated.
_MAX_OTHER_INK, _MAX_INKLESS_LINES = 0.15, 0.02
_VOWELS = set("aeiouyаеиоуыэюяіαεηιουω")
_COMMON = _VOWELS | set("nrstlнтрслντσρ")
_URL = re.compile(r"https?://|www\.")
_CHECKED_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK")


@dataclass
class _Word:
    text: str
    box: Box
    font: bytes


def page_from_text_layer(page_file: bytes, number: int) -> PageResult | None:
    if not page_file.startswith(b"%PDF-"):
        return None
    with closing(pdfium.PdfDocument(page_file)) as pdf:
        pdf.init_forms()
        page = pdf[0]
        if max(page.get_size()) > _LARGEST_PAGE or not _is_born_digital(page):
            return None
        width, height = (round(side * _SCALE) for side in page.get_size())
        words = _words(page, pdfium.PdfPosConv(page, (0, 0, width, height, 0)))
        if words is None or not _reads_as_language(words):
            return None
        lines = list(_lines(words))
        if not _lines_match_the_ink(page.render(scale=_SCALE * _CHECK_SCALE).to_pil().convert("L"), lines):
            return None
    blocks = lines_to_blocks(lines, height)
    for block in blocks:
        block.confidence = None
        for line in block.lines:
            line.confidence = None
    text = "\n\n".join(block.text for block in blocks)
    shape = {"width": width, "height": height, "risk": 0, "diagnostics": {"text_layer": True}}
    return PageResult.model_validate(
        {"page": number, "status": "ok", "text": text, "blocks": blocks, "model": MODEL} | shape
    )


def _is_born_digital(page: pdfium.PdfPage) -> bool:
    """True without images, stamps and form fields, which could hold text, and without an invisible OCR layer."""
    for index in range(pdfium.raw.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.raw.FPDFPage_GetAnnot(page, index)
        kind = pdfium.raw.FPDFAnnot_GetSubtype(annotation)
        pdfium.raw.FPDFPage_CloseAnnot(annotation)
        if kind != pdfium.raw.FPDF_ANNOT_LINK:
            return False
    return not any(
        part.type == pdfium.raw.FPDF_PAGEOBJ_IMAGE
        or pdfium.raw.FPDFTextObj_GetTextRenderMode(part) == pdfium.raw.FPDF_TEXTRENDERMODE_INVISIBLE
        for part in page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE, pdfium.raw.FPDF_PAGEOBJ_TEXT])
    )


def _words(page: pdfium.PdfPage, converter: pdfium.PdfPosConv) -> list[_Word] | None:
    """None if a character has no Unicode mapping, or the text is not horizontal."""
    text, words, is_new, name = page.get_textpage(), list[_Word](), True, bytes(64)
    buffer = ctypes.create_string_buffer(name)
    for index in range(text.count_chars()):
        character = chr(pdfium.raw.FPDFText_GetUnicode(text, index))
        character = "-" if pdfium.raw.FPDFText_IsHyphen(text, index) == 1 else character
        if character.isspace():
            is_new = True
            continue
        if unicodedata.category(character)[0] == "C" or character == "\ufffd" or page.get_rotation():
            return None
        if (
            pdfium.raw.FPDFText_HasUnicodeMapError(text, index)
            or _MAX_SLANT < pdfium.raw.FPDFText_GetCharAngle(text, index) < 6.2
        ):
            return None
        left, bottom, right, top = text.get_charbox(index, loose=True)
        box: Box = (*converter.to_bitmap(left, top), *converter.to_bitmap(right, bottom))
        if is_new or box[0] < words[-1].box[0]:
            pdfium.raw.FPDFText_GetFontInfo(text, index, buffer, len(name), None)
            words.append(_Word(character, box, buffer.value))
        else:
            words[-1].text, words[-1].box = words[-1].text + character, enclose([words[-1].box, box])
        is_new = False
    return words


def _reads_as_language(words: list[_Word]) -> bool:
    """Detects a wrong ToUnicode map from each font's letter frequencies. That works for three scripts only."""
    by_font = defaultdict[bytes, list[str]](list)
    for word in (word for word in words if not _URL.search(word.text)):
        by_font[word.font] += re.findall(r"[^\W\d_]+", word.text)
    letters = "".join(word for group in by_font.values() for word in group)
    if len(letters) < _MIN_LETTERS or not all(
        unicodedata.name(one, "").startswith(_CHECKED_SCRIPTS) for one in letters
    ):
        return False
    return all(_is_language(group) for group in by_font.values() if sum(map(len, group)) >= _MIN_LETTERS_PER_FONT)


def _is_language(words: list[str]) -> bool:
    plain = [unicodedata.normalize("NFD", letter)[0] for letter in "".join(words).lower()]
    jumbled = sum(not (word.islower() or word.isupper() or word.istitle()) for word in words)
    accented = sum("\xc0" <= letter <= "\xff" for word in words for letter in word)
    vowels, common = (sum(letter in among for letter in plain) / len(plain) for among in (_VOWELS, _COMMON))
    return 0.28 <= vowels <= 0.6 and common >= 0.55 and jumbled <= 1 + 0.08 * len(words) and accented < 0.3 * len(plain)


def _lines(words: list[_Word]) -> Iterator[Line]:
    runs = [[words[0]]]
    for word in words[1:]:
        before = runs[-1][-1].box
        height = before[3] - before[1]
        if not (before[1] < (word.box[1] + word.box[3]) / 2 < before[3] and -height < word.box[0] - before[2] < height):
            runs.append([])
        runs[-1].append(word)
    for run in runs:
        boxes = [word.box for word in run]
        yield Line(" ".join(word.text for word in run), 1.0, *enclose(boxes), enclose(boxes), boxes)


def _lines_match_the_ink(image: Image.Image, lines: list[Line]) -> bool:
    """The lines must be visible and cover nearly all the ink, because other text may be drawn as vector shapes."""
    ink = image.point(lambda shade: 255 * (shade < 200))
    rest, inkless = ink.copy(), 0
    for x0, y0, x1, y1 in ([round(edge * _CHECK_SCALE) for edge in line.bbox] for line in lines):
        box = (x0 - 1, y0 - 1, x1 + 1, y1 + 1)
        shades = ink.crop(box).getcolors() or []
        inkless += len(shades) < 2 and x1 - x0 > 3 * (y1 - y0)
        ImageDraw.Draw(rest).rectangle(box, 0)
    total, other = (ImageStat.Stat(one).sum[0] for one in (ink, rest))
    return inkless <= _MAX_INKLESS_LINES * len(lines) and other <= _MAX_OTHER_INK * total
