"""Markdown, in which a page's text stays text and every flagged page is marked where it stands."""

import re

from pagefleet.markup import table_rows
from pagefleet.results import Block, PageResult

_INLINE_SYNTAX = re.compile(r"[\\`*_\[\]<>|~]|&(?=#?\w+;)")
_LINE_SYNTAX = re.compile(r"^([ \t]*)([#+=-])", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^([ \t]*\d+)([.)])(?=\s|$)", re.MULTILINE)


def page_markdown(page: PageResult) -> str:
    parts = [f"<!-- page {page.page} -->"]
    if page.flagged:
        reasons = " ".join(reason.message for reason in page.reasons)
        parts.append(f"> **Page {page.page}: {page.status.replace('_', ' ')}.** {_inline(reasons)}")
    return "\n\n".join(filter(None, parts + [_block(block) for block in page.blocks if block.text]))


def _block(block: Block) -> str:
    if block.label == "SectionHeader":
        return f"## {_inline(block.text)}"
    rows = table_rows(block.html) if block.label == "Table" else []
    cell_words = [word for row in rows for cell in row for word in cell.split()]
    # A caption or a note may share the block, and a pipe table would leave it out.
    if rows and cell_words == block.text.split():
        return _table(rows)
    text = _LINE_SYNTAX.sub(r"\1\\\2", _INLINE_SYNTAX.sub(r"\\\g<0>", block.text))
    return _LIST_NUMBER.sub(r"\1\\\2", text).replace("\n", "  \n")


def _table(rows: list[list[str]]) -> str:
    width = max(len(row) for row in rows)
    cells = [[_inline(cell) for cell in row] + [""] * (width - len(row)) for row in rows]
    cells.insert(1, ["---"] * width)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _inline(text: str) -> str:
    return _INLINE_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))
