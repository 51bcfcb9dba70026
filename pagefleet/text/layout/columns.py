"""Reading order: columns of prose are read one after the other, and anything else row by row."""

import math
import re
from itertools import pairwise
from statistics import median

from pagefleet.text.layout.grid import is_figure
from pagefleet.text.layout.lines import Line, Row, flatten, gap_between, group_rows, is_list_marker, typical_height
from pagefleet.text.layout.lists import continues_list, extent_of_parties, second_row_of_panels
from pagefleet.text.layout.words import cut_before, word_spans

# In line heights.
_MIN_PROSE_WIDTH, _MAX_CELL_WIDTH = 8, 16  # A column's lines are rarely shorter, and a table's cells rarely longer.
_MIN_NARROW_PROSE_WIDTH = 4  # For a line of three words or more.
_BOX_MARGIN, _LONG_BOX_MARGIN = 0.25, 0.8  # A detector's boxes are wider than their text, and may overlap in a gutter.
_SAME_BASELINE, _WIDE_GAP, _SAME_GUTTER = 0.15, 1.5, 2

_MIN_PROSE_LINES, _MIN_ROWS_PER_PARAGRAPH = 3, 4
_MIN_PROSE_FRACTION = 0.75  # Of a column's total line width, the part that is in long lines.
_MIN_RECORDS, _MIN_WHOLE_RECORDS = 0.25, 0.8  # As fractions of the rows, and of those with a figure.
_MIN_FULL_LINE = 0.8  # As a fraction of the other column's median line width.
_MAX_ALIGNED_NOTE_LINES = 0.7  # The fraction of a side note's lines that share a baseline with the text.
_MIN_NOTE_PITCH, _MAX_NOTE_PITCH = 0.4, 0.95  # As fractions of the text's line pitch.
_DIVIDER = re.compile(r"[)§:|\]}\s]+")


def split_columns(lines: list[Line]) -> list[list[Line]]:
    """A recursive XY-cut: split at the tallest gutter into what is above, left, right and below, then split those."""
    if not lines:
        return []
    height = typical_height(lines)
    rows = group_rows(lines)
    runs = [
        (*run, gutter) for gutter in _possible_gutters(lines, height) for run in _runs_clear_of(gutter, rows, height)
    ]
    refused: list[tuple[int, int, float]] = []
    for start, end, gutter in sorted(runs, key=lambda run: run[0] - run[1]):
        left, right, _ = _sides(rows[start:end], gutter, height)
        if not left or not right:
            continue
        if (parties := extent_of_parties(left, height)) and any(
            parties[0] < line.middle < parties[1] and abs(line.left - gutter) < height for line in right
        ):
            return _split_caption(rows, start, end, gutter, parties[1])
        # A few rows of a table, such as a header of many lines, can look like narrow columns of prose.
        is_in_table = _median_width(left + right) < _MIN_PROSE_WIDTH * height and any(
            2 * (min(end, last) - max(start, first)) > end - start and abs(gutter - other) < _SAME_GUTTER * height
            for first, last, other in refused
        )
        if not is_in_table and _are_separate_columns(left, right, height):
            return _split_at(rows, start, end, gutter, height)
        refused.append((start, end, gutter))
    return [lines]


def _split_caption(rows: list[Row], start: int, end: int, gutter: float, parties_end: float) -> list[list[Line]]:
    """A court's caption has the parties on the left, and often a column of brackets between its two sides."""
    height = typical_height(flatten(rows))
    end = 1 + max(index for index in range(start, end) if rows[index][0].middle < parties_end)
    lines = [piece for line in flatten(rows[start:end]) for piece in _without_divider(line)]
    dividers = [line for line in lines if _DIVIDER.fullmatch(line.text)]
    left, right, inset = _sides([[line for line in lines if line not in dividers]], gutter, height)
    # The title on the right may run on below the parties.
    while end < len(rows) and all(line.centre > gutter and not _crosses(line, gutter, height) for line in rows[end]):
        right, end = right + rows[end], end + 1
    caption = filter(None, [left, right + inset, dividers])
    return [*split_columns(flatten(rows[:start])), *caption, *split_columns(flatten(rows[end:]))]


