"""A born-digital page's own text, as far as it can be seen. If any check fails, the page is left to an OCR model."""

import unicodedata

import pypdfium2 as pdfium
from PIL import ImageStat
from pypdfium2 import raw

from pagefleet.documents import PassedOver
from pagefleet.documents.glyphs import Glyph, Run, glyphs_of, only_page, page_objects, runs_of
from pagefleet.documents.text_layer.language import why_not_language
from pagefleet.documents.text_layer.lines import SCALE, lines_of
from pagefleet.documents.text_layer.rules import is_struck
from pagefleet.documents.text_layer.words import Word, with_accents_joined, words_of
from pagefleet.documents.visibility import Visibility, difference, noticeable
from pagefleet.schemas.results import PageResult
from pagefleet.text.layout import lines_to_blocks
from pagefleet.text.layout.lines import Line
from pagefleet.text.markup import with_deletions

MODEL = "text_layer"
_LARGEST_PAGE = 1700  # In points.
_SMALLEST_LEGIBLE = 3  # In points.
_MAX_SLANT = 0.08  # In radians.
_MAX_OTHER_INK = 0.15
_MAX_OVERPRINTED = 0.5  # The share of a word's letters.
_MARGIN, _STRAY_PIXELS = 2, 12  # In pixels. A full stop has about six.


def page_from_text_layer(page_file: bytes, number: int) -> PageResult | PassedOver:
    if not page_file.startswith(b"%PDF-"):
        return "no_text"
    with only_page(page_file) as page:
        runs = runs_of(page)
        if why := _why_not_born_digital(page, runs):
            return why
        width, height = (round(side * SCALE) for side in page.get_size())
        glyphs = glyphs_of(page, runs)
        if why := _why_not_plain_text(glyphs):
            return why
        visibility = Visibility(page, runs, glyphs)
    struck = {glyph for glyph in glyphs if is_struck(glyph, visibility)}
    # The rule that strikes a word out covers its hyphen.
    hidden = {glyph for glyph in glyphs if visibility.is_hidden(glyph) and not (glyph in struck and glyph.text == "-")}
    words = words_of(with_accents_joined(glyphs, hidden), hidden, struck)
    seen = [word for word in words if word.glyphs]
    if why := _why_not_legible(words, visibility) or why_not_language(seen):
        return why
    if not _glyphs_explain_the_text([glyph for glyph in glyphs if glyph not in hidden], visibility):
        return "partly_hidden_text"
    lines = lines_of(words, visibility)
    if not _lines_cover_the_ink(lines, visibility):
        return "ink_outside_text"
    return _result(lines, number, width, height, len(words) - len(seen))


def _result(lines: list[Line], number: int, width: int, height: int, hidden_words: int) -> PageResult:
    blocks = lines_to_blocks(lines, height)
    for block in blocks:
        block.confidence, block.html = None, with_deletions(block.html)
        for line in block.lines:
            line.confidence = None
    text = "\n\n".join(block.text for block in blocks)
    diagnostics = {"text_layer": True, **({"hidden_words": hidden_words} if hidden_words else {})}
    shape = {"width": width, "height": height, "risk": 0, "diagnostics": diagnostics}
    return PageResult.model_validate(
        {"page": number, "status": "ok", "text": text, "blocks": blocks, "model": MODEL} | shape
    )


def _why_not_born_digital(page: pdfium.PdfPage, runs: list[Run]) -> PassedOver | None:
    """Images, stamps and form fields could hold text, and invisible text may be an old OCR layer."""
    if not runs:
        return "no_text"
    if max(page.get_size()) > _LARGEST_PAGE:
        return "large_page"
    if any(raw.FPDFTextObj_GetTextRenderMode(run.handle) >= raw.FPDF_TEXTRENDERMODE_INVISIBLE for run in runs):
        return "invisible_text"
    if page_objects(page, raw.FPDF_PAGEOBJ_IMAGE):
        return "picture"
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if kind != raw.FPDF_ANNOT_LINK:
            return "annotation"
    return "rotated_text" if page.get_rotation() else None


def _why_not_plain_text(glyphs: list[Glyph]) -> PassedOver | None:
    if any(
        not glyph.has_unicode or unicodedata.category(glyph.text)[0] == "C" or glyph.text == "\ufffd"
        for glyph in glyphs
    ):
        return "garbled_text"
    return "rotated_text" if any(abs(glyph.run.angle) > _MAX_SLANT for glyph in glyphs) else None


def _why_not_legible(words: list[Word], visibility: Visibility) -> PassedOver | None:
    """What is left of a word that is cut through is for an OCR model to read."""
    beneath = [glyph for word in words for glyph in word.glyphs]
    for word in words:
        letters = [glyph for glyph in word.glyphs if glyph.text.isalnum()]
        if letters and word.main.run.size < _SMALLEST_LEGIBLE:
            return "tiny_text"
        if letters and any(glyph.text.isalnum() for glyph in word.hidden):
            return "partly_hidden_text"
        is_crossed = (
            bool(word.struck) and not word.struck & {*letters[:1], *letters[-1:]} and bool(word.struck & {*letters})
        )
        overprinted = [glyph for glyph in word.glyphs if glyph in visibility.overprinted]
        if is_crossed or (
            len(overprinted) > max(1, _MAX_OVERPRINTED * len(word.glyphs)) and _overlap(overprinted, beneath)
        ):
            return "overprinted_text"
    return None


def _overlap(some: list[Glyph], others: list[Glyph]) -> bool:
    """Whether the middle of one of these glyphs lies on a glyph of another run."""
    middles = [(one.run, (one.ink[0] + one.ink[2]) / 2, (one.ink[1] + one.ink[3]) / 2) for one in some]
    return any(
        other.run is not run and other.ink[0] < x < other.ink[2] and other.ink[1] < y < other.ink[3]
        for other in others
        for run, x, y in middles
    )


def _glyphs_explain_the_text(seen: list[Glyph], visibility: Visibility) -> bool:
    """False if the page shows some text besides these glyphs, such as the edge of a badly covered word."""
    rest = noticeable(difference(visibility.shown, visibility.background))
    for left, top, right, bottom in (visibility.pixels(glyph.ink) for glyph in seen):
        rest.paste(0, (left - _MARGIN, top - _MARGIN, right + _MARGIN, bottom + _MARGIN))
    return rest.histogram()[255] <= _STRAY_PIXELS


def _lines_cover_the_ink(lines: list[Line], visibility: Visibility) -> bool:
    """Other text may be drawn as vector shapes."""
    ink = visibility.shown.convert("L").reduce(2).point(lambda shade: 255 * (shade < 200))
    rest = ink.copy()
    for x0, y0, x1, y1 in ([round(edge * visibility.scale / 2 / SCALE) for edge in line.bbox] for line in lines):
        rest.paste(0, (x0 - 2, y0 - 2, x1 + 3, y1 + 3))
    total, other = (ImageStat.Stat(one).sum[0] for one in (ink, rest))
    return other <= _MAX_OTHER_INK * total
