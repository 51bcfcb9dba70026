"""granite-docling, which replies in DocTags. The docling-core package parses each element of a reply."""

import math
import re
from contextlib import AbstractAsyncContextManager
from functools import cache
from html import unescape
from typing import Any

from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, ServerTimeouts
from pagefleet.ocr.engines.served.adapter import ModelAdapter, ParsedPage, Prompt, Sampling
from pagefleet.ocr.engines.served.divs import in_pixels
from pagefleet.ocr.engines.served.doctags import INNER_TAG, PICTURES, TABLES, Element, is_rectangular, split_elements
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.engines.upstream import import_from
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text

# The model's own processor scales every image to this long side, cuts it into tiles, and adds a tile of the whole.
_LONGEST_SIDE, _TILE_SIDE, _TILE_TOKENS = 2048, 512, 67

# For each of docling's labels: ours, and the HTML around the text.
_KINDS = {
    "title": ("SectionHeader", "<h1>{}</h1>"),
    "section_header": ("SectionHeader", "<h{level}>{}</h{level}>"),
    "page_header": ("PageHeader", "<p>{}</p>"),
    "page_footer": ("PageFooter", "<p>{}</p>"),
    "caption": ("Caption", "<p>{}</p>"),
    "footnote": ("Footnote", "<p>{}</p>"),
    "list_item": ("ListGroup", "<ul><li>{}</li></ul>"),
    "formula": ("Equation", '<math display="block">{}</math>'),
    "code": ("Code", "<pre>{}</pre>"),
    "checkbox_selected": ("Form", '<p><input type="checkbox" checked/>{}</p>'),
    "checkbox_unselected": ("Form", '<p><input type="checkbox"/>{}</p>'),
}
_PLAIN = ("Text", "<p>{}</p>")
_ITEM_NUMBER = re.compile(r"[(\[]?(\d+|[A-Za-z]|[ivxlc]+|[IVXLC]+)[.)\]°]|\d+\s")
_WARNINGS = {
    "list_numbers_not_read": "The model left out a list's numbers. The Markdown counts from 1, so check the scan.",
    "uneven_table": "A table's rows do not line up, so a cell may be in the wrong column. Check it against the page.",
}


def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AbstractAsyncContextManager[Engine]:
    return open_served(adapter(), model, pool, timeouts)


def adapter() -> ModelAdapter:
    """Raises UsageError when the installed docling-core lacks a part that we use."""
    _docling()
    return ModelAdapter(
        dpi=192,
        fit=fit,
        image_tokens=_image_tokens,
        page_prompt=Prompt("Convert this page to docling.", keeps_special_tokens=True),
        parse_page=_parse_page,
        samplings=(Sampling(0.0), Sampling(0.2, 0.95), Sampling(0.4, 0.95)),
        smaller_image_saves_tokens=False,
    )


@cache
def _docling() -> tuple[Any, Any]:
    """Imported here, since it loads pandas, and pool processes import this module for `fit`."""
    module = "docling_core.types.doc.document"
    return import_from(module, "DoclingDocument"), import_from(module, "DocTagsDocument")


def fit(image: Image.Image) -> Image.Image:
    fitted = image.copy()
    fitted.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS, reducing_gap=None)
    return fitted


def _image_tokens(width: int, height: int) -> int:
    along = _LONGEST_SIDE // _TILE_SIDE
    across = math.ceil(along * min(width, height) / max(width, height))
    return (along * across + 1) * _TILE_TOKENS + 30


def _parse_page(reply: str, width: int, height: int) -> ParsedPage:
    elements, is_balanced = split_elements(reply)
    page = ParsedPage(malformed=not is_balanced)
    flagged: dict[str, list[Box]] = {}
    for element in _captions_first(elements):
        parsed = _picture(element) if element.name in PICTURES else _parsed(element)
        block = parsed or _block("Text", _paragraphs(INNER_TAG.sub(" ", element.escaped)))
        block.bbox = in_pixels(element.thousandths, width, height)
        if block.text or block.bbox or block.description:
            page.blocks.append((block, slice(element.start, element.end)))
            page.recognised |= block.bbox is not None
            page.malformed |= not (parsed and block.bbox)
        if parsed and block.bbox and element.name in TABLES and not is_rectangular(element):
            flagged.setdefault("uneven_table", []).append(block.bbox)
        if parsed and block.bbox and (count := _missing_item_number(element, block, elements)):
            block.html = block.html.replace("<ul>", f'<ol start="{count}">').replace("</ul>", "</ol>")
            flagged.setdefault("list_numbers_not_read", []).append(block.bbox)
    page.warnings = [Reason(code=code, message=_WARNINGS[code], places=boxes) for code, boxes in flagged.items()]
    return page


