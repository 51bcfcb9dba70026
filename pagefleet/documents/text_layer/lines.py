"""Joining words into lines, which end where a table's cell does."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from pagefleet.documents.text_layer.rules import is_divided
from pagefleet.documents.text_layer.words import Word
from pagefleet.documents.visibility import Visibility
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

SCALE = 200 / 72
"""The pixels of a result's boxes to a point."""

# In ems. A space has about a quarter, and twice that in a typewriter face.
_WIDEST_SPACE, _NARROWEST_GUTTER, _MAX_MISALIGNMENT = 1.15, 0.45, 0.1
_ROWS_REACH, _MIN_ROWS = 3, 3
_MIN_GUTTER_IN_SPACES = 1.4


@dataclass(frozen=True)
class _Gap:
    left: float
    right: float
    baseline: float
    size: float
    word_after: Word


def lines_of(words: list[Word], visibility: Visibility) -> list[Line]:
    """A hidden word gives no text, but its line goes on after it."""
    rows = _with_patches_inserted(list(_rows(words)))
    gaps = [[_gap(*pair) for pair in pairwise(row)] for row in rows]
    starts = {gap.word_after for row in gaps for gap in row if _is_ruled(gap, visibility)} | _after_gutters(gaps)
    cells: list[list[Word]] = []
    for row in rows:
        for word in row:
            if word is row[0] or word in starts:
                cells.append([])
            cells[-1] += [word] if word.glyphs else []
    return [_line(cell) for cell in cells if cell]


def _rows(words: list[Word]) -> Iterator[list[Word]]:
    """Words that follow each other both in the content and on the page. Columns of prose are drawn one by one."""
    row = words[:1]
    for before, word in pairwise(words):
        gap = _gap(before, word)
        if not (_is_level(before, word) and -gap.size < gap.right - gap.left < _WIDEST_SPACE * gap.size):
            yield row
            row = []
        row.append(word)
    yield row


def _with_patches_inserted(rows: list[list[Word]]) -> list[list[Word]]:
    """A correction that is drawn over a hidden word takes its place in the line."""
    covered = [(row, word) for row in rows for word in row if not word.glyphs]
    for patch in (row for row in rows if covered and all(word.glyphs for word in row)):
        left, right = patch[0].area[0], patch[-1].area[2]
        for row, word in covered:
            if _is_level(word, patch[0]) and min(right, word.area[2]) > max(left, word.area[0]):
                position = row.index(word)
                row[position:position] = patch
                patch.clear()
                break
    return [row for row in rows if row]


def _is_level(one: Word, other: Word) -> bool:
    return abs(one.main.baseline - other.main.baseline) < 0.6 * max(one.main.run.size, other.main.run.size)


def _gap(before: Word, after: Word) -> _Gap:
    return _Gap(
        before.area[2], after.area[0], after.main.baseline, max(before.main.run.size, after.main.run.size), after
    )


def _is_ruled(gap: _Gap, visibility: Visibility) -> bool:
    area = gap.left, gap.baseline - gap.size, gap.right, gap.baseline
    return gap.right - gap.left > gap.size / 4 and is_divided(area, gap.size, visibility)


def _after_gutters(rows: list[list[_Gap]]) -> set[Word]:
    """A gutter is wider than the page's usual space, and one of its edges lines up in several neighbouring rows."""
    widths = sorted((gap.right - gap.left) / gap.size for row in rows for gap in row if gap.size)
    space = widths[len(widths) // 10] if widths else 0
    wide = [
        gap
        for row in rows
        for gap in row
        if gap.right - gap.left > max(_NARROWEST_GUTTER, _MIN_GUTTER_IN_SPACES * space) * gap.size
    ]
    return {gap.word_after for gap in wide if _rows_in_line(gap, wide) >= _MIN_ROWS}


def _rows_in_line(gap: _Gap, gaps: list[_Gap]) -> int:
    near = [other for other in gaps if abs(other.baseline - gap.baseline) < 1.5 * _ROWS_REACH * gap.size]
    by_left = sum(abs(other.left - gap.left) < _MAX_MISALIGNMENT * gap.size for other in near)
    by_right = sum(abs(other.right - gap.right) < _MAX_MISALIGNMENT * gap.size for other in near)
    return max(by_left, by_right)


def _line(words: list[Word]) -> Line:
    size = median_low(glyph.run.size for word in words for glyph in word.glyphs)
    ordinary = next(glyph for word in words for glyph in word.glyphs if glyph.run.size == size)
    text = " ".join(word.text(ordinary) for word in words).replace("~~ ~~", " ")
    boxes = [_box(word) for word in words]
    return Line(text, 1.0, *enclose(boxes), enclose(boxes), boxes)


def _box(word: Word) -> Box:
    left, top, right, bottom = (round(edge * SCALE) for edge in word.area)
    return left, top, right, bottom
