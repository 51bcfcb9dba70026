"""Finding signatures. A signature does not flag its page, so other handwriting must never be taken for one."""

import re
from dataclasses import replace

import numpy as np

from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.regions.graphics import Graphics, Shape
from pagefleet.ocr.regions.region import (
    Region,
    area,
    clusters,
    gaps,
    height,
    is_legible,
    is_mostly_in,
    is_near,
    is_prose,
    width,
)
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_MIN_WIDTH, _MAX_WIDTH = 2.5, 18
_MIN_HEIGHT, _MAX_HEIGHT = 0.9, 6
_MIN_STROKE = 0.9  # No printed letter is this tall and this wide.
_STROKE_GAP, _MIN_WORD = 1.5, 2
_MAX_LABEL_GAP, _MAX_CLOSING_GAP, _MAX_CAPTION_GAP = 5, 2.5, 1.5
_MAX_TYPED_HEIGHT = 1.2

_MIN_TYPED_LETTERS = 10
_MAX_INKED, _MIN_WRITTEN = 0.4, 0.15  # Of the box's area that is ink, and of its width that is pen strokes.
_MAX_PEN_BRIGHTNESS, _INK_AND_PAPER_PERCENTILES = 0.7, (1, 80)
_MAX_LETTERS, _MAX_WORDS, _MAX_DIGITS = 30, 4, 2

_SIGNING = re.compile(
    r"\b(sign(ed|ature|atory|é)|firma(do|to)?|unterschrift|gez|assinatura|handtekening|witness|^by|^per)\b|签[名字]|署名",
    re.IGNORECASE,
)
_LEADING_LABEL = re.compile(r"[^\W\d_][\w ]+:|By\b|Signed\b|Signature\b")
_CLOSING = re.compile(
    r"\b(sincerely|thank you|thanks|best wishes|cordially|faithfully|truly|regards|respectfully|yours"
    r"|for the court|by the court|so ordered"
    r"|grü(ß|ss)en|cordialement|salutations|saluti|atentamente)\b",
    re.IGNORECASE,
)
_OFFICE = re.compile(
    r"\b(judge|justice|magistrate|clerk|attorneys?|counsel|notary|president|director|secretary|chair\w*|manager|officer"
    r"|treasurer|landlord|tenant|less(or|ee)"
    r"|buyer|purchaser|seller|employe[er]|borrower|lender|applicant|guardian"
    r"|plaintiff|defendant|petitioner|respondent|contractor|customer|client|patient|owner|trustee)\b",
    re.IGNORECASE,
)
_FIELD = re.compile(r"\b(name|dated?|address|city|phone|number|amount|title|place|reason|notes?|comments?)\b", re.I)


def find_signatures(graphics: Graphics, lines: list[Line]) -> list[Region]:
    unit, text = graphics.line_height, [line for line in lines if is_legible(line)]
    shapes = [shape for shape in graphics.stroke_shapes if not graphics.touches_edge(shape.box)]
    strokes, pen_strokes = [shape.box for shape in shapes], [one.box for one in shapes if _is_pen_stroke(one, graphics)]
    regions = []
    for box in clusters(strokes, _STROKE_GAP * unit, 0) if pen_strokes else ():
        has_size = _MIN_WIDTH <= width(box) / unit <= _MAX_WIDTH and _MIN_HEIGHT <= height(box) / unit <= _MAX_HEIGHT
        written = sum(width(stroke) for stroke in pen_strokes if is_mostly_in(stroke, box)) if has_size else 0
        if written < _MIN_WRITTEN * width(box):
            continue
        guesses = [line for line in lines if not _is_print(line, unit) and _is_part_of(line, box)]
        is_drawn_with_pen = graphics.ink[graphics.window(box)].mean() < _MAX_INKED and width(box) > height(box)
        is_one_row = not _has_rows([stroke for stroke in pen_strokes if is_near(stroke, box, 0, unit)], unit)
        if (
            is_drawn_with_pen
            and is_one_row
            and _could_be_a_name(guesses)
            and _is_where_one_signs(box, guesses, text, unit)
        ):
            regions.append(Region("Signature", enclose([box, *(line.bbox for line in guesses)]), guesses))
    return regions


def without_signatures(ink: Ink, regions: list[Region]) -> Ink:
    """The same ink, of which the signatures are no longer print that must be read."""
    signatures = [region for region in regions if region.label == "Signature"]
    if not signatures:
        return ink
    centres = (ink.components[:, :2] + ink.components[:, 2:]) / 2 / ink.scale
    is_signed = [((centres >= one.box[:2]) & (centres <= one.box[2:])).all(axis=1) for one in signatures]
    return replace(ink, is_print=ink.is_print & ~np.any(is_signed, axis=0))


