"""surya 2.5's tables. Rows and cells have no end tags, and a merged cell is a `parent` followed by `ghost` cells."""

import re
from itertools import takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bs4 import Tag

_DEPTHS = {"table": 0, "thead": 1, "tbody": 1, "tfoot": 1, "tr": 2, "td": 3, "th": 3}
_TABLE_TAG = re.compile(rf"<(/?)({'|'.join(_DEPTHS)})(?=[\s>])[^<>]*>", re.IGNORECASE)

Cells = dict[tuple[int, int], "Tag"]
"""By row and column."""


def with_standard_tables(html: str) -> str:
    html = _with_end_tags(html)
    return _with_spans(html) if "data-kind" in html else html


def _with_end_tags(html: str) -> str:
    """Python's HTML parser would otherwise put each cell inside the one before it."""
    open_tags: list[str] = []

    def end_what_it_implies(tag: re.Match[str]) -> str:
        is_end, name = bool(tag[1]), tag[2].lower()
        # An end tag ends what is inside it. A start tag also ends its elder sibling, but a table may be in a cell.
        least_depth = _DEPTHS[name] + 1 if is_end else _DEPTHS[name] or len(_DEPTHS)
        ended = ""
        while open_tags and _DEPTHS[open_tags[-1]] >= least_depth:
            ended += f"</{open_tags.pop()}>"
        if not is_end:
            open_tags.append(name)
        elif open_tags[-1:] == [name]:
            open_tags.pop()
        return ended + tag[0]

    return _TABLE_TAG.sub(end_what_it_implies, html)


def _with_spans(html: str) -> str:
    """A ghost that no parent claims stays as an ordinary cell, so that no text is lost and no column moves."""
    from bs4 import BeautifulSoup  # It comes with surya. Pool processes import this module, and never need it.

    tree = BeautifulSoup(html, "html.parser")
    for table in tree.find_all("table"):
        rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
        cells = {
            (top, left): cell
            for top, row in enumerate(rows)
            for left, cell in enumerate(row.find_all(["td", "th"], recursive=False))
        }
        for (top, left), cell in list(cells.items()):
            if cell.get("data-kind") == "parent":
                _merge(cells, top, left)
    for cell in tree.find_all(["td", "th"]):
        for name in ("data-kind", "data-cs", "data-rs"):
            del cell[name]
    return str(tree)


def _merge(cells: Cells, top: int, left: int) -> None:
    parent = cells[top, left]

    def is_ghost(row: int, column: int) -> bool:
        cell = cells.get((row, column))
        is_marked = cell is not None and cell.get("data-kind") == "ghost"
        return is_marked and cells[row, column].get_text().strip() in ("", parent.get_text().strip())

    # A ghost beside a parent may belong to a cell above it, so only the declared spans are searched.
    most_rows, most_columns = _declared_spans(parent, len(cells))
    columns = [left, *takewhile(lambda column: is_ghost(top, column), range(left + 1, left + most_columns))]
    rows = [top, *takewhile(lambda row: all(is_ghost(row, one) for one in columns), range(top + 1, top + most_rows))]
    for position in [(row, column) for row in rows for column in columns][1:]:
        cells.pop(position).extract()
    for name, span in (("colspan", len(columns)), ("rowspan", len(rows))):
        if span > 1:
            parent[name] = str(span)


def _declared_spans(parent: "Tag", unlimited: int) -> tuple[int, int]:
    rows, columns = (re.fullmatch("[0-9]{1,4}", str(parent.get(name))) for name in ("data-rs", "data-cs"))
    if not (rows or columns):
        return unlimited, unlimited
    return int(rows[0]) if rows else 1, int(columns[0]) if columns else 1
