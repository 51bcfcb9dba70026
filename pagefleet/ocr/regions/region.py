"""A labelled part of a page, and the geometry of boxes that finding one needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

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
    merged: list[Box] = []
    for box in boxes:
        while near := [other for other in merged if is_near(box, other, across, down)]:
            merged = [other for other in merged if other not in near]
            box = enclose([box, *near])
        merged.append(box)
    return merged
