"""A block as sanitised HTML, in which each table cell names its unit."""

import re
from html import escape

import lxml.html
import nh3

from pagefleet.exports.html_tree import grid_of, outer_tables, parse
from pagefleet.exports.review.units import Unit, block_unit, cell_units
from pagefleet.exports.xml_writing import xml_safe, xml_text
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text, with_maths_escaped

_TAGS = {"b", "br", "code", "del", "div", "em", "hr", "i", "p", "pre", "small", "strong", "sub", "sup", "u"}
_TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "li", "ol", "ul"}
_TAGS |= {"caption", "table", "tbody", "td", "tfoot", "th", "thead", "tr"}
_UNIT = "data-unit"
_CELL = {"colspan", "rowspan", _UNIT}
_ATTRIBUTES = {"*": set[str](), "td": _CELL, "th": _CELL, "ol": {"start"}}


def block_element(number: int, block: Block, first_unit: int) -> tuple[str, list[Unit]]:
    """Its units are the block itself and then its cells. They are numbered from `first_unit`."""
    whole = block_unit(number, block)
    html, cells = _with_cells_numbered(number, block, first_unit + 1) if block.text else ("", [])
    html = re.sub(r"<(/?)math\b[^<>]*>", r"<\1code>", html)
    html = re.sub(r"<input\b[^<>]*>", lambda field: escape(html_to_text(field[0])) + " ", html)
    content = nh3.clean(xml_safe(html), tags=_TAGS, attributes=_ATTRIBUTES, link_rel=None)
    # The reviewer must see all that the other files hold, and must not be offered a cell that is not shown.
    is_complete = [*filter(str.isalnum, html_to_text(content))] == [*filter(str.isalnum, block.text)]
    if not block.text:
        content = f'<p class="none">{xml_text(": ".join(filter(None, (block.label, block.description))))}</p>'
    elif not is_complete or len(re.findall(f'<t[dh] [^<>]*{_UNIT}="', content)) != len(cells):
        content, cells = f"<p>{xml_text(block.text)}</p>".replace("\n", "<br>"), []
    whole.has_cells = bool(cells)
    element = f'<article {_UNIT}="{first_unit}" data-label="{xml_text(block.label)}" dir="auto">{content}</article>'
    return element, [whole, *cells]


def _with_cells_numbered(number: int, block: Block, first_unit: int) -> tuple[str, list[Unit]]:
    if not re.search("<t[dh]", block.html, re.IGNORECASE):
        return with_maths_escaped(block.html), []
    tree = parse(block.html)
    for element in tree.iter("td", "th"):
        element.attrib.pop(_UNIT, None)
    # A correction counts rows on through all of a block's tables.
    cells = cell_units(number, block, [row for table in outer_tables(tree) for row in grid_of(table)])
    for index, cell in enumerate(cells, first_unit):
        cell.set(_UNIT, str(index))
    return "".join(lxml.html.tostring(child, encoding="unicode") for child in tree), [*cells.values()]