def _without_divider(line: Line) -> list[Line]:
    words = line.text.split()
    if len(word_spans(line)) == 1:
        return [line]
    at = [index for index, word in enumerate(words) if word == ")" and "(" not in line.text]
    return cut_before(line, [cut for index in at for cut in (index, index + 1) if cut < len(words)])


def _split_at(rows: list[Row], start: int, end: int, gutter: float, height: float) -> list[list[Line]]:
    if panels := second_row_of_panels(rows[start:end]):
        return [*split_columns(flatten(rows[: start + panels])), *split_columns(flatten(rows[start + panels :]))]
    # A header or footer that happens to leave the gutter clear belongs to neither column.
    if _stands_apart(rows[start], rows[start + 1], height) and start == 0:
        start += 1
    if _stands_apart(rows[end - 2], rows[end - 1], height) and end == len(rows):
        end -= 1
    parts = [flatten(rows[:start]), *_sides(rows[start:end], gutter, height), flatten(rows[end:])]
    return [column for part in parts for column in split_columns(part)]


def _possible_gutters(lines: list[Line], height: float) -> list[float]:
    long = [line for line in lines if _is_long(line, height)]
    edges = {round(line.left) for line in long} | ({max(line.right for line in long)} if long else set())
    # Short lines make a column only if several begin at one place, and the leftmost of them is its edge.
    lefts = sorted(line.left for line in lines if any(map(str.isalpha, line.text)))
    edges |= {round(line.left) for line in lines if _DIVIDER.match(line.text)}
    edge = -math.inf
    for left, later in zip(lefts, lefts[_MIN_PROSE_LINES - 1 :], strict=False):
        if later - left < 2 * _BOX_MARGIN * height < left - edge:
            edges.add(round(edge := left))
    return sorted(edges)


def _runs_clear_of(gutter: float, rows: list[Row], height: float) -> list[tuple[int, int]]:
    crossing = [
        index
        for index, row in enumerate(rows)
        if any(
            _crosses(line, gutter, height) and not _is_inset(line, flatten(rows[max(0, index - 2) : index + 3]), height)
            for line in row
        )
    ]
    starts = [0, *(index + 1 for index in crossing)]
    runs = zip(starts, [*crossing, len(rows)], strict=True)
    return [(start, end) for start, end in runs if end - start >= _MIN_PROSE_LINES]


def _crosses(line: Line, gutter: float, height: float) -> bool:
    margin = (_LONG_BOX_MARGIN if line.width >= _MIN_PROSE_WIDTH * height else _BOX_MARGIN) * height
    return line.left + margin < gutter < line.right - margin


def _is_inset(line: Line, neighbours: list[Line], height: float) -> bool:
    """A caption or a quotation that both columns flow around interrupts neither."""
    beside = [
        other
        for other in neighbours
        if other.width >= _MIN_PROSE_WIDTH * height and abs(other.middle - line.middle) < height
    ]
    return any(other.right <= line.left for other in beside) and any(other.left >= line.right for other in beside)


def _sides(rows: list[Row], gutter: float, height: float) -> tuple[list[Line], list[Line], list[Line]]:
    """The lines left of the gutter, right of it, and inset across it."""
    sides: tuple[list[Line], list[Line], list[Line]] = [], [], []
    for line in flatten(rows):
        sides[2 if _crosses(line, gutter, height) else int(line.left + line.right >= 2 * gutter)].append(line)
    return sides


