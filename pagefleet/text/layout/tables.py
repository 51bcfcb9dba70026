"""Finding the tables among a column's rows."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from pagefleet.text.layout.grid import Column, columns_of, cut_into_cells, is_figure, with_currency_signs_joined
from pagefleet.text.layout.lines import Row, gap_between, is_list_marker

# In line heights.
_MIN_CELL_GAP, _MAX_HEADER_GAP, _MAX_WRAPPED_GAP, _EXTRA_GAP = 0.8, 1.5, 0.35, 1
_MANY_CELLS = 4  # A row with this many is a table's, however narrow the gaps.
_MAX_ROWS_WITHOUT_CELLS, _MAX_HEADER_ROWS, _MAX_LINES_IN_A_CELL = 3, 3, 15
_ROWS_THAT_SHOW_COLUMNS = 12  # Comparing each row with all those before it would take quadratic time.

CAPTION = re.compile(r"(Fig(\.|ure|ura)|Tab(\.|le|la|ella|leau|elle)|Abb(\.|ildung)) ?\d[\d.-]*[.:] ")


def has_cells(row: Row, height: float) -> bool:
    """A clause number or a bullet at the start of the row does not count as a cell."""
    cells = row[1:] if is_list_marker(row[0].text) else row
    gaps = [after.left - before.right for before, after in pairwise(cells)]
    return any(gap > _MIN_CELL_GAP * height for gap in gaps) or len(cells) >= _MANY_CELLS


def tables_and_prose(rows: list[Row], height: float) -> Iterator[tuple[bool, list[Row]]]:
    """Each run of rows, and whether it is a table. A table's lines are cut into its cells."""
    rows, tables = [with_currency_signs_joined(row) for row in rows], list[list[int]]()
    for index in (index for index, row in enumerate(rows) if has_cells(row, height)):
        if tables and _continues(rows, tables[-1], index, height):
            tables[-1].append(index)
        else:
            tables.append([index])
    tables, done = [table for table in tables if len(table) > 1 or _is_bare_header(rows[table[0]])], 0
    for table, limit in zip(tables, [*(table[0] for table in tables[1:]), len(rows)], strict=False):
        start, end = table[0], table[-1] + 1
        columns = columns_of(rows[start:end])
        while start > max(done, table[0] - _MAX_HEADER_ROWS) and _is_header(
            rows[start - 1], rows[start], columns, height
        ):
            start -= 1
        while end < limit and _is_last_row(rows[end], rows[end - 1], columns, height):
            end += 1
        if start > done:
            yield False, rows[done:start]
        yield True, [cut_into_cells(row, columns) for row in rows[start:end]]
        done = end
    if done < len(rows):
        yield False, rows[done:]


def _continues(rows: list[Row], table: list[int], index: int, height: float) -> bool:
    """Whether the row at `index` belongs to the table, whose rows with cells are listed."""
    between, row = rows[table[-1] + 1 : index], rows[index]
    if len(between) > _MAX_LINES_IN_A_CELL or any(CAPTION.match(other[0].text) for other in between):
        return False
    recent = table[-_ROWS_THAT_SHOW_COLUMNS:]
    columns = columns_of([rows[member] for member in recent])
    above = rows[table[-1] : index]
    if (
        sum(not _is_wrapped(lower, upper, columns, height) for upper, lower in pairwise(above))
        > _MAX_ROWS_WITHOUT_CELLS
    ):
        return False
    usual_gap = max(0, median([gap_between(rows[member - 1], rows[member]) for member in recent[1:]] or [0]))
    is_set_apart = (
        max(gap_between(*pair) for pair in pairwise(rows[table[-1] : index + 1])) > usual_gap + _EXTRA_GAP * height
    )
    fits = _fits(cut_into_cells(row, columns), columns)
    is_new_header = bool(between) and not any(is_figure(line.text) for line in row)
    if is_set_apart and (is_new_header or not fits) and len(table) > 1:
        return False
    is_subheading = len(between) == 1 and fits and not is_set_apart
    return is_subheading or all(_stays_in_columns(cut_into_cells(other, columns), columns) for other in between)


def _stays_in_columns(row: Row, columns: list[Column]) -> bool:
    """True of a cell's second line, and of a row whose other cells are empty."""
    return all(sum(column.holds(line) for column in columns) == 1 for line in row)


def _fits(row: Row, columns: list[Column]) -> bool:
    homes = {index for index, column in enumerate(columns) for line in row if column.holds(line)}
    return _stays_in_columns(row, columns) and len(homes) == len(row)


def _is_bare_header(row: Row) -> bool:
    """An empty table has only its header, and so may one that begins at the foot of a page."""
    return len(row) >= _MANY_CELLS and all(line.text[0].isupper() and len(line.text) > 1 for line in row)


def _is_header(row: Row, below: Row, columns: list[Column], height: float) -> bool:
    """A header's words are wider than the figures below them, so its cells are often close together or joined."""
    cells = cut_into_cells(row, columns)
    is_sentence = CAPTION.match(row[0].text) or is_list_marker(row[0].text) or row[-1].text[-1] == ":"
    return (
        len(cells) > 1
        and _fits(cells, columns)
        and not is_sentence
        and gap_between(row, below) < _MAX_HEADER_GAP * height
    )


def _is_last_row(row: Row, above: Row, columns: list[Column], height: float) -> bool:
    """True of a row whose cells are close together, and of the second line of a cell."""
    cells = cut_into_cells(row, columns)
    if not _fits(cells, columns) or is_list_marker(row[0].text):
        return False
    if len(cells) > 1:
        return gap_between(above, row) < _MAX_HEADER_GAP * height
    return _is_wrapped(row, above, columns, height)


def _is_wrapped(row: Row, above: Row, columns: list[Column], height: float) -> bool:
    is_continued = row[0].text[0].islower() or not columns[0].holds(row[0])
    is_aligned = any(min(abs(line.left - row[0].left), abs(line.centre - row[0].centre)) < height for line in above)
    return is_continued and is_aligned and gap_between(above, row) < _MAX_WRAPPED_GAP * height
