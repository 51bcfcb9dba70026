"""A page's units: the blocks and table cells that the viewer selects and edits, each with its position on the scan."""

import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import median_high, median_low

from lxml.html import HtmlElement

from pagefleet.exports.html_tree import Grid, text_of
from pagefleet.exports.inputs import words_of
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.layout.lines import enclose

_MAX_RUN_ON = 0.2  # The share of a table's printed lines that may hold words of two rows.


@dataclass(frozen=True)
class Word:
    """`start` and `end` are offsets in its unit's text."""

    start: int
    end: int
    box: Box
    line: int


@dataclass(eq=False)
class Unit:
    block: int
    """This, `row` and `column` count from 1, as they do in a correction."""
    text: str
    box: Box | None
    words: list[Word] = field(default_factory=list)
    """Those whose position is known."""
    row: int | None = None
    column: int | None = None
    has_cells: bool = False


def block_unit(number: int, block: Block) -> Unit:
    (words,) = _placed_words([block.text], block)
    return Unit(number, block.text, block.bbox, words)


def cell_units(number: int, block: Block, grid: Grid) -> dict[HtmlElement, Unit]:
    """No engine gives a cell's box. It is that of its words, or else where its row and its column cross."""
    first_positions: dict[HtmlElement, tuple[int, int]] = {}
    for row, column, cell in _positions(grid):
        first_positions.setdefault(cell, (row + 1, column + 1))
    texts = [text_of(cell) for cell in first_positions]
    units = [
        Unit(number, text, None, words, row, column)
        for (row, column), text, words in zip(first_positions.values(), texts, _placed_words(texts, block), strict=True)
    ]
    if units and block.bbox:
        _place_cells(units, len(grid), max(map(len, grid)), block.bbox)
    return dict(zip(first_positions, units, strict=True))


def _place_cells(cells: list[Unit], row_count: int, column_count: int, table: Box) -> None:
    rows, columns = defaultdict[int, list[Box]](list), defaultdict[int, list[Box]](list)
    rows_on_line, longest = defaultdict[int, set[int | None]](set), [1] * column_count
    for cell in cells:
        assert cell.row
        assert cell.column
        longest[cell.column - 1] = max(longest[cell.column - 1], len(cell.text))
        for word in cell.words:
            rows[cell.row - 1].append(word.box)
            rows_on_line[word.line].add(cell.row)
        if cell.words:
            cell.box = enclose([word.box for word in cell.words])
            columns[cell.column - 1].append(cell.box)
    # Lines that were only fitted to the ink run on from one row into the next. They tell no more than a row's height.
    if not columns or sum(len(found) > 1 for found in rows_on_line.values()) > _MAX_RUN_ON * len(rows_on_line):
        edges = [table[0] + (table[2] - table[0]) * end // sum(longest) for end in accumulate(longest, initial=0)]
        xs = list(pairwise(edges))
        for cell in cells:
            cell.box, cell.words = None, []
    else:
        xs = _bands(columns, column_count, 0, table)
    ys = _bands(rows, row_count, 1, table)
    for cell in cells:
        (left, right), (top, bottom) = xs[(cell.column or 1) - 1], ys[(cell.row or 1) - 1]
        cell.box = cell.box or (left, top, right, bottom)


def _positions(grid: Grid) -> Iterator[tuple[int, int, HtmlElement]]:
    return ((y, x, cell) for y, row in enumerate(grid) for x, cell in enumerate(row) if cell is not None)


def _bands(boxes: dict[int, list[Box]], count: int, axis: int, table: Box) -> list[tuple[int, int]]:
    """The usual extent of each row or column. Those without a placed word share the space between their neighbours."""
    known = {
        index: (median_low(box[axis] for box in found), median_high(box[axis + 2] for box in found))
        for index, found in boxes.items()
    }
    known |= {-1: (table[axis], table[axis]), count: (table[axis + 2], table[axis + 2])}
    indexes, bands = sorted(known), []
    for index in range(count):
        at = bisect_right(indexes, index)
        before, after = indexes[at - 1], indexes[at]
        if before == index:
            bands.append(known[index])
        else:
            start, step = known[before][1], max(0, known[after][0] - known[before][1]) / (after - before - 1)
            bands.append((round(start + step * (index - before - 1)), round(start + step * (index - before))))
    return bands


def _placed_words(texts: Sequence[str], block: Block) -> list[list[Word]]:
    """Pairs the words of these parts of a block with the words of its printed lines."""
    words = [(word, index) for index, line in enumerate(block.lines) if line.text.strip() for word in words_of(line)]
    keys, printed = [_letters(word.text) for word, _ in words], [(word.bbox, line) for word, line in words]
    found = [(index, word) for index, text in enumerate(texts) for word in re.finditer(r"\S+", text)]
    placed: list[list[Word]] = [[] for _ in texts]
    # Counting letters also places a word that is hyphenated in print. A table's wrapped cells are in another order.
    is_same_order = "".join(keys) == _letters("".join(texts))
    ends, letters, unused = [*accumulate(map(len, keys))], 0, defaultdict[str, deque[tuple[Box, int]]](deque)
    for key, one in zip(keys, printed, strict=True):
        unused[key].append(one)
    for index, word in found:
        key = _letters(word[0])
        if key and is_same_order:
            placed[index].append(Word(*word.span(), *printed[bisect_right(ends, letters)]))
        elif key and unused[key]:
            placed[index].append(Word(*word.span(), *unused[key].popleft()))
        letters += len(key)
    return placed


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
