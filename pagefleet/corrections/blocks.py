"""A block with corrected text. Its text, its HTML and its lines all change, since the exports use all three."""

import re
from html import escape

import lxml.html

from pagefleet.corrections.lines import lines_with_text
from pagefleet.corrections.markup import html_with_text
from pagefleet.errors import UsageError
from pagefleet.exports.html_tree import grid_of, outer_tables, parse, text_of
from pagefleet.schemas.results import Block, Edit
from pagefleet.text.markup import html_to_text, with_deletions


def added_block(edit: Edit) -> Block:
    text = edit.text or ""
    label = "Table" if "\t" in text else "Text"
    return Block(id=edit.block_id or "", label=label, bbox=edit.bbox, text=text, html=_plain_html(text, label, ""))


def with_text(block: Block, edit: Edit) -> tuple[Block, str]:
    """Also returns the text that was replaced."""
    text = edit.text or ""
    html = html_with_text(block.html, block.text, text) or _plain_html(text, block.label, block.html)
    return _changed(block, text, html), block.text


def with_cell(block: Block, edit: Edit) -> tuple[Block, str]:
    """Also returns the text that was replaced."""
    assert edit.row
    assert edit.column
    tree = parse(block.html)
    grid = [row for table in outer_tables(tree) for row in grid_of(table)]
    if not grid:
        raise UsageError("invalid_correction", "That block is not a table. Replace its whole text instead.")
    if edit.row > len(grid) or edit.column > len(grid[edit.row - 1]):
        size = f"{len(grid)} rows and {max(map(len, grid))} columns"
        raise UsageError("invalid_correction", f"The table has {size}, and no row {edit.row}, column {edit.column}.")
    if (cell := grid[edit.row - 1][edit.column - 1]) is None:
        raise UsageError("invalid_correction", f"Row {edit.row} ends early. Replace the table's whole text instead.")
    replaced = text_of(cell)
    del cell[:]
    cell.text = " ".join((edit.text or "").split())
    html = lxml.html.tostring(tree[0], encoding="unicode").removeprefix("<div>").removesuffix("</div>")
    return _changed(block, html_to_text(html), html), replaced


def _changed(block: Block, text: str, html: str) -> Block:
    # A new row has no printed line to go in. Without lines, the exports divide the table's box among its rows.
    has_new_row = block.label == "Table" and block.bbox and text.count("\n") > block.text.count("\n")
    lines = [] if has_new_row else lines_with_text(block.lines, text)
    return block.model_copy(update={"text": text, "html": html, "lines": lines, "confidence": None})


def _plain_html(text: str, label: str, earlier: str) -> str:
    if not text:
        return ""
    lines = escape(text, quote=False).split("\n")
    if label == "Table" and "\t" in text:
        rows = ("".join(f"<td>{cell.strip()}</td>" for cell in line.split("\t")) for line in lines if line)
        return with_deletions(f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>")
    tag = heading[1] if (heading := re.match(r"\s*<(h[1-6])\b", earlier)) else "p"
    return with_deletions(f"<{tag}>{'<br>'.join(lines)}</{tag}>")
