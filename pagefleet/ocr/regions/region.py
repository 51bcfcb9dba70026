"""A labelled part of a page, and the geometry of boxes that finding one needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose
from pagefleet.text.letters import letter_width

_MIN_PRINT_SCORE = 0.9
_MIN_PROSE_LETTERS = 28
_WORD = re.compile(r"[^\W\d_]{2,}")


@dataclass(frozen=True)
class Region:
    label: str
    box: Box
    lines: Sequence[Line] = ()


def lines_outside(regions: Sequence[Region], lines: Sequence[Line]) -> list[Line]:
    claimed = {id(line) for region in regions for line in region.lines}
    return [line for line in lines if id(line) not in claimed]


def is_legible(line: Line) -> bool:
    return line.score >= _MIN_PRINT_SCORE


def is_prose(line: Line) -> bool:
    """Whether a line has more words than a label has."""
    return sum(map(letter_width, "".join(_WORD.findall(line.text)))) >= _MIN_PROSE_LETTERS


def width(box: Box) -> int:
    return box[2] - box[0]


def height(box: Box) -> int:
    return box[3] - box[1]


def area(box: Box) -> int:
    return width(box) * height(box)


def gaps(one: Box, other: Box) -> tuple[int, int]:
    """The horizontal and the vertical distance between two boxes. An overlap is negative."""
    return max(one[0], other[0]) - min(one[2], other[2]), max(one[1], other[1]) - min(one[3], other[3])


def is_near(one: Box, other: Box, across: float, down: float) -> bool:
    horizontal, vertical = gaps(one, other)
    return horizontal <= across and vertical <= down


def is_mostly_in(inner: Box, outer: Box) -> bool:
    across, down = gaps(inner, outer)
    return across < 0 and down < 0 and 2 * across * down > area(inner)


def clusters(boxes: Sequence[Box], across: float, down: float) -> list[Box]:
    """Merge boxes until no two are that near to each other."""
    merged = np.empty((0, 4), np.int64)
    for box in boxes:
        while (near := are_near(merged, box, across, down)).any():
            box, merged = enclose([box, *merged[near].tolist()]), merged[~near]
        merged = np.vstack([merged, box])
    return [(x0, y0, x1, y1) for x0, y0, x1, y1 in merged.tolist()]


def are_near(boxes: NDArray[np.int64], box: Box, across: float, down: float) -> NDArray[np.bool_]:
    """`is_near` for each row of an array."""
    distances = np.maximum(boxes[:, :2], box[:2]) - np.minimum(boxes[:, 2:], box[2:])
    return (distances[:, 0] <= across) & (distances[:, 1] <= down)


class LineIndex:
    """Finds the lines near a box quickly, since a newspaper or a map has thousands of both."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self.lines = list(lines)
        self._boxes = np.array([line.bbox for line in lines], np.int64).reshape(-1, 4)

    def near(self, box: Box, across: float = 0, down: float = 0) -> list[Line]:
        return [self.lines[index] for index in np.flatnonzero(are_near(self._boxes, box, across, down))]

    def inside(self, box: Box) -> list[Line]:
        return [line for line in self.near(box) if is_mostly_in(line.bbox, box)]
