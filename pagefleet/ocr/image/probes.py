"""Probes: a few letters recognised at sample points. That is enough to tell whether ink is text, and its direction."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import InkAnalysis
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import recognise
from pagefleet.ocr.ppocr.rotated_box import Point, RotatedBox
from pagefleet.schemas.base import Box

# These thresholds were set by inspection, not measured. The synthetic pages in tests/unit/test_orientation.py and
# test_blank.py are the cases that they must get right.

# In letter heights.
_CROP_LENGTH, _CROP_HEIGHT = 11, 4
_TYPICAL_GAP_OFFSET, _MIN_GAP_OFFSET = 0.95, 0.3  # From the middle of a line to the gap above or below it.

_MAX_LETTER_PIXELS = 96  # Well above the height that the recogniser takes.
_MIN_CONFIDENCE = 0.95
_SQUEEZE = 0.8  # The crop's width is scaled by this, since recognition costs time in proportion to it.
_LETTER_TO_LINE_HEIGHT, _LETTER_TO_THICKNESS, _HEIGHT_MARGIN = 0.7, 0.8, 1.1  # Ratios for estimating letter height.
_GAP_DISTANCE_COST = 0.3  # For each letter height from the typical offset, where the most varied row costs 1.
_MIN_GLYPH_SIZE = 0.3  # As a fraction of the line's height.
_MIN_GLYPHS_PER_CHARACTER = 0.8  # With fewer, letters have merged and their shapes say nothing.
_MAX_GLYPH_ASPECT = 1.08  # The median width over height of upright letters.
_GOLDEN_RATIO = 0.618034

Probe = tuple[Point, float]
"""A point on the ink and the height of the letters there, in page pixels."""


def choose_probes(page: InkAnalysis, among: NDArray[np.bool_], count: int) -> list[Probe]:
    """Sample those components, weighted by length, in an order whose first few already cover the page."""
    ink = page.ink
    boxes, sizes = ink.components[among] / ink.scale, ink.sizes[among] / ink.scale
    if not len(boxes):
        return []
    running = np.cumsum(np.minimum(sizes[:, 1], _CROP_LENGTH * ink.letter_height))
    fractions = (0.5 + _GOLDEN_RATIO * np.arange(2 * count)) % 1
    chosen = list(dict.fromkeys(np.searchsorted(running, fractions * running[-1]).tolist()))[:count]
    centres = (boxes[chosen, :2] + boxes[chosen, 2:]) / 2
    heights = _HEIGHT_MARGIN * np.maximum(ink.letter_height, _LETTER_TO_THICKNESS * sizes[chosen, 0])
    return [((x, y), height) for (x, y), height in zip(centres.tolist(), heights.tolist(), strict=True)]


def probe_on_line(line: Box) -> Probe:
    x0, y0, x1, y1 = line
    return ((x0 + x1) / 2, (y0 + y1) / 2), _LETTER_TO_LINE_HEIGHT * (y1 - y0)


def read_probe(page: InkAnalysis, probe: Probe, angle: float, mirrored: bool = False) -> str:
    """The letters and digits that are recognised with high confidence on the line through a probe, at that angle."""
    (x, y), size = probe
    grey = page.grey
    if size > _MAX_LETTER_PIXELS:  # A frame is one component, and a crop at its size would be many times the page.
        scale = _MAX_LETTER_PIXELS / size
        smaller = [max(1, round(scale * side)) for side in grey.shape[::-1]]
        grey, x, y, size = cv2.resize(grey, smaller, interpolation=cv2.INTER_AREA), scale * x, scale * y, scale * size
    patch = RotatedBox(x, y, _CROP_LENGTH * size, _CROP_HEIGHT * size, angle).crop(grey)
    top, bottom = _gaps_around_middle(patch.std(axis=1), size)
    line = patch[top : bottom + 1]
    read = recognise(np.ascontiguousarray(line[:, ::-1]) if mirrored else line, _SQUEEZE)
    if _letters_are_sideways(line, read.text):
        return ""
    scored = zip(read.text, read.scores, strict=True)
    return "".join(letter for letter, score in scored if letter.isalnum() and score >= _MIN_CONFIDENCE)


def _letters_are_sideways(line: Pixels, text: str) -> bool:
    """The recogniser can also read down a column of upright letters, which says nothing about the lines' direction."""
    _, ink = cv2.threshold(line, 0, 1, cv2.THRESH_OTSU)
    found = cv2.connectedComponentsWithStats(ink if ink.mean() < 0.5 else 1 - ink)[2][1:]
    widths, heights = found[found[:, 2:4].max(axis=1) > _MIN_GLYPH_SIZE * len(line), 2:4].T
    are_separate = len(widths) >= _MIN_GLYPHS_PER_CHARACTER * len(text.replace(" ", "")) > 0
    return bool(text.isascii() and are_separate and np.median(widths / heights) > _MAX_GLYPH_ASPECT)


def _gaps_around_middle(variation: NDArray[np.float64], size: float) -> Iterator[int]:
    """The most uniform pixel row above the middle, then below it, preferring one at the typical distance."""
    offsets = (np.arange(len(variation)) - len(variation) / 2) / size
    for side in (-1, 1):
        distance, too_near = np.abs(side * offsets - _TYPICAL_GAP_OFFSET), side * offsets < _MIN_GAP_OFFSET
        yield int(np.argmin(variation / (variation.max() + 1) + _GAP_DISTANCE_COST * distance + too_near))
