"""Finding what is in a page's margins: running headers and footers, page numbers and line numbers."""

import re
from itertools import pairwise

from pagefleet.text.layout.labels import FOOTNOTE_MARKER
from pagefleet.text.layout.lines import Line, Row, flatten, group_rows, is_list_marker, typical_height, typical_leading

# Distances from the top or bottom edge, as fractions of the page's height. Body text does not reach the outer margin.
_OUTER_MARGIN, _MARGIN, _PAGE_NUMBER_MARGIN = 0.07, 0.14, 1.5 * 0.14
# In line heights.
_MIN_GAP, _WIDE_GAP = 0.5, 1.2
_SMALL_TYPE, _TITLE_TYPE = 0.88, 1.2
_MAX_SHORT_ROW = 0.6  # As a fraction of the text's width.
_MAX_ROWS = 2
# Line numbers: how many must be consecutive, and what fraction of them.
_MIN_LINE_NUMBERS, _MIN_CONSECUTIVE = 6, 0.7
_MAX_LINES_PER_ROW = 1.3  # With more, the numbers belong to a table.

_PAGE_NUMBER = re.compile(
    r"\W*(?:(?:p|pag|page|pagina|página|seite)\.?\s*)?(?:\d{1,4}|(?=[ivx])x{0,3}(?:i[xv]|v?i{0,3}))(?:\s*(?:/|-|of|di|de|von|sur)\s*\d{1,4})?\W*",
    re.IGNORECASE,
)
_NUMBER_AT_AN_END = re.compile(r"^\W*\d{1,4}\s+\W*[^\W\d]|[^\W\d]\W*\s\d{1,3}$")
_ENDS_LIKE_PROSE = re.compile(r"[^\W\d]{3}[.:,;!?-]$")


def split_margins(lines: list[Line], page_height: float) -> tuple[list[Row], list[Line], list[Row]]:
    """The header's rows, the body's lines and the footer's rows."""
    rows = group_rows(lines)
    head = _margin_rows(rows, [row[0].bbox[1] / page_height for row in rows], at_top=True)
    rest = rows[head:][::-1]
    foot = _margin_rows(rest, [1 - row[0].bbox[3] / page_height for row in rest], at_top=False)
    return rows[:head], flatten(rest[foot:]), rows[len(rows) - foot :]


def line_numbers(lines: list[Line]) -> list[Line]:
    """As on a legal pleading: 1, 2, 3... down the left margin, with at most one line of text beside each."""
    text = [line for line in lines if not line.text.isdecimal()]
    edge = min((line.left for line in text), default=0.0)
    numbers = [line for line in lines if line.text.isdecimal() and line.right < edge + line.height / 2]
    numbers.sort(key=lambda line: line.top)
    consecutive = sum(int(lower.text[:9]) == int(upper.text[:9]) + 1 for upper, lower in pairwise(numbers))
    counts_up = consecutive >= max(_MIN_LINE_NUMBERS, _MIN_CONSECUTIVE * len(numbers))
    is_one_column = len(text) < _MAX_LINES_PER_ROW * len(group_rows(text))
    is_prose = 3 * sum(line.text[0].islower() for line in text) > len(text)
    return numbers if counts_up and is_one_column and is_prose else []


def _margin_rows(rows: list[Row], depths: list[float], at_top: bool) -> int:
    """How many of these rows, ordered from an edge inwards, are header or footer. `depths` are from that edge."""
    lines = flatten(rows)
    height, leading = typical_height(lines), typical_leading(rows if at_top else rows[::-1])
    width = max(line.right for line in lines) - min(line.left for line in lines)
    found = 0
    for count in range(1, min(_MAX_ROWS + 1, len(rows))):
        row, inner, depth = rows[count - 1], rows[count], depths[count - 1]
        gap = (inner[0].top - row[0].bottom if at_top else row[0].top - inner[0].bottom) - leading
        is_numbered = has_page_number(row)
        in_margin = depth <= (_PAGE_NUMBER_MARGIN if is_numbered else _MARGIN)
        has_third_table_row = len(rows) > count + 1 and _continues_table(inner, rows[count + 1], width)
        in_table = _continues_table(row, inner, width) and (has_third_table_row or gap < 2 * _WIDE_GAP * height)
        if not in_margin or in_table:
            break
        # A sentence can end with a lone number too, but that number is aligned with the line before it.
        is_unaligned = abs(row[0].left - inner[0].left) > height
        is_set_apart = gap > _MIN_GAP * height or (_is_short(row, width) and (is_unaligned or len(row) > 1))
        is_running_title = _is_running_title(row, gap / height, height, depth, at_top)
        outer_row_belongs = found > 0 or _is_running_title(rows[0], gap / height, height, depths[0], at_top)
        if (is_numbered and is_set_apart) or (is_running_title and outer_row_belongs):
            found = count
    return found


def has_page_number(row: Row) -> bool:
    """A list item's number, which has text beside it, does not count."""
    return any(_PAGE_NUMBER.fullmatch(line.text) and (len(row) == 1 or not is_list_marker(line.text)) for line in row)


def _continues_table(row: Row, inner: Row, width: float) -> bool:
    in_columns = all(any(cell.overlap(other) > 0 for other in inner) for cell in row)
    return len(row) > 1 and len(inner) > 1 and in_columns and _is_short(inner, width)


def _is_short(row: Row, width: float) -> bool:
    return sum(line.width for line in row) < _MAX_SHORT_ROW * width


def _is_running_title(row: Row, gap: float, height: float, depth: float, at_top: bool) -> bool:
    """Whether a row is a running header or footer, not a title, sentence or footnote. `gap` is in line heights."""
    text, size = " ".join(line.text for line in row), max(line.height for line in row) / height
    is_title_or_carried_over = at_top and (size > _TITLE_TYPE or text[0].islower())
    if is_title_or_carried_over or _ENDS_LIKE_PROSE.search(text):
        return False
    is_numbered_capitals = _NUMBER_AT_AN_END.search(text) and text.isupper() and len(text.split()) > 3
    if is_numbered_capitals and not at_top:
        return True
    is_footnote = not at_top and FOOTNOTE_MARKER.match(text) and len(row) < 3
    if is_footnote or is_list_marker(text.split()[0]):
        return False
    if size < _SMALL_TYPE:
        return gap > _MIN_GAP
    is_form_field = ": " in text
    return depth < _OUTER_MARGIN and gap > (_MIN_GAP if len(row) > 1 else _WIDE_GAP) and not is_form_field
