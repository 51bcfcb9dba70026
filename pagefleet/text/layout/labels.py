"""Labelling a paragraph by its type size, its position and its words."""

import re
from typing import NamedTuple

from pagefleet.text.layout.lines import Row, flatten, type_size, typical_height
from pagefleet.text.layout.tables import CAPTION, has_cells

# In line heights of the body text.
LARGE_TYPE, _TALLER_TYPE, _SMALL_TYPE = 1.3, 1.05, 0.87
_CENTRING_TOLERANCE, _MIN_SPACE_AFTER_HEADING = 1.5, 3
_MAX_HEADING_ROWS, _MAX_HEADING_WORDS, _MAX_PLAIN_HEADING_WORDS = 3, 20, 8
_MIN_HEADING_LETTERS, _MIN_PLAIN_HEADING_LETTERS = 3, 4
_MIN_FOOTNOTE_WORDS = 4

BULLET = re.compile(r"[•●○▪■◦·‣➢➤►]\s*")
FOOTNOTE_MARKER = re.compile(r"(\(?\d{1,3}\)?|[*†‡¹²³⁴⁵⁶⁷⁸⁹]+)\s?[^\W\d]")
_SECTION_NUMBER = re.compile(r"(\d+(\.\d+)+\.?|[IVX]+\.|§ ?\d+\.?)\s+[^\W\d]")


class BodyType(NamedTuple):
    height: float
    size: float


def label_of(rows: list[Row], following: list[Row], body: BodyType, column: tuple[float, float]) -> str:
    """`following` is the next paragraph, and `column` the left and right edges of the column."""
    first = rows[0][0]
    if BULLET.match(first.text):
        return "ListGroup"
    if CAPTION.match(first.text):
        return "Caption"
    is_small_type = all(typical_height(row) < _SMALL_TYPE * body.height for row in rows + following)
    if is_small_type and FOOTNOTE_MARKER.match(first.text) and len(first.text.split()) >= _MIN_FOOTNOTE_WORDS:
        return "Footnote"
    return "SectionHeader" if _is_heading(rows, following, body, column) else "Text"


def _is_heading(rows: list[Row], following: list[Row], body: BodyType, column: tuple[float, float]) -> bool:
    lines, body_height = flatten(rows), body.height
    text = " ".join(line.text for line in lines)
    letters, words = sum(map(str.isalpha, text)), len(text.split())
    too_long = len(rows) > _MAX_HEADING_ROWS or words > _MAX_HEADING_WORDS
    mostly_letters = 2 * letters >= len(text)
    is_part_of_sentence = text[0].islower() or text[-1] in ",;"
    is_tabular = any(has_cells(row, body_height) for row in rows)
    if too_long or not mostly_letters or is_part_of_sentence or is_tabular:
        return False

    if letters >= _MIN_HEADING_LETTERS:
        taller = min(line.height for line in lines) / body_height
        if taller > LARGE_TYPE or (taller > _TALLER_TYPE and type_size(lines) > LARGE_TYPE * body.size):
            return True
        if text.isupper():
            return len(rows) < _MAX_HEADING_ROWS

    # In the body's own type, a heading is one row that is centred, or that stops well short of the right edge.
    is_sentence = text[-1] in ".:" and words > 2
    if len(rows) > 1 or is_sentence:
        return False
    before, after = lines[0].left - column[0], column[1] - lines[-1].right
    is_centred = abs(before - after) < _CENTRING_TOLERANCE * body_height < min(before, after)
    stops_short = after > _MIN_SPACE_AFTER_HEADING * body_height
    is_phrase = words <= _MAX_PLAIN_HEADING_WORDS and letters >= _MIN_PLAIN_HEADING_LETTERS and text[-1].isalnum()
    introduces_paragraph = is_phrase and len(following) > 1
    is_numbered = bool(_SECTION_NUMBER.match(text))
    return (is_centred and bool(following)) or (stops_short and (introduces_paragraph or is_numbered))
