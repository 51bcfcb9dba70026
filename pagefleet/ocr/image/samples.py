"""A few letters read here and there. That is enough to tell which way print runs, and whether it is print."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Survey
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import recognise
from pagefleet.ocr.ppocr.strips import Point, Strip

_LENGTH = 11  # In letter heights.
_LARGEST_SAMPLE = 96  # A letter's height in pixels, well above what the recogniser sees.
_SURE = 0.95
_WIDEST_LETTER = 1.08  # For its height, as the median of a line.
_GOLDEN_RATIO = 0.618034

Spot = tuple[Point, float]
"""A point on a mark, and the height of the letters there."""


def spots(page: Survey, among: NDArray[np.bool_], count: int) -> list[Spot]:
    """Spread over those marks, each by its length, so that the first few already stand for the whole."""
    ink = page.ink
    marks, sizes = ink.marks[among] / ink.scale, ink.sizes[among] / ink.scale
    if not len(marks):
        return []
    running = np.cumsum(np.minimum(sizes[:, 1], _LENGTH * ink.letter_height))
    shares = (0.5 + _GOLDEN_RATIO * np.arange(2 * count)) % 1
    chosen = list(dict.fromkeys(np.searchsorted(running, shares * running[-1]).tolist()))[:count]
    centres = (marks[chosen, :2] + marks[chosen, 2:]) / 2
    heights = 1.1 * np.maximum(ink.letter_height, 0.8 * sizes[chosen, 0])
    return [((x, y), height) for (x, y), height in zip(centres.tolist(), heights.tolist(), strict=True)]


def letters_read(page: Survey, spot: Spot, angle: float, mirrored: bool = False) -> str:
    """The letters and digits that are read with certainty on the line through a spot, at that angle."""
    (x, y), size = spot
    grey = page.grey
    if size > _LARGEST_SAMPLE:  # A frame counts as one mark, and a strip for it would be many times the page.
        scale = _LARGEST_SAMPLE / size
        smaller = [max(1, round(scale * side)) for side in grey.shape[::-1]]
        grey, x, y, size = cv2.resize(grey, smaller, interpolation=cv2.INTER_AREA), scale * x, scale * y, scale * size
    patch = Strip(x, y, _LENGTH * size, 4 * size, angle).cut_from(grey)
    top, bottom = _gaps_around_middle(patch.std(axis=1), size)
    line = patch[top : bottom + 1]
    read = recognise(np.ascontiguousarray(line[:, ::-1]) if mirrored else line, squeeze=0.8)
    return (
        ""
        if _lie_on_their_sides(line, read.text)
        else "".join(
            letter for letter, score in zip(read.text, read.scores, strict=True) if letter.isalnum() and score >= _SURE
        )
    )


def _lie_on_their_sides(line: Pixels, text: str) -> bool:
    """The recogniser also reads a column of upright letters, which says nothing of how lines run."""
    _, ink = cv2.threshold(line, 0, 1, cv2.THRESH_OTSU)
    found = cv2.connectedComponentsWithStats(ink if ink.mean() < 0.5 else 1 - ink)[2][1:]
    widths, heights = found[found[:, 2:4].max(axis=1) > 0.3 * len(line), 2:4].T
    are_single = len(widths) >= 0.8 * len(text.replace(" ", "")) > 0
    return bool(text.isascii() and are_single and np.median(widths / heights) > _WIDEST_LETTER)


def _gaps_around_middle(busyness: NDArray[np.float64], size: float) -> Iterator[int]:
    """The quietest row on either side, preferring one at a line's usual distance."""
    offsets = (np.arange(len(busyness)) - len(busyness) / 2) / size
    for side in (-1, 1):
        distance = np.abs(side * offsets - 0.95)
        yield int(np.argmin(busyness / (busyness.max() + 1) + 0.3 * distance + (side * offsets < 0.3)))
