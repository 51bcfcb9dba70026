"""A block's HTML as a tree, and its tables as grids."""

import re

import lxml.html
from lxml.html import HtmlElement

from pagefleet.exports.xml_writing import xml_safe
from pagefleet.text.markup import html_to_text, with_maths_escaped

_MAX_COLUMNS = 1000
Grid = list[list[HtmlElement | None]]


def parse(html: str) -> HtmlElement:
    return lxml.html.document_fromstring(f"<body><div>{xml_safe(with_maths_escaped(html))}</div></body>")[-1]


def text_of(element: HtmlElement | None) -> str:
    if element is None:
        return ""
    return " ".join(html_to_text(lxml.html.tostring(element, encoding="unicode", with_tail=False)).split())


def outer_tables(tree: HtmlElement) -> list[HtmlElement]:
    return [table for table in tree.iter("table") if next(table.iterancestors("table"), None) is None]


def grid_of(table: HtmlElement) -> Grid:
    """A cell appears at every position that it spans, and every row has the same length."""
    holders = table.iter("table", "thead", "tbody", "tr")  # A model may omit a row's <tr> tag.
    rows = [
        one for one in holders if one is table or (one.tag != "table" and next(one.iterancestors("table")) is table)
    ]
    rows = [row for row in rows if row.tag == "tr" or next(row.iterchildren("td", "th"), None) is not None]
    positions: list[dict[int, HtmlElement]] = [{} for _ in rows]
    for top, row in enumerate(rows):
        left = 0
        for cell in row.iterchildren("td", "th"):
            while left in positions[top]:
                left += 1
            width = max(1, min(_span(cell, "colspan"), _MAX_COLUMNS - left))
            for below in positions[top : top + (_span(cell, "rowspan") or len(rows))]:
                below |= {column: cell for column in range(left, left + width) if column not in below}
    width = max((max(row, default=-1) + 1 for row in positions), default=0)
    return [[row.get(column) for column in range(width)] for row in positions if row]


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "").strip()
    return int(value) if re.fullmatch("[0-9]{1,4}", value) else 1
