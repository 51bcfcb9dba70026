"""A line of text and its place, with the page's skew taken out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from pagefleet.results import Box

Quad = Sequence[Sequence[float]]
"""Four corners, clockwise from the top left."""


@dataclass(frozen=True)
class Line:
    """The four edges are on the straightened page; `bbox` is on the page as rendered."""

    text: str
    score: float
    left: float
    top: float
    right: float
    bottom: float
    bbox: Box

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
    def area(self) -> float:
        return self.width * self.height

    @property
    def vertical(self) -> bool:
        return self.height > 3 * self.width


def straighten(quads: Sequence[Quad], texts: Sequence[str], scores: Sequence[float]) -> list[Line]:
    long_edges = [(a, b) for a, b, c, _ in quads if math.dist(a, b) > 4 * math.dist(b, c)]
    skew = median(math.atan2(b[1] - a[1], b[0] - a[0]) for a, b in long_edges) if long_edges else 0.0
    cos, sin = math.cos(skew), math.sin(skew)
    lines = []
    for quad, text, score in zip(quads, texts, scores, strict=True):
        xs = sorted(x * cos + y * sin for x, y in quad)
        ys = sorted(y * cos - x * sin for x, y in quad)
        left, top, right, bottom = (sum(pair) / 2 for pair in (xs[:2], ys[:2], xs[2:], ys[2:]))
        bbox = enclose([(round(x), round(y), round(x), round(y)) for x, y in quad])
        lines.append(Line(text.strip(), float(score), left, top, right, bottom, bbox))
    return lines


def enclose(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def mean_score(lines: Sequence[Line]) -> float:
    """Weighted by length, so that a stray mark counts for little."""
    characters = sum(len(line.text) for line in lines)
    return round(sum(line.score * len(line.text) for line in lines) / characters, 4)


def usual_height(lines: Sequence[Line]) -> float:
    return max(1.0, median(line.height for line in lines))


def group_rows(lines: Sequence[Line]) -> list[list[Line]]:
    """Lines that stand side by side, from the top row down and from left to right."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and line.middle - rows[-1][0].middle < min(line.height, rows[-1][0].height) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]
