"""The ink that is not legible text, sorted into straight rules, solid fills and free strokes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.regions.region import is_legible
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, typical_height

Mask = NDArray[np.uint8]

_WORKING_LINE_HEIGHT, _MAX_WORKING_PIXELS = 16, 3_000_000
_LINE_HEIGHT_IN_LETTERS = 2
_PAPER_STEP = 8  # In pixels at the working size.
_MIN_RECTANGLE_FILL = 0.85
_MIN_CONTRAST = 0.13  # As a fraction of the paper's brightness.
_MIN_PAPER, _PAPER_PERCENTILE = 0.6, 75  # Anything darker than this fraction of most of the page is not paper.
# In line heights.
_PAPER_WINDOW = 14  # A tint that is larger than this both ways is taken for the paper.
_MIN_FILL_SIDE, _MIN_RULE_LENGTH = 0.45, 1.5


@dataclass(frozen=True)
class Shape:
    """A connected component, in page pixels."""

    box: Box
    area: float
    mask: Mask
    """Its own pixels inside its box, at the working size."""

    @cached_property
    def is_rectangle(self) -> bool:
        """At any angle, since the page may be skewed."""
        outline = max(cv2.findContours(self.mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
        _, (length, thickness), _ = cv2.minAreaRect(outline)
        return cv2.contourArea(outline) >= _MIN_RECTANGLE_FILL * length * thickness


@dataclass(frozen=True)
class Graphics:
    """The images are at the working size, which is the page's size divided by `step`."""

    pixels: Pixels
    ink: Mask
    """All of the ink, including that of the text."""
    fills: Mask
    rules: Mask
    strokes: Mask
    step: int
    line_height: float
    """In page pixels."""

    @cached_property
    def stroke_shapes(self) -> list[Shape]:
        """A stroke that crosses a rule is one shape."""
        return self.shapes(dilated(self.strokes, 3) & self.ink, min_side=0.5)

    def shapes(self, mask: Mask, min_side: float) -> list[Shape]:
        """The components whose longer side has at least that many line heights."""
        left, top, width, height = cv2.boundingRect(mask)
        if not width:
            return []
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask[top : top + height, left : left + width])
        shapes = []
        for label in np.flatnonzero(stats[1:, 2:4].max(axis=1) * self.step >= min_side * self.line_height) + 1:
            x, y, across, down, count = stats[label].tolist()
            x0, y0, x1, y1 = (self.step * edge for edge in (left + x, top + y, left + x + across, top + y + down))
            own = labels[y : y + down, x : x + across] == label
            shapes.append(Shape((x0, y0, x1, y1), count * self.step**2, own.view(np.uint8)))
        return shapes

    def window(self, box: Box) -> tuple[slice, slice]:
        return _window(box, self.step)

    def touches_edge(self, box: Box) -> bool:
        """A scanner's lid, a binding and a shadow reach the edge of the page."""
        rows, columns = self.ink.shape
        margin = self.line_height / 2
        return min(box[0], box[1], columns * self.step - box[2], rows * self.step - box[3]) < margin

    def without(self, boxes: Sequence[Box]) -> "Graphics":
        if not boxes:
            return self
        keep = _outside(boxes, self.ink.shape, self.step)
        return replace(self, fills=self.fills & keep, rules=self.rules & keep, strokes=self.strokes & keep)


def find_graphics(image: Image.Image, lines: Sequence[Line], letter_height: float) -> Graphics:
    legible = [line for line in lines if is_legible(line)]
    horizontal = [line for line in legible if not line.vertical]
    line_height = typical_height(horizontal) if horizontal else _LINE_HEIGHT_IN_LETTERS * letter_height
    least_step = int((image.width * image.height / _MAX_WORKING_PIXELS) ** 0.5) + 1
    step = max(least_step, round(line_height / _WORKING_LINE_HEIGHT))
    pixels, unit = np.asarray(image.reduce(step)), line_height / step
    ink = _ink(pixels, unit)
    outside_text = _outside([line.bbox for line in legible], ink.shape, step)
    side, length = (max(3, round(size * unit)) | 1 for size in (_MIN_FILL_SIDE, _MIN_RULE_LENGTH))
    fills = _opened(ink, side, side)
    thin = ink & ~dilated(fills, 3) & outside_text
    rules = _opened(thin, 1, length) | _opened(thin, length, 1)
    strokes = thin & ~dilated(rules, 3)
    return Graphics(pixels, ink, fills, rules, strokes, step, line_height)


def _ink(pixels: Pixels, unit: float) -> Mask:
    """Unlike ink analysis, this keeps the inside of a bar or a photo. Yellow is dark only in one channel."""
    darkest = pixels if pixels.ndim == 2 else np.minimum(np.minimum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    coarse = cv2.medianBlur(np.ascontiguousarray(darkest[::_PAPER_STEP, ::_PAPER_STEP]), 3)
    side = round(_PAPER_WINDOW * unit / _PAPER_STEP) | 1
    darkest_paper = round(_MIN_PAPER * np.percentile(coarse, _PAPER_PERCENTILE))
    paper = np.maximum(cv2.dilate(coarse, np.ones((side, side))), darkest_paper)
    threshold = cv2.resize(cv2.convertScaleAbs(paper, alpha=1 - _MIN_CONTRAST), darkest.shape[::-1])
    return np.asarray(darkest < threshold).view(np.uint8)


def dilated(mask: Mask, side: int) -> Mask:
    return np.asarray(cv2.dilate(mask, np.ones((side, side), np.uint8)), np.uint8)


def _opened(mask: Mask, rows: int, columns: int) -> Mask:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((rows, columns), np.uint8)), np.uint8)


def _outside(boxes: Sequence[Box], shape: tuple[int, ...], step: int) -> Mask:
    mask = np.ones(shape, np.uint8)
    for box in boxes:
        mask[_window(box, step)] = 0
    return mask


def _window(box: Box, step: int) -> tuple[slice, slice]:
    x0, y0, x1, y1 = (max(0, edge) // step for edge in box)
    return slice(y0, y1 + 1), slice(x0, x1 + 1)