def _missing_item_number(item: Element, block: Block, elements: list[Element]) -> int:
    """Its position, if the model says that its list is numbered but leaves the number out. Otherwise 0."""
    is_numbered = item.name == "list_item" and item.parent is not None and item.parent.name == "ordered_list"
    if not is_numbered or _ITEM_NUMBER.match(block.text):
        return 0
    return sum(other.parent is item.parent and other.start <= item.start for other in elements)


def _captions_first(elements: list[Element]) -> list[Element]:
    """A caption is written last inside its table or picture, even if it is printed above."""

    def order(element: Element) -> tuple[int, bool]:
        parent, box = element.parent, element.thousandths
        if element.name == "caption" and parent and box and parent.thousandths and box[1] < parent.thousandths[1]:
            return parent.start, False
        return element.start, True

    return sorted(elements, key=order)


def _picture(element: Element) -> Block:
    """The model may name its kind, or estimate a chart's data. Neither is the page's text."""
    words = re.sub(r"</?[a-z_]+>", " ", INNER_TAG.sub(" ", element.content)).split()
    label = "Figure" if element.name == "chart" else "Picture"
    return Block(label=label, bbox=None, text="", html="", description=" ".join(words) or None)


def _parsed(element: Element) -> Block | None:
    """None if docling-core fails on the element, or would change its text."""
    has_cells = element.name in (*TABLES, "key_value_region")
    # In plain text, it would join the words on either side of a second box or a cell's tag.
    if element.name is None or (not has_cells and re.search(r"[^>\s]\s*<(loc_\d+|nl|[felux]cel)>", element.content)):
        return None
    document, tags = _docling()
    try:
        parsed = document.load_from_doctags(tags.from_doctags_and_image_pairs([_docling_input(element)], None))
    except (ValueError, LookupError):
        return None
    if parsed.tables:
        block = _block("Table" if element.name == "otsl" else "TableOfContents", _table_html(parsed.tables[0].data))
    elif parsed.key_value_items:
        block = _block("Form", _paragraphs(*(cell.text for cell in parsed.key_value_items[0].graph.cells)))
    elif parsed.texts:
        label, markup = _KINDS.get((item := parsed.texts[0]).label.value, _PLAIN)
        block = _block(label, markup.format(item.text, level=min(6, getattr(item, "level", 1) + 1)))
    else:
        return None
    written, kept = INNER_TAG.sub("", element.content), unescape(re.sub("<[^<>]*>", "", block.html))
    return block if "".join(written.split()) == "".join(kept.split()) else None


def _docling_input(element: Element) -> str:
    name, content = element.name, element.escaped
    if name in TABLES and re.search("<(fcel|ched|rhed|srow)>", content):
        # It would take the tag after an empty cell for that cell's text.
        name, content = "otsl", re.sub(r"<(fcel|ched|rhed|srow)>\s*(?=<|\Z)", "<ecel>", content)
    elif name in ("paragraph", "references"):
        name = "text"
    whole = f"<{name}>{content}</{name}>"
    return f"<unordered_list>{whole}</unordered_list>" if name == "list_item" else whole


def _table_html(table: Any) -> str:
    def cell_html(cell: Any) -> str:
        spans = {"colspan": cell.col_span, "rowspan": cell.row_span}
        return "<td" + "".join(f' {name}="{span}"' for name, span in spans.items() if span > 1) + f">{cell.text}</td>"

    rows = (
        [cell for left, cell in enumerate(row) if (cell.start_row_offset_idx, cell.start_col_offset_idx) == (top, left)]
        for top, row in enumerate(table.grid)
    )
    return "<table>" + "".join(f"<tr>{''.join(map(cell_html, row))}</tr>" for row in rows) + "</table>"


def _paragraphs(*texts: str) -> str:
    return "".join(f"<p>{text.strip()}</p>" for text in texts)


def _block(label: str, html: str) -> Block:
    return Block(label=label, bbox=None, text=html_to_text(html), html=html)
