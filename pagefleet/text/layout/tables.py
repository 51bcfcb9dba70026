"""Turning rows of separate cells into a table's grid."""

from itertools import pairwise

from pagefleet.text.layout.lines import Line, Row, is_list_marker

_MIN_CELL_GAP, _MAX_HEADER_OFFSET = 0.8, 3  # In line heights.
_MANY_CELLS = 4  # A row with this many is a table's, however narrow the gaps.


def has_cells(row: Row, height: float) -> bool:
    """A clause number or a bullet at the start of the row does not count as a cell."""
    cells = row[1:] if is_list_marker(row[0].text) else row
    gaps = [after.left - before.right for before, after in pairwise(cells)]
    return any(gap > _MIN_CELL_GAP * height for gap in gaps) or len(cells) >= _MANY_CELLS


def stays_in_one_column(row: Row, table: list[Row]) -> bool:
    """True of a cell's second line, and of a row whose other cells are empty."""
    columns = _columns(table)
    return all(sum(line.overlap(head) > 0 for head in columns) == 1 for line in row)


def _columns(rows: list[Row]) -> Row:
    """One cell from each column. No single row need have them all: a ledger entry is either a debit or a credit."""
    widest, *others = sorted(rows, key=len, reverse=True)
    columns = list(widest)
    for cell in (cell for row in others if len(row) > 1 for cell in row):
        if all(cell.overlap(head) <= 0 for head in columns):
            columns.append(cell)
    # A left-aligned header over right-aligned figures is not a column of its own.
    columns.sort(key=lambda head: head.left)
    return [
        head
        for before, head in zip([None, *columns], columns, strict=False)
        if not (before and _is_header_of(before, head, rows))
    ]


def _is_header_of(one: Line, other: Line, rows: list[Row]) -> bool:
    def rows_with(head: Line) -> list[int]:
        return [index for index, row in enumerate(rows) if any(cell.overlap(head) > 0 for cell in row)]

    first, second = sorted([rows_with(one), rows_with(other)])
    return first == [0] and 0 not in second and other.left - one.right < _MAX_HEADER_OFFSET * one.height


def grid(rows: list[Row]) -> list[list[str]]:
    columns = _columns(rows)
    table = []
    for row in rows:
        cells: list[list[str]] = [[] for _ in columns]
        column = 0
        for line in row:
            overlaps = [line.overlap(head) for head in columns]
            column = max(range(column, len(columns)), key=overlaps.__getitem__)
            cells[column].append(line.text)
        table.append([" ".join(cell) for cell in cells])
    return table
