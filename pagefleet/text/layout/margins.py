"""What stands in a page's margins: its running head and foot, and numbers of lines."""

import re
from itertools import pairwise

from pagefleet.text.layout.labels import NOTE_MARK
from pagefleet.text.layout.lines import Line, Row, group_rows, is_list_marker, usual_height, usual_leading

_MARGIN_SHARE, _OUTER_SHARE = 0.14, 0.07
_SMALL = 0.88
_MOST_ROWS, _FEWEST_LINE_NUMBERS = 2, 6
# In line heights.
_LEAST_GAP, _WIDE_GAP = 0.5, 1.2
_PAGE_NUMBER = re.compile(
    r"\W*(?:(?:p|pag|page|pagina|página|seite)\.?\s*)?(?:\d{1,4}|(?=[ivx])x{0,3}(?:i[xv]|v?i{0,3}))(?:\s*(?:/|-|of|di|de|von|sur)\s*\d{1,4})?\W*",
    re.IGNORECASE,
)
_NUMBER_AT_AN_END = re.compile(r"^\W*\d{1,4}\s+\W*[^\W\d]|[^\W\d]\W*\s\d{1,3}$")


def split_margins(lines: list[Line], page_height: float) -> tuple[list[Row], list[Line], list[Row]]:
    """The header's rows, the body's lines and the footer's rows."""
    rows = group_rows(lines)
    head = _margin_rows(rows, [row[0].bbox[1] / page_height for row in rows], at_top=True)
    rest = rows[head:][::-1]
    foot = _margin_rows(rest, [1 - row[0].bbox[3] / page_height for row in rest], at_top=False)
    return rows[:head], [line for row in rest[foot:] for line in row], rows[len(rows) - foot :]


def line_numbers(lines: list[Line]) -> list[Line]:
    """As on a pleading: 1, 2, 3... down the left margin, with one line of text at most beside each."""
    words = [line for line in lines if not line.text.isdecimal()]
    edge = min((line.left for line in words), default=0.0)
    numbers = sorted(
        (line for line in lines if line.text.isdecimal() and line.right < edge + line.height / 2),
        key=lambda line: line.top,
    )
    in_turn = sum(int(lower.text[:9]) == int(upper.text[:9]) + 1 for upper, lower in pairwise(numbers))
    is_prose = len(words) < 1.3 * len(group_rows(words)) and 3 * sum(line.text[0].islower() for line in words) > len(
        words
    )
    return numbers if in_turn >= max(_FEWEST_LINE_NUMBERS, 0.7 * len(numbers)) and is_prose else []


def _margin_rows(rows: list[Row], depths: list[float], at_top: bool) -> int:
    """How many of these rows, which run inwards from an edge, belong to the margin."""
    lines = [line for row in rows for line in row]
    height, leading = usual_height(lines), usual_leading(rows if at_top else rows[::-1])
    width = max(line.right for line in lines) - min(line.left for line in lines)
    found = 0
    for count in range(1, min(_MOST_ROWS + 1, len(rows))):
        row, inner = rows[count - 1], rows[count]
        gap = (inner[0].top - row[0].bottom if at_top else row[0].top - inner[0].bottom) - leading
        numbers = [line for line in row if _PAGE_NUMBER.fullmatch(line.text)]
        numbered = any(len(row) == 1 or not is_list_marker(line.text) for line in numbers)
        if depths[count - 1] > _MARGIN_SHARE * (1.5 if numbered else 1):
            break
        has_third_row = len(rows) > count + 1 and _continues_table(inner, rows[count + 1], width)
        if _continues_table(row, inner, width) and (has_third_row or gap < 2 * _WIDE_GAP * height):
            break
        # The end of a sentence can be a number too, but that starts where the lines do.
        is_set_off = gap > _LEAST_GAP * height or (_is_short(row, width) and abs(row[0].left - inner[0].left) > height)
        if numbered and (is_set_off or (len(row) > 1 and _is_short(row, width))):
            found = count
        elif _is_running_text(row, gap / height, height, depths[count - 1], at_top):
            outer = _is_running_text(rows[0], gap / height, height, depths[0], at_top)
            found = count if found or outer else found
    return found


def _continues_table(row: Row, inner: Row, width: float) -> bool:
    in_columns = all(any(min(cell.right, other.right) > max(cell.left, other.left) for other in inner) for cell in row)
    return len(row) > 1 and len(inner) > 1 and in_columns and _is_short(inner, width)


def _is_short(row: Row, width: float) -> bool:
    return sum(line.width for line in row) < 0.6 * width


def _is_running_text(row: Row, gap: float, height: float, depth: float, at_top: bool) -> bool:
    """Not a title, which is larger, nor a sentence, a clause or a footnote. The gap is in line heights."""
    text, size = " ".join(line.text for line in row), max(line.height for line in row) / height
    if (at_top and (size > 1.2 or text[0].islower())) or re.search(r"[^\W\d]{3}[.:,;!?-]$", text):
        return False
    if _NUMBER_AT_AN_END.search(text) and text.isupper() and len(text.split()) > 3 and not at_top:
        return True
    if is_list_marker(text.split()[0]) or (not at_top and NOTE_MARK.match(text) and len(row) < 3):
        return False
    if size < _SMALL:
        return gap > _LEAST_GAP
    # In the text's own size, it must stand where a page's text does not reach.
    return depth < _OUTER_SHARE and gap > (_LEAST_GAP if len(row) > 1 else _WIDE_GAP) and ": " not in text
