"""Finding what is in a page's margins: running headers and footers, and page numbers.

Markdown leaves them out, so a row in doubt stays in the body.
"""

import re
from statistics import median

from pagefleet.text.layout.labels import FOOTNOTE_MARKER
from pagefleet.text.layout.line_numbers import line_numbers
from pagefleet.text.layout.lines import (
    Line,
    Row,
    flatten,
    group_rows,
    is_list_marker,
    type_size,
    typical_height,
    typical_leading,
)

__all__ = ["has_page_number", "is_download_stamp", "line_numbers", "split_margins"]

# Distances from the top or bottom edge, as fractions of the page's height. Body text does not reach the outer margin.
_OUTER_MARGIN, _MARGIN, _PAGE_NUMBER_MARGIN = 0.07, 0.14, 1.5 * 0.14
# In line heights.
_MIN_GAP, _WIDE_GAP = 0.5, 1.2
_SMALL_TYPE, _TITLE_TYPE = 0.88, 1.2
_MAX_SHORT_ROW = 0.6  # As a fraction of the text's width.
_MAX_ROWS = 2
_DISPLAY_TYPE = 0.04  # As a fraction of the page's height.
_MAX_CELL_WIDTH, _SLOT_TOLERANCE = 8, 1.5  # In line heights.

_PAGE_NUMBER = re.compile(
    r"\W*(?:(?:p|pag|page|pagina|página|seite)\.?\s*)?(?:\d{1,4}|(?=[ivx])x{0,3}(?:i[xv]|v?i{0,3}))(?:\s*(?:/|-|of|di|de|von|sur)\s*\d{1,4})?\W*",
    re.IGNORECASE,
)
_NUMBER_AT_AN_END = re.compile(r"^\W*\d{1,4}\s+\W*[^\W\d]|[^\W\d]\W*\s\d{1,3}$")
_DOWNLOAD_STAMP = re.compile(r"(This content )?download(ed (from|by|on)| date)\b|arXiv: ?\d", re.IGNORECASE)
_AMOUNT = re.compile(r"[$€£¥₹] ?\d|\d ?[€£]|\b(EUR|USD|GBP|CHF) ?\d|\d[., ]\d{3}[.,]\d\d\b|^-?\d+[.,]\d\d$")
_BILLING_WORD = re.compile(
    r"\b(invoice|receipt|order|account|(sub)?total[e]?|balance|amount|due|rechnung\w*|summe|\w*betrag|facture|fattura"
    r"|factura|montant|importo|importe)\b\W*(\w+\W+){0,2}[A-Z/-]*\d",
    re.IGNORECASE,
)
_REFERENCE_NUMBER = re.compile(r"\d{5}|\d[/-]\d+[/-]\d|(\b(no|nr|ref|number)\b\W*|[#°] ?)[\w/-]*\d{3}", re.IGNORECASE)
_NAMES_ITS_PAGE = re.compile(r"\bpage \d", re.IGNORECASE)
_ENDS_LIKE_PROSE = re.compile(r"[^\W\d]{3}[.:,;!?-]$")


def split_margins(lines: list[Line], page_height: float) -> tuple[list[Row], list[Line], list[Row]]:
    """The header's rows, the body's lines and the footer's rows."""
    rows = group_rows(lines)
    head = _margin_rows(rows, page_height, at_top=True)
    rest = rows[head:][::-1]
    foot = _margin_rows(rest, page_height, at_top=False)
    return rows[:head], flatten(rest[foot:]), rows[len(rows) - foot :]


def is_download_stamp(line: Line) -> bool:
    """What a repository adds to the edge of a paper."""
    return bool(_DOWNLOAD_STAMP.match(line.text))


def _margin_rows(rows: list[Row], page_height: float, at_top: bool) -> int:
    """How many of these rows, ordered from an edge inwards, are header or footer."""
    depths = [row[0].bbox[1] / page_height if at_top else 1 - row[0].bbox[3] / page_height for row in rows]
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
        is_title = at_top and type_size(row) > _TITLE_TYPE * type_size(lines) and typical_height(row) > height
        is_display_type = not is_numbered and (is_title or typical_height(row) > _DISPLAY_TYPE * page_height)
        if not in_margin or in_table or is_display_type or _holds_data(row, height, at_top):
            break
        # A sentence can end with a lone number too, but that number is aligned with the line before it.
        is_unaligned = abs(row[0].left - inner[0].left) > height
        is_set_apart = gap > _MIN_GAP * height or (_is_short(row, width) and (is_unaligned or len(row) > 1))
        is_running_title = _is_running_title(row, gap / height, height, depth, at_top)
        outer_row_belongs = found > 0 or _is_running_title(rows[0], gap / height, height, depths[0], at_top)
        is_boilerplate = is_download_stamp(row[0]) or (not at_top and gap > 0 and _fills_three_slots(row, lines))
        if (
            (is_numbered and is_set_apart)
            or (is_running_title and outer_row_belongs)
            or (is_boilerplate and found == count - 1)
        ):
            found = count
    return found


def _holds_data(row: Row, height: float, at_top: bool) -> bool:
    """An amount, or the number of an invoice or a file, may be printed nowhere else."""
    text = " ".join(line.text for line in row)
    if any(_AMOUNT.search(line.text) for line in row) or _BILLING_WORD.search(text):
        return True
    is_body_type = typical_height(row) >= _SMALL_TYPE * height
    is_running = has_page_number(row) or _NAMES_ITS_PAGE.search(text) or is_download_stamp(row[0])
    return at_top and is_body_type and not is_running and bool(_REFERENCE_NUMBER.search(text))


def _fills_three_slots(row: Row, page: list[Line]) -> bool:
    """A word processor's footer has one item at the left, one in the centre and one at the right."""
    left, right = min(line.left for line in page), max(line.right for line in page)
    if len(row) != 3 or not _is_short(row, right - left) or not any(map(str.isdigit, "".join(one.text for one in row))):
        return False
    offsets = row[0].left - left, row[1].centre - (left + right) / 2, row[2].right - right
    return all(abs(offset) < _SLOT_TOLERANCE * row[0].height for offset in offsets)


def has_page_number(row: Row) -> bool:
    """A list item's number, which has text beside it, does not count."""
    return any(_PAGE_NUMBER.fullmatch(line.text) and (len(row) == 1 or not is_list_marker(line.text)) for line in row)


def _continues_table(row: Row, inner: Row, width: float) -> bool:
    in_columns = all(any(cell.overlap(other) > 0 for other in inner) for cell in row)
    has_cells = len(inner) > 2 and median(line.width / max(1, line.height) for line in inner) < _MAX_CELL_WIDTH
    return len(row) > 1 and len(inner) > 1 and in_columns and (has_cells or _is_short(inner, width))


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