def _are_separate_columns(left: list[Line], right: list[Line], height: float) -> bool:
    """Whether these are two columns of prose, or prose and a side note, and so must not be read row by row."""
    if continues_list(left, right, height):
        return True
    left_is_prose, right_is_prose = _is_prose(left, height), _is_prose(right, height)
    if (left_is_prose or right_is_prose) and _are_records(left, right):
        return False
    if left_is_prose and right_is_prose:
        # A form's labels and values may be long too, but they come in pairs and do not continue a sentence.
        is_form = len(left) == len(right) and not (_wraps(left) or _wraps(right))
        return not is_form or min(_median_width(left), _median_width(right)) > _MAX_CELL_WIDTH * height
    text, note = (left, right) if left_is_prose else (right, left)
    if not (left_is_prose or right_is_prose) or not note:
        return False
    flows_across = left_is_prose and _wraps(left) and _wraps(right)
    if flows_across and right[0].width > _MIN_FULL_LINE * _median_width(left):
        return True  # The right column holds the last few lines of an article.
    return len(note) >= _MIN_PROSE_LINES and (_is_side_note(note, text, height) or _flows_past(text, note))


def _flows_past(text: list[Line], note: list[Line]) -> bool:
    """Prose runs on beside a box or a table. Were it that table's column, a paragraph would end in each of its rows."""
    top, bottom = min(line.top for line in note), max(line.bottom for line in note)
    beside = [line for line in text if top < line.middle < bottom]
    if len(beside) < _MIN_PROSE_LINES or not _wraps(beside):
        return False
    full = _MIN_FULL_LINE * max(line.width for line in beside)
    paragraphs = 1 + sum(line.width < full for line in beside)
    return len(group_rows(note)) > _MIN_ROWS_PER_PARAGRAPH * paragraphs


def _are_records(left: list[Line], right: list[Line]) -> bool:
    """A table's cells may be as long as prose. But where a row has a figure, new phrases begin on both sides."""
    own, records = set(map(id, left)), list[bool]()
    for row in group_rows(left + right):
        if any(is_figure(line.text) and not is_list_marker(line.text) for line in row):
            sides = [line for line in row if id(line) in own], [line for line in row if id(line) not in own]
            is_whole = all(sides) and not any(line.text[0].islower() for line in row)
            # A table of contents in two columns has a page number at the end of each.
            records.append(is_whole and not all(is_figure(side[-1].text) for side in sides))
    is_common = len(records) >= max(_MIN_PROSE_LINES, _MIN_RECORDS * len(group_rows(left)))
    return is_common and sum(records) >= _MIN_WHOLE_RECORDS * len(records)


def _is_side_note(note: list[Line], text: list[Line], height: float) -> bool:
    """A side note is in smaller type, so its lines are closer together and mostly not level with the text's."""
    aligned = sum(any(abs(line.middle - other.middle) < _SAME_BASELINE * height for other in text) for line in note)
    note_pitch, text_pitch = (median(b.middle - a.middle for a, b in pairwise(side)) for side in (note, text))
    is_closer_set = _MIN_NOTE_PITCH * text_pitch < note_pitch < _MAX_NOTE_PITCH * text_pitch
    return is_closer_set and aligned < _MAX_ALIGNED_NOTE_LINES * len(note)


def _median_width(lines: list[Line]) -> float:
    return median(line.width for line in lines)


def _is_prose(lines: list[Line], height: float) -> bool:
    """Lines that wrap in mid-sentence may be shorter, as they are in a narrow column or beside a stain."""
    long = [line for line in lines if line.width >= _MIN_PROSE_WIDTH * height]
    if _wraps(lines):
        long = [line for line in lines if _is_long(line, height)]
    mostly_long = sum(line.width for line in long) > _MIN_PROSE_FRACTION * sum(line.width for line in lines)
    return len(long) >= _MIN_PROSE_LINES and mostly_long


def _is_long(line: Line, height: float) -> bool:
    return line.width >= (_MIN_NARROW_PROSE_WIDTH if len(line.text.split()) > 2 else _MIN_PROSE_WIDTH) * height


def _wraps(lines: list[Line]) -> bool:
    """Whether over a third of the lines begin in mid-sentence."""
    return 3 * sum(not (line.text[0].isupper() or line.text[0].isdigit()) for line in lines) > len(lines)


def _stands_apart(upper: Row, lower: Row, height: float) -> bool:
    return gap_between(upper, lower) > _WIDE_GAP * height
