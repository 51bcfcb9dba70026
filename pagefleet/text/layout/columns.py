"""Reading order: columns of prose are read one after the other, and anything else row by row."""

from itertools import pairwise
from statistics import median

from pagefleet.text.layout.lines import Line, group_rows, usual_height

# In line heights. A table's cells are rarely this long, and a column's lines rarely shorter.
_SHORTEST_PROSE_LINE, _LONGEST_CELL = 8, 16
_FEWEST_PROSE_LINES = 3
# A detector's boxes are wider than their text, and may touch across a narrow gutter.
_BOX_MARGIN = 0.25


def split_columns(lines: list[Line]) -> list[list[Line]]:
    """Cut the page at its tallest gutter, into what is above, left, right and below, and so on within each."""
    if not lines:
        return []
    height = usual_height(lines)
    rows = group_rows(lines)
    best: tuple[int, int, float] | None = None
    for gutter in _possible_gutters(lines, height):
        for start, end in _runs_clear_of(gutter, rows, height):
            taller = best is None or end - start > best[1] - best[0]
            if taller and _are_apart(*_sides(rows[start:end], gutter, height)[:2], height):
                best = start, end, gutter
    if best is None:
        return [lines]
    start, end, gutter = best
    # A running head or a foot that happens to leave the gutter clear belongs to neither column.
    if _stands_apart(rows[start], rows[start + 1], height) and start == 0:
        start += 1
    if _stands_apart(rows[end - 2], rows[end - 1], height) and end == len(rows):
        end -= 1
    parts = [_flatten(rows[:start]), *_sides(rows[start:end], gutter, height), _flatten(rows[end:])]
    return [column for part in parts for column in split_columns(part)]


def _possible_gutters(lines: list[Line], height: float) -> list[float]:
    long = [line for line in lines if _is_long(line, height)]
    return sorted({*(round(line.left) for line in long), *([max(line.right for line in long)] if long else [])})


def _runs_clear_of(gutter: float, rows: list[list[Line]], height: float) -> list[tuple[int, int]]:
    crossing = [
        index
        for index, row in enumerate(rows)
        if any(
            _crosses(line, gutter, height)
            and not _is_inset(line, _flatten(rows[max(0, index - 2) : index + 3]), height)
            for line in row
        )
    ]
    starts = [0, *(index + 1 for index in crossing)]
    runs = zip(starts, [*crossing, len(rows)], strict=True)
    return [(start, end) for start, end in runs if end - start >= _FEWEST_PROSE_LINES]


def _crosses(line: Line, gutter: float, height: float) -> bool:
    return line.left + _BOX_MARGIN * height < gutter < line.right - _BOX_MARGIN * height


def _is_inset(line: Line, neighbours: list[Line], height: float) -> bool:
    """A caption or a quotation that both columns flow around interrupts neither."""
    beside = [
        other
        for other in neighbours
        if other.width >= _SHORTEST_PROSE_LINE * height and abs(other.middle - line.middle) < height
    ]
    return any(other.right <= line.left for other in beside) and any(other.left >= line.right for other in beside)


def _sides(rows: list[list[Line]], gutter: float, height: float) -> tuple[list[Line], list[Line], list[Line]]:
    """The lines left of the gutter, right of it, and inset across it."""
    sides: tuple[list[Line], list[Line], list[Line]] = [], [], []
    for line in _flatten(rows):
        sides[2 if _crosses(line, gutter, height) else int(line.left + line.right >= 2 * gutter)].append(line)
    return sides


def _are_apart(left: list[Line], right: list[Line], height: float) -> bool:
    """Two columns of prose, or prose and a side note: smaller print that keeps to rows of its own."""
    prose = [_is_prose(side, height) for side in (left, right)]
    text, note = (left, right) if prose[0] else (right, left)
    if all(prose):
        # A form's labels and values may be long too, but they stand level and do not run on.
        is_form = len(left) == len(right) and not any(map(_runs_on, (left, right)))
        return (
            not is_form or min(median(line.width for line in side) for side in (left, right)) > _LONGEST_CELL * height
        )
    if not any(prose) or not note:
        return False
    if prose[0] and _runs_on(left) and _runs_on(right) and right[0].width > 0.8 * median(line.width for line in left):
        return True  # The last few lines of an article.
    if len(note) < _FEWEST_PROSE_LINES:
        return False
    level = sum(any(abs(line.middle - other.middle) < 0.15 * height for other in text) for line in note)
    pitches = [median(b.middle - a.middle for a, b in pairwise(side)) for side in (note, text)]
    return level < 0.7 * len(note) and 0.4 * pitches[1] < pitches[0] < 0.95 * pitches[1]


def _is_prose(lines: list[Line], height: float) -> bool:
    """Lines that run on into each other may be shorter, as in a narrow column or beside a stain."""
    long = [line for line in lines if line.width >= _SHORTEST_PROSE_LINE * height]
    if _runs_on(lines):
        long = [line for line in lines if _is_long(line, height)]
    return len(long) >= _FEWEST_PROSE_LINES and sum(line.width for line in long) > 0.75 * sum(
        line.width for line in lines
    )


def _is_long(line: Line, height: float) -> bool:
    return line.width >= _SHORTEST_PROSE_LINE * height or (line.width >= 4 * height and len(line.text.split()) > 2)


def _runs_on(lines: list[Line]) -> bool:
    return 3 * sum(not (line.text[0].isupper() or line.text[0].isdigit()) for line in lines) > len(lines)


def _stands_apart(upper: list[Line], lower: list[Line], height: float) -> bool:
    return min(line.top for line in lower) - max(line.bottom for line in upper) > 1.5 * height


def _flatten(rows: list[list[Line]]) -> list[Line]:
    return [line for row in rows for line in row]
