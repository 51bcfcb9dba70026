"""What a paragraph is, by its size, its place and its words."""

import re

from pagefleet.text.layout.lines import Row, usual_height
from pagefleet.text.layout.tables import has_cells

BULLET = re.compile(r"[•●○▪■◦·‣]\s*")
LARGER, _SMALLER = 1.3, 0.87
_MOST_HEADING_ROWS, _MOST_HEADING_WORDS, _MOST_PLAIN_HEADING_WORDS = 3, 20, 8
_SECTION_NUMBER = re.compile(r"(\d+(\.\d+)+\.?|[IVX]+\.|§ ?\d+\.?)\s+[^\W\d]")
_CAPTION = re.compile(r"(Fig(\.|ure|ura)|Tab(\.|le|la|ella|leau|elle)|Abb(\.|ildung)) ?\d[\d.-]*[.:] ")
NOTE_MARK = re.compile(r"(\(?\d{1,3}\)?|[*†‡¹²³⁴⁵⁶⁷⁸⁹]+)\s?[^\W\d]")


def label_of(rows: list[Row], following: list[Row], body_height: float, column: tuple[float, float]) -> str:
    """`following` is the next paragraph, and `column` the left and right edges of the column."""
    first = rows[0][0]
    if BULLET.match(first.text):
        return "ListGroup"
    if _CAPTION.match(first.text):
        return "Caption"
    small = all(usual_height(row) < _SMALLER * body_height for row in rows + following)
    if small and NOTE_MARK.match(first.text) and len(first.text.split()) > 3:
        return "Footnote"
    return "SectionHeader" if _is_heading(rows, following, body_height, column) else "Text"


def _is_heading(rows: list[Row], following: list[Row], body_height: float, column: tuple[float, float]) -> bool:
    lines = [line for row in rows for line in row]
    text = " ".join(line.text for line in lines)
    letters, words = sum(map(str.isalpha, text)), len(text.split())
    if len(rows) > _MOST_HEADING_ROWS or words > _MOST_HEADING_WORDS or 2 * letters < len(text):
        return False
    if text[0].islower() or text[-1] in ",;" or any(has_cells(row, body_height) for row in rows):
        return False
    if letters > 2 and min(line.height for line in lines) > LARGER * body_height:
        return True
    if letters > 2 and text.isupper():
        return len(rows) < _MOST_HEADING_ROWS
    if len(rows) > 1 or (text[-1] in ".:" and words > 2):
        return False
    before, after = lines[0].left - column[0], column[1] - lines[-1].right
    centred = min(before, after) > 1.5 * body_height and abs(before - after) < 1.5 * body_height
    # In the text's own type, a heading is a few words with no full stop, over a paragraph.
    leads = len(following) > 1 and words <= _MOST_PLAIN_HEADING_WORDS and text[-1].isalnum() and letters > 3
    return (centred and bool(following)) or (after > 3 * body_height and (leads or bool(_SECTION_NUMBER.match(text))))
