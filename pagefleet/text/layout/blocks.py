"""The rows of one column become headings, paragraphs and tables."""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise, zip_longest

from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.hyphens import Spelling
from pagefleet.text.layout.labels import BULLET, LARGER, label_of
from pagefleet.text.layout.lines import (
    Line,
    Row,
    enclose,
    group_rows,
    is_list_marker,
    mean_score,
    usual_height,
    usual_leading,
)
from pagefleet.text.layout.tables import grid, has_cells, stays_in_one_column

# In line heights.
_PARAGRAPH_GAP = 0.45
_INDENT = 0.5
_SHORT_LAST_LINE = 2.0
_MOST_ROWS_WITHOUT_CELLS = 3
_SENTENCE_END = re.compile(r"[.:;!?。！？…][\W_]{0,3}$")


def column_to_blocks(lines: list[Line], body_height: float, spelling: Spelling) -> Iterator[Block]:
    height = usual_height(lines)
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    all_rows = group_rows(lines)
    leading = usual_leading(all_rows)
    for is_table, rows in _tables_and_prose(all_rows, height):
        if is_table:
            yield _table(rows)
            continue
        parts = _split_paragraphs(rows, height, leading)
        for part, following in zip_longest(parts, parts[1:], fillvalue=list[Row]()):
            yield paragraph(label_of(part, following, body_height, (left, right)), part, spelling)


def _tables_and_prose(rows: list[Row], height: float) -> Iterator[tuple[bool, list[Row]]]:
    tables: list[list[int]] = []
    for index in (index for index, row in enumerate(rows) if has_cells(row, height)):
        between = rows[tables[-1][-1] + 1 : index] if tables else []
        above = [rows[member] for member in tables[-1]] if tables else []
        if (
            tables
            and len(between) <= _MOST_ROWS_WITHOUT_CELLS
            and all(stays_in_one_column(row, above) for row in between)
        ):
            tables[-1].append(index)
        else:
            tables.append([index])
    done = 0
    for first, *_, last in (table for table in tables if len(table) > 1):
        if first > done:
            yield False, rows[done:first]
        yield True, rows[first : last + 1]
        done = last + 1
    if done < len(rows):
        yield False, rows[done:]


def _split_paragraphs(rows: list[Row], height: float, leading: float) -> list[list[Row]]:
    paragraphs = [[rows[0]]]
    for index, (upper, lower) in enumerate(pairwise(rows)):
        right = max(row[-1].right for row in rows[max(0, index - 2) : index + 4])
        if _starts_paragraph(paragraphs[-1], lower, right - upper[-1].right, height, leading):
            paragraphs.append([])
        paragraphs[-1].append(lower)
    return paragraphs


def _starts_paragraph(above: list[Row], lower: Row, room: float, height: float, leading: float) -> bool:
    """`room` is what the last row above left unused."""
    upper, text = above[-1], lower[0].text
    heights = sorted(usual_height(row) for row in (upper, lower))
    runs_on = text[0].islower() and not is_list_marker(text.split()[0])
    slack = 2 if runs_on and upper[0].left - lower[0].left < 4 * height else 1
    if lower[0].top - upper[0].bottom - leading > slack * _PARAGRAPH_GAP * max(height, heights[0]):
        return True
    if has_cells(upper, height) != has_cells(lower, height) or BULLET.match(text):
        return not runs_on
    ended = bool(_SENTENCE_END.search(upper[-1].text))
    # A line is broken early when the next word would have fitted.
    next_word = lower[0].width * (len(text.split()[0]) + 1) / len(text)
    if runs_on or upper[-1].text.endswith("-"):
        return False
    if heights[1] > (LARGER if room > 0.5 * height else 1.5) * heights[0]:
        return True
    hangs = len(above) == 1 and is_list_marker(upper[0].text.split()[0])
    indented = lower[0].left - upper[0].left > _INDENT * height and not hangs
    centred = abs(lower[0].left + lower[-1].right - upper[0].left - upper[-1].right) < height
    if ended:
        return indented or room > next_word + height / 2 or is_list_marker(text.split()[0])
    return (indented and not centred) or room > next_word + _SHORT_LAST_LINE * height


def paragraph(label: str, rows: list[Row], spelling: Spelling) -> Block:
    text = spelling.join(" ".join(line.text for line in row) for row in rows)
    if label == "ListGroup":
        return _block(label, rows, text, f"<ul><li>{escape(BULLET.sub('', text, count=1), quote=False)}</li></ul>")
    tag = "h2" if label == "SectionHeader" else "p"
    return _block(label, rows, text, f"<{tag}>{escape(text, quote=False)}</{tag}>")


def _table(rows: list[Row]) -> Block:
    cells = grid(rows)
    text = "\n".join("\t".join(row).rstrip() for row in cells)
    html = "".join("<tr>" + "".join(f"<td>{escape(cell, quote=False)}</td>" for cell in row) + "</tr>" for row in cells)
    return _block("Table", rows, text, f"<table>{html}</table>")


def _block(label: str, rows: list[Row], text: str, html: str) -> Block:
    lines = [line for row in rows for line in row]
    return Block(
        label=label,
        bbox=enclose([line.bbox for line in lines]),
        text=text,
        html=html,
        confidence=mean_score(lines),
        lines=[
            TextLine(text=line.text, bbox=line.bbox, words=list(line.words), confidence=round(line.score, 3))
            for line in lines
        ],
    )
