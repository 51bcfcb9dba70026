"""A page's running head and foot: the short rows at its top and bottom that stand apart from the text."""

import re

from pagefleet.layout.lines import Line, Row, group_rows, usual_height, usual_leading

_MARGIN_SHARE = 0.14
_MOST_ROWS = 2
# In line heights.
_LEAST_GAP, _WIDE_GAP = 0.5, 1.2
_PAGE_NUMBER = re.compile(
    r"\W*(?:(?:p|pag|page|pagina|página|seite)\.?\s*)?(?:\d{1,4}|[ivxl]{1,6})(?:\s*(?:/|-|of|di|de|von|sur)\s*\d{1,4})?\W*",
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


def _margin_rows(rows: list[Row], depths: list[float], at_top: bool) -> int:
    """How many of these rows, which run inwards from an edge, belong to the margin."""
    lines = [line for row in rows for line in row]
    height, leading = usual_height(lines), usual_leading(rows if at_top else rows[::-1])
    width = max(line.right for line in lines) - min(line.left for line in lines)
    found = 0
    for count in range(1, min(_MOST_ROWS + 1, len(rows))):
        row, inner = rows[count - 1], rows[count]
        gap = (inner[0].top - row[0].bottom if at_top else row[0].top - inner[0].bottom) - leading
        numbered = any(_PAGE_NUMBER.fullmatch(line.text) for line in row)
        if depths[count - 1] > _MARGIN_SHARE * (1.5 if numbered else 1):
            break
        in_a_table = len(row) > 1 and len(inner) > 1 and _is_short(inner, width) and gap < _WIDE_GAP * height
        if numbered and not in_a_table and (gap > _LEAST_GAP * height or _is_short(row, width)):
            found = count
        elif _is_running_text(row, gap / height, height, at_top) and not in_a_table:
            found = count if found or count == 1 or _is_running_text(rows[0], gap / height, height, at_top) else found
    return found


def _is_short(row: Row, width: float) -> bool:
    return sum(line.width for line in row) < 0.6 * width


def _is_running_text(row: Row, gap: float, height: float, at_top: bool) -> bool:
    """Not a title, which is larger, nor a sentence, a caption or a footnote. The gap is in line heights."""
    text, size = " ".join(line.text for line in row), max(line.height for line in row) / height
    if (at_top and size > 1.2) or re.search(r"[^\W\d]{3}[.:,;!?-]$", text) or (at_top and text[0].islower()):
        return False
    if _NUMBER_AT_AN_END.search(text) and text.isupper() and len(text.split()) > 3 and not at_top:
        return True
    if size < 0.9 or len(row) > 1:
        return gap > _LEAST_GAP
    return gap > (2 if at_top else 1) * _WIDE_GAP and not text.isupper()
