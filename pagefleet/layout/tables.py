"""Rows whose cells stand apart become a grid."""

from itertools import pairwise

from pagefleet.layout.lines import Row, is_list_marker

_CELL_GAP = 0.8  # In line heights.


def has_cells(row: Row, height: float) -> bool:
    """A clause's number or a bullet in the margin makes no table."""
    cells = row[1:] if is_list_marker(row[0].text) else row
    gaps = [after.left - before.right for before, after in pairwise(cells)]
    return any(gap > _CELL_GAP * height for gap in gaps) or len(gaps) > 2


def stays_in_one_column(row: Row, table: list[Row]) -> bool:
    """As a cell's second line does, or a row with empty cells."""
    columns = max(table, key=len)
    return all(sum(min(line.right, head.right) > max(line.left, head.left) for head in columns) == 1 for line in row)


def grid(rows: list[Row]) -> list[list[str]]:
    """The row with the most cells sets the columns, so that an empty cell shifts no other."""
    columns = max(rows, key=len)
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
