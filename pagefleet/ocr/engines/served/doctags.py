"""Splitting DocTags, granite's reply format, into single elements.

docling-core's parser empties an unclosed element, skips what it does not know, and takes a printed "<" for a tag.
So it is given one complete element at a time, with the text escaped, and nothing is dropped unnoticed.
"""

import re
from dataclasses import dataclass
from html import escape

_NOTES = {"caption", "footnote"}
_TEXTS = {
    *("text", "paragraph", "references", "title", "page_header", "page_footer", "list_item", "formula", *_NOTES),
    *("checkbox_selected", "checkbox_unselected", *(f"section_header_level_{level}" for level in range(1, 7))),
}
PICTURES = {"picture", "chart"}
TABLES = {"otsl", "document_index"}
_WITH_NOTES = {*PICTURES, *TABLES, "code"}
_GROUPS = {"doctag", "ordered_list", "unordered_list", "form", "group"}
_NAMES = {*_TEXTS, *_WITH_NOTES, *_GROUPS, "key_value_region"}

_ELEMENT_TAG = re.compile(rf"<(/?)({'|'.join(sorted(_NAMES))})>")
_BOX = re.compile(r"\s*" + r"<loc_(\d{1,4})>" * 4)
_CELLS = "[felux]cel|ched|rhed|srow"
_CELL_TAG = re.compile(f"<(?:{_CELLS})>")
# Inside an element: a box's edge, a table's cell, a form's field, a molecule, or a listing's language.
INNER_TAG = re.compile(rf"(<(?:/?(?:loc|key|value|link)_\d+|{_CELLS}|nl|page_break|/?smiles|_[\w#+-]+_)>)")
_END_TOKEN = "<|end_of_text|>"  # llama-server writes it out.


@dataclass
class Element:
    name: str | None
    """None for text that lies in no element."""
    start: int
    end: int
    content: str = ""
    """Without the content of the elements inside it."""
    closed: bool = False
    parent: "Element | None" = None

    @property
    def thousandths(self) -> list[float]:
        """Its bounding box, if it has one. DocTags coordinates run from 0 to 500."""
        box = _BOX.match(self.content)
        return [2 * int(edge) for edge in box.groups()] if box else []

    @property
    def escaped(self) -> str:
        """Its content, with the text escaped as HTML and the tags left as they are."""
        parts = INNER_TAG.split(self.content)
        return "".join(part if number % 2 else escape(part, quote=False) for number, part in enumerate(parts))

    def may_hold(self, name: str) -> bool:
        return self.name in _GROUPS or (self.name in _WITH_NOTES and name in _NOTES)


def is_rectangular(table: Element) -> bool:
    """Whether all rows have the same number of cells, and each part of a merged cell has a cell to extend."""
    rows = [cells for row in table.content.split("<nl>") if (cells := _CELL_TAG.findall(row))]
    if len(set(map(len, rows))) > 1:
        return False
    for top, row in enumerate(rows):
        for left, cell in enumerate(row):
            before, above = row[left - 1] if left else None, rows[top - 1][left] if top else None
            fits = {
                "<lcel>": before not in (None, "<ucel>", "<xcel>"),
                "<ucel>": above not in (None, "<lcel>", "<xcel>"),
                "<xcel>": before in ("<ucel>", "<xcel>") and above in ("<lcel>", "<xcel>"),
            }
            if not fits.get(cell, True):
                return False
    return True


def split_elements(reply: str) -> tuple[list[Element], bool]:
    """The elements in the reply's order, without the groups around them, and whether the tags were balanced."""
    reply = re.sub(r"<(/?[a-z_0-9]*)\Z", "", reply.rstrip().removesuffix(_END_TOKEN))  # It may be cut inside a tag.
    elements: list[Element] = []
    still_open: list[Element] = []
    position, is_balanced = 0, True
    for tag in [*_ELEMENT_TAG.finditer(reply), None]:
        end = tag.start() if tag else len(reply)
        if still_open and still_open[-1].name not in _GROUPS:
            still_open[-1].content += reply[position:end]
            still_open[-1].end = end
        elif INNER_TAG.sub("", reply[position:end]).strip():
            elements.append(Element(None, position, end, reply[position:end]))
        if tag is None:
            break
        position, closes, name = tag.end(), tag[1], tag[2]
        if not closes:
            while still_open and not still_open[-1].may_hold(name):
                still_open.pop()
            still_open.append(Element(name, tag.start(), position, parent=still_open[-1] if still_open else None))
            elements.append(still_open[-1])
        elif name in [element.name for element in still_open]:
            while (element := still_open.pop()).name != name:
                pass
            element.closed, element.end = True, position
        else:
            is_balanced = False
    is_balanced &= all(element.closed for element in elements)
    return [element for element in elements if element.name not in _GROUPS], is_balanced
