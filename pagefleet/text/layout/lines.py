"""A line of text and its deskewed position."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from pagefleet.schemas.base import Box
from pagefleet.text.letters import letter_width

Quad = Sequence[Sequence[float]]
"""Four corners, clockwise from the top left."""

_MIN_VERTICAL_ASPECT = 3  # Height over width.
_MIN_SKEW_ASPECT = 4  # Width over height. A shorter line's angle is too uncertain to measure skew by.
_MIN_SLOPE_ASPECT = 1.7  # The detector gives a shorter line no angle.
_CHARACTERS_PER_VOTE = 10  # In the median of line heights.
_MAX_LEADING, _MAX_LEADING_OF_FEW_ROWS = 2, 0.5  # In line heights.
_FEW_ROWS = 6


@dataclass(frozen=True)
class Line:
    """The four edges are on the deskewed page; `bbox` is on the page as rendered."""

    text: str
    score: float
    left: float
    top: float
    right: float
    bottom: float
    bbox: Box
    words: Sequence[Box] = ()
    """The box of each word of the text, where the engine knows them."""
    slope: float | None = None
    """The drop for each pixel to the right that deskewing has left, if the line is long enough to measure it."""

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def vertical(self) -> bool:
        return self.height > _MIN_VERTICAL_ASPECT * self.width

    def overlap(self, other: "Line") -> float:
        """The width that the two share, which is negative if there is a gap between them."""
        return min(self.right, other.right) - max(self.left, other.left)


Row = list[Line]


def flatten(rows: Sequence[Row]) -> list[Line]:
    return [line for row in rows for line in row]


def is_list_marker(text: str) -> bool:
    return bool(re.fullmatch(r"[•●○▪■◦·‣➢➤►*–—-]|\(?(\d{1,3}(\.\d{1,2})*|[a-zA-Z]|[ivx]{1,5})(\)|\.\)?)", text))


def deskew(
    quads: Sequence[Quad], texts: Sequence[str], scores: Sequence[float], words: Sequence[Sequence[Quad]] = ()
) -> list[Line]:
    long_edges = [(a, b) for a, b, c, _ in quads if math.dist(a, b) > _MIN_SKEW_ASPECT * math.dist(b, c)]
    skew = median(math.atan2(b[1] - a[1], b[0] - a[0]) for a, b in long_edges) if long_edges else 0.0
    cos, sin = math.cos(skew), math.sin(skew)
    lines = []
    for quad, text, score, word_quads in zip(quads, texts, scores, words or [()] * len(quads), strict=True):
        xs = sorted(x * cos + y * sin for x, y in quad)
        ys = sorted(y * cos - x * sin for x, y in quad)
        left, top, right, bottom = (sum(pair) / 2 for pair in (xs[:2], ys[:2], xs[2:], ys[2:]))
        boxes = [box_around(word) for word in word_quads]
        a, b, c, _ = quad
        has_direction = math.dist(a, b) > _MIN_SLOPE_ASPECT * math.dist(b, c)
        slope = math.tan(math.atan2(b[1] - a[1], b[0] - a[0]) - skew) if has_direction else None
        lines.append(Line(text.strip(), float(score), left, top, right, bottom, box_around(quad), boxes, slope))
    return lines


def box_around(quad: Quad) -> Box:
    return enclose([(round(x), round(y), round(x), round(y)) for x, y in quad])


def enclose(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def mean_score(lines: Sequence[Line]) -> float:
    """Weighted by length, so that a stray character counts for little."""
    characters = sum(len(line.text) for line in lines)
    return round(sum(line.score * len(line.text) for line in lines) / characters, 4)


def typical_height(lines: Sequence[Line]) -> float:
    """The median, in which a long line counts for more than a table cell or a label."""
    return max(1.0, median(line.height for line in lines for _ in range(1 + len(line.text) // _CHARACTERS_PER_VOTE)))


def type_size(lines: Sequence[Line]) -> float:
    """For comparing sizes. The letters' width counts for most, since a box's height depends on its descenders."""
    sizes = []
    for line in lines:
        pitch = line.width / sum(map(letter_width, line.text))
        sizes += [math.cbrt(pitch * pitch * line.height)] * (1 + len(line.text) // _CHARACTERS_PER_VOTE)
    return median(sizes)


def typical_leading(rows: Sequence[Row]) -> float:
    """The gap between the rows of a paragraph. A wide gap counts as double spacing only if there are many rows."""
    gaps = sorted(lower[0].top - upper[0].bottom for upper, lower in pairwise(rows))
    limit = _MAX_LEADING if len(rows) > _FEW_ROWS else _MAX_LEADING_OF_FEW_ROWS
    return min(gaps[len(gaps) // 3], limit * rows[0][0].height) if gaps else 0.0


def gap_between(upper: Row, lower: Row) -> float:
    return min(line.top for line in lower) - max(line.bottom for line in upper)


def group_rows(lines: Sequence[Line]) -> list[Row]:
    """Lines that stand side by side, from the top row down and from left to right."""
    rows: list[Row] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and line.middle - rows[-1][0].middle < min(line.height, rows[-1][0].height) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]
