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
_WIDEST_SPACE, _NARROWEST_GUTTER, _MAX_MISALIGNMENT = 1.15, 0.4, 0.1
_REACH, _MIN_ROWS = 4, 3  # So many cells must line up within so many ems above and below.
_MIN_GUTTER_IN_SPACES, _GAPS_OF_PROSE = 1.4, 4


@dataclass(frozen=True)
class _Gap:
    before: Word
    after: Word
    left: float
    right: float
    baseline: float
    size: float

    @property
    def ems(self) -> float:
        return (self.right - self.left) / self.size if self.size else 0


def lines_of(words: list[Word], visibility: Visibility) -> list[Line]:
    """A hidden word gives no text, but its line goes on after it."""
    rows = _with_patches_inserted(list(_rows(words)))
    gaps = [[_gap(*pair) for pair in pairwise(row)] for row in rows]
    starts = {gap.after for row in gaps for gap in row if _is_ruled(gap, visibility)} | _after_gutters(rows, gaps)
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
        is_near = gap.ems < _WIDEST_SPACE or gap.right - gap.left < before.area[3] - before.area[1]
        if not (_is_level(before, word) and gap.ems > -1 and is_near):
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
    size = max(before.main.run.size, after.main.run.size)
    return _Gap(before, after, before.area[2], after.area[0], after.main.baseline, size)


def _is_ruled(gap: _Gap, visibility: Visibility) -> bool:
    area = gap.left, gap.baseline - gap.size, gap.right, gap.baseline
    return gap.ems > 0.25 and is_divided(area, gap.size, visibility)


def _after_gutters(rows: list[list[Word]], gaps: list[list[_Gap]]) -> set[Word]:
    """A gutter is wider than a space, and has cells that line up beside it in several neighbouring rows."""
    widths = sorted(gap.ems for row in gaps for gap in row)
    narrowest = max(_NARROWEST_GUTTER, _MIN_GUTTER_IN_SPACES * widths[len(widths) // 10]) if widths else 0
    wide = [
        gap
        for row in gaps
        for gap in row
        if gap.ems > narrowest and not (_is_justification(gap, row) or (gap is row[0] and _is_marker(gap.before)))
    ]
    starts = [(word.area[0], word.main.baseline) for word in (*(row[0] for row in rows), *(gap.after for gap in wide))]
    ends = [(word.area[2], word.main.baseline) for word in (*(row[-1] for row in rows), *(gap.before for gap in wide))]
    return {
        gap.after
        for gap in wide
        if max(_rows_in_line(gap, gap.right, starts), _rows_in_line(gap, gap.left, ends)) >= _MIN_ROWS
    }


def _is_marker(word: Word) -> bool:
    """A bullet or a clause number, after which the lines of a list are aligned too."""
    return len(word.glyphs) == 1 or (bool(word.glyphs) and word.glyphs[-1].text in ".)]")


def _is_justification(gap: _Gap, row: list[_Gap]) -> bool:
    """A justified line has all its spaces stretched alike. So has a row of figures, but that is no prose."""
    has_figure = any(not any(glyph.text.isalpha() for glyph in word.glyphs) for word in (gap.before, gap.after))
    is_prose = len(row) >= _GAPS_OF_PROSE and 2 * sum(one.after.main.text.isalpha() for one in row) > len(row)
    return (
        (is_prose or not has_figure) and len(row) > 1 and gap.ems < _MIN_GUTTER_IN_SPACES * min(one.ems for one in row)
    )


def _rows_in_line(gap: _Gap, edge: float, edges: list[tuple[float, float]]) -> int:
    return sum(
        abs(x - edge) < _MAX_MISALIGNMENT * gap.size and abs(baseline - gap.baseline) < _REACH * gap.size
        for x, baseline in edges
    )


def _line(words: list[Word]) -> Line:
    size = median_low(glyph.run.size for word in words for glyph in word.glyphs)
    ordinary = next(glyph for word in words for glyph in word.glyphs if glyph.run.size == size)
    text = " ".join(word.text(ordinary) for word in words).replace("~~ ~~", " ")
    boxes = [_box(word) for word in words]
    return Line(text, 1.0, *enclose(boxes), enclose(boxes), boxes)


def _box(word: Word) -> Box:
    left, top, right, bottom = (round(edge * SCALE) for edge in word.area)
    return left, top, right, bottom