def printed_label(line: Line) -> Line:
    """Only the label that a signature's line begins with, such as "Signed:". Its text is empty if there is none."""
    label = found[0] if (found := _LEADING_LABEL.match(line.text)) else ""
    return replace(line, text=label, words=line.words[: len(label.split())])


def _is_pen_stroke(shape: Shape, graphics: Graphics) -> bool:
    """A stain or the paper's grain can be as large, but is fainter. Letters that have run together are denser."""
    is_large = min(width(shape.box), height(shape.box)) >= _MIN_STROKE * graphics.line_height
    if not is_large or shape.mask.mean() > _MAX_INKED:
        return False
    pixels = graphics.pixels[graphics.window(shape.box)]
    ink, paper = np.percentile(pixels, _INK_AND_PAPER_PERCENTILES)
    return bool(ink < _MAX_PEN_BRIGHTNESS * paper)


def _is_print(line: Line, unit: float) -> bool:
    """A typed name that the pen has crossed is read badly, but it is long and of the usual height."""
    return is_legible(line) or (len(line.text) >= _MIN_TYPED_LETTERS and line.height < _MAX_TYPED_HEIGHT * unit)


def _is_part_of(line: Line, box: Box) -> bool:
    """The detector's box around large handwriting has a wide margin."""
    return is_mostly_in(line.bbox, box) or (is_mostly_in(box, line.bbox) and area(line.bbox) < 3 * area(box))


def _has_rows(pen_strokes: list[Box], unit: float) -> bool:
    """Whether a word is written above another, as in a note."""
    words = [stroke for stroke in pen_strokes if width(stroke) >= _MIN_WORD * unit]
    return any(
        gaps(one, other)[0] < -unit and one[3] < other[1] + height(other) / 4 for one in words for other in words
    )


def _could_be_a_name(guesses: list[Line]) -> bool:
    """A note has more words or more rows than a name, and a date or an amount has digits."""
    text, written = (
        " ".join(line.text for line in guesses),
        [line for line in guesses if line.width > _MIN_WORD * line.height],
    )
    has_rows = any(one.overlap(other) > 0 and one.bottom < other.middle for one in written for other in written)
    is_short = len(text) <= _MAX_LETTERS and sum(len(word) > 2 for word in text.split()) <= _MAX_WORDS
    digits = sum(map(str.isdigit, text))
    return is_short and not has_rows and (digits <= _MAX_DIGITS or 3 * digits < len(text))


def _is_where_one_signs(box: Box, guesses: list[Line], text: list[Line], unit: float) -> bool:
    """The nearest print decides: a field's label on the left, a caption below, or a letter's closing above."""
    middle = (box[1] + box[3]) / 2
    beside = [
        line
        for line in text
        if line.bbox[0] < box[0] and is_near(line.bbox, box, _MAX_LABEL_GAP * unit, -line.height / 2)
        if line.bbox[2] < box[0] + unit and not line.text.isdecimal()
    ]
    in_column = sorted((line for line in text if gaps(line.bbox, box)[0] < 0), key=lambda line: line.bbox[1])
    below = [line for line in in_column if line.bbox[1] > middle and gaps(line.bbox, box)[1] < _MAX_CAPTION_GAP * unit]
    above = [line for line in in_column if line.bbox[3] < middle and gaps(line.bbox, box)[1] < _MAX_CLOSING_GAP * unit]
    label = max(beside, key=lambda line: line.bbox[2]).text if beside else ""
    # The detector may put a label in one line with what is written after it.
    label = next((found[0] for line in guesses if (found := _LEADING_LABEL.match(line.text))), label)
    if _SIGNING.search(label):
        return True
    if label.endswith(":") or (below and _FIELD.search(below[0].text) and not _SIGNING.search(below[0].text)):
        return False
    is_captioned = any(_SIGNING.search(line.text) or _OFFICE.search(line.text) for line in below if not is_prose(line))
    is_after_closing = any(_CLOSING.search(line.text) or _SIGNING.search(line.text) for line in above[-2:])
    return is_captioned or is_after_closing or (bool(below) and _is_name(below[0].text))


def _is_name(text: str) -> bool:
    words = text.split(",")[0].strip("() ").split()
    is_capitalised = all(word[0].isupper() or len(word) <= 3 for word in words)
    return 2 <= len(words) <= 6 and is_capitalised and words[-1][0].isupper() and not re.search(r"[\d:?]", text)
