"""Rows whose cells stand apart become a grid."""

from itertools import pairwise

from pagefleet.text.layout.lines import Line, Row, is_list_marker

_CELL_GAP = 0.8  # In line heights.


def has_cells(row: Row, height: float) -> bool:
    """A clause's number or a bullet in the margin makes no table."""
    cells = row[1:] if is_list_marker(row[0].text) else row
    gaps = [after.left - before.right for before, after in pairwise(cells)]
    return any(gap > _CELL_GAP * height for gap in gaps) or len(gaps) > 2


def stays_in_one_column(row: Row, table: list[Row]) -> bool:
    """As a cell's second line does, or a row with empty cells."""
    columns = _columns(table)
    return all(sum(min(line.right, head.right) > max(line.left, head.left) for head in columns) == 1 for line in row)


def _columns(rows: list[Row]) -> Row:
    """A cell from each column. No row need have them all: an entry is a debit or a credit."""
    widest, *others = sorted(rows, key=len, reverse=True)
    columns = list(widest)
    for cell in (cell for row in others if len(row) > 1 for cell in row):
        if all(min(cell.right, head.right) <= max(cell.left, head.left) for head in columns):
            columns.append(cell)
    # A heading set left over figures set right is not a column of its own.
    columns.sort(key=lambda head: head.left)
    return [
        head
        for before, head in zip([None, *columns], columns, strict=False)
        if not (before and _is_heading_of(before, head, rows))
    ]


def _is_heading_of(one: Line, other: Line, rows: list[Row]) -> bool:
    def rows_with(head: Line) -> list[int]:
        return [
            index
            for index, row in enumerate(rows)
            if any(min(cell.right, head.right) > max(cell.left, head.left) for cell in row)
        ]

    first, second = sorted([rows_with(one), rows_with(other)])
    return first == [0] and 0 not in second and other.left - one.right < 3 * one.height


def grid(rows: list[Row]) -> list[list[str]]:
    columns = _columns(rows)
    table = []
    for row in rows:
        cells: list[list[str]] = [[] for _ in columns]
        column = 0
        for line in row:
            overlaps = [min(line.right, head.right) - max(line.left, head.left) for head in columns]
            column = max(range(column, len(columns)), key=overlaps.__getitem__)
            cells[column].append(line.text)
        table.append([" ".join(cell) for cell in cells])
    return table
