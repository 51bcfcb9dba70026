"""Splitting one column's rows into headings, paragraphs and tables."""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise, zip_longest

from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.hyphens import Dehyphenator
from pagefleet.text.layout.labels import BULLET, LARGE_TYPE, label_of
from pagefleet.text.layout.lines import (
    Line,
    Row,
    enclose,
    flatten,
    group_rows,
    is_list_marker,
    mean_score,
    typical_height,
    typical_leading,
)
from pagefleet.text.layout.tables import grid, has_cells, stays_in_one_column

# In line heights.
_PARAGRAPH_GAP = 0.45  # Beyond the usual leading. It is doubled in the middle of a sentence.
_MIN_INDENT, _MAX_INDENT = 0.5, 4
_MIN_UNUSED_WIDTH, _SHORT_LAST_LINE = 0.5, 2.0
_LARGE_TYPE_AFTER_FULL_LINE = 1.5  # The ratio of two rows' heights.
_MAX_ROWS_WITHOUT_CELLS = 3
_SENTENCE_END = re.compile(r"[.:;!?。！？…][\W_]{0,3}$")


def column_to_blocks(lines: list[Line], body_height: float, dehyphenator: Dehyphenator) -> Iterator[Block]:
    height = typical_height(lines)
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    all_rows = group_rows(lines)
    leading = typical_leading(all_rows)
    for is_table, rows in _tables_and_prose(all_rows, height):
        if is_table:
            yield _table(rows)
            continue
        parts = _split_paragraphs(rows, height, leading)
        for part, following in zip_longest(parts, parts[1:], fillvalue=list[Row]()):
            yield paragraph(label_of(part, following, body_height, (left, right)), part, dehyphenator)


def _tables_and_prose(rows: list[Row], height: float) -> Iterator[tuple[bool, list[Row]]]:
    tables: list[list[int]] = []
    for index in (index for index, row in enumerate(rows) if has_cells(row, height)):
        between = rows[tables[-1][-1] + 1 : index] if tables else []
        above = [rows[member] for member in tables[-1]] if tables else []
        follows_table = bool(tables) and len(between) <= _MAX_ROWS_WITHOUT_CELLS
        if follows_table and all(stays_in_one_column(row, above) for row in between):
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


def _starts_paragraph(above: list[Row], lower: Row, unused: float, height: float, leading: float) -> bool:
    """`unused` is the width that is left at the end of the last row above."""
    upper, text = above[-1], lower[0].text
    first_word, indent = text.split()[0], lower[0].left - upper[0].left
    smaller, larger = sorted(typical_height(row) for row in (upper, lower))
    continues_sentence = text[0].islower() and not is_list_marker(first_word)
    tolerance = 2 if continues_sentence and -indent < _MAX_INDENT * height else 1
    if lower[0].top - upper[0].bottom - leading > tolerance * _PARAGRAPH_GAP * max(height, smaller):
        return True
    if continues_sentence:
        return False
    if has_cells(upper, height) != has_cells(lower, height) or BULLET.match(text):
        return True
    if upper[-1].text.endswith("-"):
        return False
    if larger > (LARGE_TYPE if unused > _MIN_UNUSED_WIDTH * height else _LARGE_TYPE_AFTER_FULL_LINE) * smaller:
        return True
    is_hanging_indent = len(above) == 1 and is_list_marker(upper[0].text.split()[0])
    is_indented = indent > _MIN_INDENT * height and not is_hanging_indent
    is_centred = abs(lower[0].left + lower[-1].right - upper[0].left - upper[-1].right) < height
    # A line was broken on purpose if the next word would have fitted on it.
    next_word = lower[0].width * (len(first_word) + 1) / len(text)
    if _SENTENCE_END.search(upper[-1].text):
        return is_indented or unused > next_word + _MIN_UNUSED_WIDTH * height or is_list_marker(first_word)
    return (is_indented and not is_centred) or unused > next_word + _SHORT_LAST_LINE * height


def paragraph(label: str, rows: list[Row], dehyphenator: Dehyphenator) -> Block:
    text = dehyphenator.join(" ".join(line.text for line in row) for row in rows)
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
    lines = flatten(rows)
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
