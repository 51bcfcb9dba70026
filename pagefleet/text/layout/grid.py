"""Turning a table's rows into a grid of cells."""

import re
from dataclasses import dataclass
from itertools import pairwise

from pagefleet.text.layout.lines import Line, Row, flatten, typical_height
from pagefleet.text.layout.words import cut_before, word_spans

# In line heights.
_BOX_MARGIN, _ALIGNED, _MAX_HEADER_OFFSET = 0.25, 0.6, 3
_MAX_WRAPPED_GAP, _WIDE_SPACE, _MIN_SPANNING_WIDTH = 0.35, 0.5, 4
_MIN_REGULAR_CELLS = 2
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")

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
        own = sum(any(column.holds(cell) and sum(other.holds(cell) for other in merged) == 1 for cell in row) for row in several)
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
    return [cell for line in row for cell in _cells(line, columns, is_alone=len(row) == 1)]


def _cells(line: Line, columns: list[Column], is_alone: bool) -> list[Line]:
    if sum(column.holds(line) for column in columns) < 2 or len(spans := word_spans(line)) < 2:
        return [line]
    homes = [max(columns, key=lambda column: min(column.right, b) - max(column.left, a)) for a, b in spans]
    cells = cut_before(line, [index for index, (one, other) in enumerate(pairwise(homes), 1) if one is not other])
    holders = [[column for column in columns if column.holds(cell)] for cell in cells]
    if not all(len(own) == 1 and own[0].is_aligned_with(cell) for cell, own in zip(cells, holders, strict=True)):
        return [line]
    # A sentence's spaces may fall between two columns by chance, but hardly between several.
    has_wide_spaces = all(b.left - a.right > _WIDE_SPACE * line.height for a, b in pairwise(cells))
    is_expected = all(own[0].is_regular for own in holders) and (not is_alone or len(cells) == len(columns) > 2)
    return cells if has_wide_spaces or is_expected else [line]


def grid(rows: list[Row]) -> list[list[Cell]]:
    columns, height = columns_of(rows), typical_height(flatten(rows))
    table: list[list[Cell]] = []
    for above, row in zip([None, *rows], rows, strict=False):
        cells = _place(row, columns)
        is_close = above and min(line.top for line in row) - max(line.bottom for line in above) < _MAX_WRAPPED_GAP * height
        if is_close and _continues(table[-1], cells):
            table[-1] = [upper + lower for upper, lower in zip(table[-1], cells, strict=True)]
        else:
            table.append(cells)
    return table


def _place(row: Row, columns: list[Column]) -> list[Cell]:
    texts: list[list[str]] = [[] for _ in columns]
    index = 0
    for line in row:
        free = range(index, len(columns))
        # A line that spans columns goes in the one that it begins with, unless it is centred over them.
        begins = [one for one in free if abs(columns[one].left - line.left) < _ALIGNED * line.height and columns[one].holds(line)]
        index = begins[-1] if begins and line.width > _MIN_SPANNING_WIDTH * line.height else max(free, key=[column.overlap(line) for column in columns].__getitem__)
        texts[index].append(line.text)
    return [[" ".join(cell)] if cell else [] for cell in texts]


def _continues(above: list[Cell], row: list[Cell]) -> bool:
    """Whether a row holds only the second lines of cells. Figures and capitals may begin rows of their own."""
    filled = [(upper, lower[0]) for upper, lower in zip(above, row, strict=True) if lower]
    wraps = all(upper and not _FIGURE.fullmatch(upper[-1]) and not _FIGURE.fullmatch(text) for upper, text in filled)
    in_mid_phrase = any(
        (text.lstrip("(")[:1].islower() and not upper[0][0].islower()) or upper[-1][-1] in "-,&" for upper, text in filled if upper
    )
    return wraps and in_mid_phrase and len(filled) < sum(map(bool, above))
