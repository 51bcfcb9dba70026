"""Finding displayed equations. The detector breaks one into pieces, which would otherwise look like a table's cells."""

import re

from pagefleet.ocr.regions.graphics import Graphics
from pagefleet.ocr.regions.region import Region, clusters, gaps, height, is_mostly_in, is_near, is_prose
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_PIECE_GAP, _STACK_GAP, _MAX_REACH = 2, 0.15, 2.5
_MIN_SPACE_ABOVE, _MAX_COLUMN_DISTANCE = 0.25, 6

_MAX_IN_WORDS = 0.4  # The fraction of a piece's characters that may be in words.
_OPERATOR = re.compile(r"[=≈≠≡≤≥∝∑Σ∏∫∮√∂∇]")
_VARIABLE = re.compile(r"[^\W\d_]")
_NUMBER = re.compile(r"\((\w\.)?\d{1,3}(\.\d{1,3})?[a-z]?\)")
_WORD = re.compile(r"[^\W\d_]{4,}|[\u3040-\u9fff]{2,}")
_FUNCTION = re.compile(r"(arc)?(sin|cos|tan)h?|log|exp|lim|m(ax|in)|det|const")


def find_equations(graphics: Graphics, lines: list[Line]) -> list[Region]:
    unit = graphics.line_height
    signs = [line for line in lines if _OPERATOR.search(line.text) and not _is_wordy(line)]
    anchors = [line.middle for line in lines if _NUMBER.fullmatch(line.text)] + [sign.middle for sign in signs]
    if not anchors:
        return []
    words = [line for line in lines if _is_wordy(line) and not any(_is_in_fraction(line, sign, unit) for sign in signs)]
    is_word = {id(line) for line in words}
    pieces = [line for line in lines if id(line) not in is_word]
    pieces = [line for line in pieces if any(abs(line.middle - anchor) < _MAX_REACH * unit for anchor in anchors)]
    regions: list[Region] = []
    groups = clusters([piece.bbox for piece in pieces], _PIECE_GAP * unit, -_STACK_GAP * unit)
    for box in sorted(groups, key=height, reverse=True):  # The tallest group decides what is in its row.
        if any(is_mostly_in(box, region.box) for region in regions):
            continue
        left, right = _column(box, lines, unit)
        row = [line for line in lines if is_mostly_in(line.bbox, (left, box[1], right, box[3]))]
        whole = enclose([box, *(line.bbox for line in row)])
        is_inline = any(is_near(line.bbox, box, _PIECE_GAP * unit, -unit / 2) for line in words)
        has_words = any(id(line) in is_word for line in row)
        if (
            not (has_words or is_inline or _ends_paragraph(whole, words, unit))
            and _is_equation(row, unit)
            and not _is_table_row(row, whole, lines, unit)
        ):
            regions = [region for region in regions if not is_mostly_in(region.box, whole)]
            regions.append(Region("Equation", whole, row))
    return regions


def _ends_paragraph(box: Box, words: list[Line], unit: float) -> bool:
    """A displayed equation is indented, or has space above it."""
    above = [line for line in words if line.bbox[1] < box[1] and is_near(line.bbox, box, 0, _MIN_SPACE_ABOVE * unit)]
    return height(box) < 1.5 * unit and any(is_prose(line) and box[0] < line.bbox[0] + 1.5 * unit for line in above)


def _is_wordy(line: Line) -> bool:
    in_words = sum(len(word) for word in _WORD.findall(_FUNCTION.sub(" ", line.text)))
    return in_words > _MAX_IN_WORDS * len(line.text.replace(" ", ""))


def _is_in_fraction(line: Line, sign: Line, unit: float) -> bool:
    """A numerator or a denominator may look like a word, but it is half a line off the sign beside it."""
    is_beside = line.overlap(sign) < unit / 2 and is_near(line.bbox, sign.bbox, unit, 0)
    return " " not in line.text and is_beside and abs(line.middle - sign.middle) > unit / 3


def _column(box: Box, lines: list[Line], unit: float) -> tuple[int, int]:
    """The left and right edges of the prose around a box. With no prose near it, it has the page's whole width."""
    around = [line.bbox for line in lines if is_near(line.bbox, box, 0, _MAX_COLUMN_DISTANCE * unit) and is_prose(line)]
    left, _, right, _ = enclose([box, *(around or (line.bbox for line in lines))])
    return left, right


def _is_equation(row: list[Line], unit: float) -> bool:
    """Each part of the row that stands apart must be a formula, or its number, or a word such as "and"."""
    if not row:
        return False
    parts = sorted(clusters([line.bbox for line in row], _PIECE_GAP * unit, unit))
    texts = [" ".join(line.text for line in row if is_mostly_in(line.bbox, part)) for part in parts]
    is_numbered = len(texts) > 1 and bool(_NUMBER.fullmatch(texts[-1]))
    terms = [text for text in texts if not _NUMBER.fullmatch(text)]
    formulas = [text for text in terms if _OPERATOR.search(text)]
    # The detector often skips a lone equals sign. Then the number and the pieces above and below give an equation away.
    is_stacked = any(gaps(one.bbox, other.bbox)[0] < 0 and one.middle < other.top for one in row for other in row)
    if is_numbered and is_stacked and len(terms) == 1:
        return True
    has_variable = any(_VARIABLE.search(text) for text in terms)
    return bool(formulas) and has_variable and all(text in formulas or text.islower() for text in terms)


def _is_table_row(row: list[Line], box: Box, lines: list[Line], unit: float) -> bool:
    """A header such as "n = 12   n = 30" is directly above or below a row with a cell in each of its columns."""
    parts = clusters([line.bbox for line in row if not _NUMBER.fullmatch(line.text)], unit / 2, 0)
    cells = [line for line in lines if is_near(line.bbox, box, 0, unit) and line not in row]
    plain = [cell for cell in cells if not _OPERATOR.search(cell.text) and not is_prose(cell)]
    return (
        len(parts) > 1 and len(plain) > 1 and all(any(gaps(cell.bbox, part)[0] < 0 for cell in plain) for part in parts)
    )
