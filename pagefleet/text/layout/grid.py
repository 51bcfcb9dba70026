"""Turning a table's rows into a grid of cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from pagefleet.text.layout.lines import Line, Row, enclose, flatten, gap_between, typical_height
from pagefleet.text.layout.words import cut_before, word_spans

# In line heights.
_BOX_MARGIN, _ALIGNED, _MAX_HEADER_OFFSET = 0.25, 0.6, 3
_MAX_WRAPPED_GAP, _MIN_SPANNING_WIDTH = 0.35, 4
_NARROW_SPACE, _WIDE_SPACE = 0.25, 0.5

_MIN_REGULAR_CELLS, _MIN_FULL_ROW = 2, 3
_CURRENCY_SIGNS = set("$€£¥")

Cell = list[str]
"""The printed lines of one cell."""


@dataclass
class Column:
    left: float
    right: float
    is_regular: bool = False
    """Whether most rows have a cell of their own in it."""

    def overlap(self, line: Line) -> float:
        return min(self.right, line.right) - max(self.left, line.left)

    def holds(self, line: Line) -> bool:
        return self.overlap(line) > min(_BOX_MARGIN * line.height, line.width / 2, (self.right - self.left) / 2)

    def is_aligned_with(self, line: Line) -> bool:
        offsets = line.left - self.left, line.right - self.right, line.centre - (self.left + self.right) / 2
        return min(map(abs, offsets)) < _ALIGNED * line.height


def columns_of(rows: list[Row]) -> list[Column]:
    """No single row need have them all: a ledger entry is either a debit or a credit."""
    widest, *others = sorted(rows, key=len, reverse=True)
    columns = [Column(cell.left, cell.right) for cell in widest]
    for cell in sorted((cell for row in others if len(row) > 1 for cell in row), key=lambda cell: cell.width):
        match [column for column in columns if column.holds(cell)]:
            case []:
                columns.append(Column(cell.left, cell.right))
            case [column]:
                column.left, column.right = min(column.left, cell.left), max(column.right, cell.right)
    first, *rest = sorted(columns, key=lambda column: column.left)
    merged = [first]
    for column in rest:
        if _are_one_column(merged[-1], column, rows):
            merged[-1].right = max(merged[-1].right, column.right)
        else:
            merged.append(column)
    several = [row for row in rows if len(row) > 1]
    for column in merged:
        own = sum(
            any(column.holds(cell) and sum(other.holds(cell) for other in merged) == 1 for cell in row)
            for row in several
        )
        column.is_regular = own >= max(_MIN_REGULAR_CELLS, len(several) / 2)
    return merged


def _are_one_column(one: Column, other: Column, rows: list[Row]) -> bool:
    """True of a left-aligned header over right-aligned figures, and of a cell that was detected in two pieces."""
    held = [[(one.holds(cell), other.holds(cell)) for cell in row] for row in rows]
    left, right = ([index for index, row in enumerate(held) if side in row] for side in ((True, False), (False, True)))
    first, second = sorted([left, right])
    if first == [0] and 0 not in second:
        return other.left - one.right < _MAX_HEADER_OFFSET * rows[0][0].height
    across = sum((True, True) in row for row in held if len(row) > 1)
    return len(right) == 1 and right[0] in left and (across > 1 or one.right - other.left > rows[0][0].height)


def cut_into_cells(row: Row, columns: list[Column]) -> Row:
    """Cuts each line that runs over several columns, if its words fall into them as cells would."""
    cells = [cell for line in row for cell in _cells(line, columns, _may_be_apart)]
    # A sentence's spaces may fall between two columns by chance, but they will hardly fill a row of several.
    is_full = len(cells) >= max(_MIN_FULL_ROW, sum(column.is_regular for column in columns))
    return cells if is_full else [cell for line in row for cell in _cells(line, columns, _are_far_apart)]


def _cells(line: Line, columns: list[Column], are_apart: Callable[[Line, Line], bool]) -> list[Line]:
    if sum(column.holds(line) for column in columns) < 2 or len(spans := word_spans(line)) < 2:
        return [line]
    homes = [max(columns, key=lambda column: min(column.right, b) - max(column.left, a)) for a, b in spans]
    cells = cut_before(line, [index for index, (one, other) in enumerate(pairwise(homes), 1) if one is not other])
    holders = [[column for column in columns if column.holds(cell)] for cell in cells]
    if not all(len(own) == 1 and own[0].is_aligned_with(cell) for cell, own in zip(cells, holders, strict=True)):
        return [line]
    return cells if all(are_apart(*pair) for pair in pairwise(cells)) else [line]


def _are_far_apart(one: Line, other: Line) -> bool:
    return other.left - one.right > _WIDE_SPACE * one.height


def _may_be_apart(one: Line, other: Line) -> bool:
    meet_at_a_figure = is_figure(one.text.split()[-1]) or is_figure(other.text.split()[0])
    begins_phrase = other.left - one.right > _NARROW_SPACE * one.height and not other.text[0].islower()
    return meet_at_a_figure or begins_phrase or _are_far_apart(one, other)


def is_figure(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, text))


def with_currency_signs_joined(row: Row) -> Row:
    """Accounts set a currency sign at the left of its column, far from its figure."""
    cells: Row = []
    for line in row:
        if cells and (sign := cells[-1]).text in _CURRENCY_SIGNS and is_figure(line.text):
            words = [*sign.words, *line.words] if sign.words and line.words else []
            box = enclose([sign.bbox, line.bbox])
            cells[-1] = replace(line, text=f"{sign.text} {line.text}", left=sign.left, bbox=box, words=words)
        else:
            cells.append(line)
    return cells


def grid(rows: list[Row]) -> list[list[Cell]]:
    columns, height = columns_of(rows), typical_height(flatten(rows))
    placed = [_place(row, columns) for row in rows]
    table = placed[:1]
    for index in range(1, len(rows)):
        cells = placed[index]
        is_close = gap_between(rows[index - 1], rows[index]) < _MAX_WRAPPED_GAP * height
        is_header = len(table) == 1 and _continues_header(table[0], cells, placed[index + 1 :])
        if index + 1 < len(rows) and _begins_next_row(rows[index - 1 : index + 2], cells, placed[index + 1], height):
            placed[index + 1] = [upper + lower for upper, lower in zip(cells, placed[index + 1], strict=True)]
        elif is_close and (is_header or _continues(table[-1], cells) or _ends_a_tall_cell(table[-1], cells)):
            table[-1] = [upper + lower for upper, lower in zip(table[-1], cells, strict=True)]
        else:
            table.append(cells)
    return table


def _begins_next_row(rows: list[Row], cells: list[Cell], below: list[Cell], height: float) -> bool:
    """Where short cells are centred on a tall one, its first line stands above them."""
    above_gap, below_gap = (gap_between(*pair) for pair in pairwise(rows))
    is_one_cell = sum(map(bool, cells)) == 1 and not cells[0] and bool(below[0])
    is_wrapped = all(lower and lower[0][0].islower() for cell, lower in zip(cells, below, strict=True) if cell)
    return is_one_cell and is_wrapped and below_gap <= above_gap and below_gap < _MAX_WRAPPED_GAP * height


def _ends_a_tall_cell(above: list[Cell], row: list[Cell]) -> bool:
    """A cell that has already wrapped may go on under its short neighbours."""
    filled = [(upper, lower[0]) for upper, lower in zip(above, row, strict=True) if lower]
    return not row[0] and all(len(upper) > 1 and text[0].islower() for upper, text in filled)


def _continues_header(header: list[Cell], row: list[Cell], body: list[list[Cell]]) -> bool:
    """Words over a column of figures are its header. Those that repeat belong under headers that span columns."""
    texts = [cell[0] for cell in row if cell]
    if len(set(texts)) < len(texts) or any(is_figure(text) for cell in header + row for text in cell):
        return False
    under = (
        [other[index][0] for other in body if other[index]]
        for index, cell in enumerate(row)
        if cell and header[index] and index
    )
    return any(cells and all(map(is_figure, cells)) for cells in under)


def _place(row: Row, columns: list[Column]) -> list[Cell]:
    texts: list[list[str]] = [[] for _ in columns]
    index = 0
    for line in row:
        free = range(index, len(columns))
        # A line that spans columns goes in the one that it begins with, unless it is centred over them.
        begins = [
            one
            for one in free
            if abs(columns[one].left - line.left) < _ALIGNED * line.height and columns[one].holds(line)
        ]
        index = (
            begins[-1]
            if begins and line.width > _MIN_SPANNING_WIDTH * line.height
            else max(free, key=[column.overlap(line) for column in columns].__getitem__)
        )
        # A table's rule is sometimes read as a bar.
        texts[index].append((line.text.strip("| ") if line.text.count("|") == 1 else "") or line.text)
    return [[" ".join(cell)] if cell else [] for cell in texts]


def _continues(above: list[Cell], row: list[Cell]) -> bool:
    """Whether a row holds only the second lines of cells. Figures and capitals may begin rows of their own."""
    filled = [(upper, lower[0]) for upper, lower in zip(above, row, strict=True) if lower]
    wraps = all(upper and not is_figure(upper[-1]) and not is_figure(text) for upper, text in filled)
    in_mid_phrase = any(
        (text.lstrip("(")[:1].islower() and not upper[0][0].islower()) or upper[-1][-1] in "-,&"
        for upper, text in filled
        if upper
    )
    return wraps and in_mid_phrase and len(filled) < sum(map(bool, above))
