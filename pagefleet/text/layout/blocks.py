"""Splitting one column's rows into headings, paragraphs and tables."""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise, zip_longest
from typing import NamedTuple

from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.grid import grid
from pagefleet.text.layout.headings import heading_levels
from pagefleet.text.layout.hyphens import Dehyphenator, ends_in_broken_word
from pagefleet.text.layout.labels import BULLET, LARGE_TYPE, BodyType, label_of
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
from pagefleet.text.layout.tables import has_cells, tables_and_prose

# In line heights.
_PARAGRAPH_GAP = 0.45  # Beyond the usual leading. It is doubled in the middle of a sentence.
_MIN_INDENT, _MAX_INDENT = 0.5, 4
_MIN_UNUSED_WIDTH, _SHORT_LAST_LINE = 0.5, 2.0
_LARGE_TYPE_AFTER_FULL_LINE = 1.5  # The ratio of two rows' heights.
_MIN_INDEX_ROWS = 5
_INDEX_ENTRY = re.compile(r"[ ,–-]\d{1,4}\.?$")
_SENTENCE_END = re.compile(r"[.:;!?。！？…][\W_]{0,3}$")


class Part(NamedTuple):
    """The rows that will become one block."""

    label: str
    rows: list[Row]


def split_column(lines: list[Line], body: BodyType) -> Iterator[Part]:
    height = typical_height(lines)
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    all_rows = group_rows(lines)
    leading = typical_leading(all_rows)
    for is_table, rows in tables_and_prose(all_rows, height):
        if is_table:
            yield Part("Table", rows)
            continue
        parts = _split_paragraphs(rows, height, leading)
        for part, following in zip_longest(parts, parts[1:], fillvalue=list[Row]()):
            yield Part(label_of(part, following, body, (left, right)), part)


def _split_paragraphs(rows: list[Row], height: float, leading: float) -> list[list[Row]]:
    paragraphs = [[rows[0]]]
    is_index = len(rows) >= _MIN_INDEX_ROWS and 2 * sum(bool(_INDEX_ENTRY.search(row[-1].text)) for row in rows) > len(
        rows
    )
    for index, (upper, lower) in enumerate(pairwise(rows)):
        right = max(row[-1].right for row in rows[max(0, index - 2) : index + 4])
        is_next_entry = is_index and _INDEX_ENTRY.search(upper[-1].text) and lower[0].text[0].isalpha()
        if is_next_entry or _starts_paragraph(paragraphs[-1], lower, right - upper[-1].right, height, leading):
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
    if upper[-1].text.endswith("-") or ends_in_broken_word(upper[-1].text):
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


def to_blocks(parts: list[Part], body: BodyType, dehyphenator: Dehyphenator) -> Iterator[Block]:
    headings = [flatten(rows) for label, rows in parts if label == "SectionHeader"]
    levels = iter(heading_levels(headings, body.size))
    for label, rows in parts:
        if label == "Table":
            yield _table(rows, dehyphenator)
            continue
        text = dehyphenator.join(" ".join(line.text for line in row) for row in rows)
        if label == "ListGroup":
            html = f"<ul><li>{escape(BULLET.sub('', text, count=1), quote=False)}</li></ul>"
        else:
            tag = f"h{next(levels)}" if label == "SectionHeader" else "p"
            html = f"<{tag}>{escape(text, quote=False)}</{tag}>"
        yield _block(label, rows, text, html)


def _table(rows: list[Row], dehyphenator: Dehyphenator) -> Block:
    cells = [[dehyphenator.join(cell) for cell in row] for row in grid(rows)]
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
