"""Text line detection. Its cost grows with the pixel count, so the page is scaled to the smallest size that works."""

import math
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr import ppocr
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.schemas.base import Box

# RapidOCR's defaults for `thresh`, `box_thresh` and `unclip_ratio`. The model predicts a shrunken core of each line.
_PIXEL_THRESHOLD, _BOX_THRESHOLD, _UNCLIP_RATIO = 0.3, 0.5, 1.6

# The rest were set by inspection, while developing on the 13 scans of docs/performance.md.
# In pixels of the detector's input.
_LETTER_HEIGHT = 9  # Below 8, neighbouring lines merge.
_MIN_LONG_SIDE, _MIN_CORE_SIDE = 640, 3
_STRIDE = 32  # The model needs sides that are multiples of this.
_MAX_TILE_PIXELS, _MAX_TILE_WIDTH, _TILE_OVERLAP = 1_200_000, 64 * _STRIDE, 2 * _STRIDE
_MIN_LARGE_SHEET_SIDE, _MIN_HEADLINE_HEIGHT = 2400, 80
_MIN_CONTRAST = 8  # In grey levels. A tile with less is empty.
# Ratios.
_MAX_UPSCALE = 3.0
_HEADLINE_SCALE = 0.2  # Of the scale for the body text.
_MAX_SMALL_PRINT_SHARE = 0.2  # Of a headline's box.
_MIN_DIRECTED_ASPECT = 2  # A shorter core has no reliable direction.
_MIN_VERTICAL_ASPECT = 2.5  # A taller box holds vertical text.


def find_lines(pixels: Pixels, inked: Box, letter_height: float, squeeze: float = 1.0) -> list[RotatedBox]:
    """`inked` is the bounding box of the page's ink. `squeeze` scales the page's width, to save time."""
    margin = round(2 * letter_height)
    left, top = max(0, inked[0] - margin), max(0, inked[1] - margin)
    crop = pixels[top : inked[3] + margin, left : inked[2] + margin]
    height, width = crop.shape[:2]
    scale = min(_MAX_UPSCALE, max(_LETTER_HEIGHT / letter_height, min(1.0, _MIN_LONG_SIDE / max(width, height))))
    lines = _detect(crop, (left, top), scale, squeeze)
    if scale * max(height, width) < _MIN_LARGE_SHEET_SIDE:
        return lines
    coarse = _detect(crop, (left, top), _HEADLINE_SCALE * scale, 1.0)
    return _with_headlines(lines, [box for box in coarse if box.height * scale >= _MIN_HEADLINE_HEIGHT])


def _detect(crop: Pixels, origin: tuple[int, int], scale: float, squeeze: float) -> list[RotatedBox]:
    height, width = crop.shape[:2]
    size = [_STRIDE * max(1, round(side * scale / _STRIDE)) for side in (squeeze * width, height)]
    scaled = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    stretch = np.array([width / size[0], height / size[1]])
    return [_unclip(core * stretch + origin) for core in _cores(_probability_map(scaled))]


def _with_headlines(lines: list[RotatedBox], headlines: list[RotatedBox]) -> list[RotatedBox]:
    """At the scale of a large sheet's body text, the model finds a headline in pieces or not at all."""
    for headline in headlines:
        outline = np.array(headline.corners(), np.float32)
        inside = [line for line in lines if cv2.pointPolygonTest(outline, (float(line.x), float(line.y)), False) >= 0]
        small = [line for line in inside if 3 * line.height < min(headline.height, line.length)]
        # A paragraph of small print can look like one line from afar.
        if sum(line.length * line.height for line in small) < _MAX_SMALL_PRINT_SHARE * cv2.contourArea(outline):
            # The box reaches beyond the letters, and may take in a line above or below them.
            beside = [line for line in small if abs(line.y - headline.y) > headline.height / 4]
            lines = [line for line in lines if line not in inside or line in beside] + [headline]
    return lines


def _probability_map(scaled: Pixels) -> NDArray[np.float32]:
    """The model runs on overlapping tiles, so that a newspaper page takes no more memory than a book page."""
    height, width = scaled.shape[:2]
    if height * width <= _MAX_TILE_PIXELS:
        return np.asarray(ppocr.run(ppocr.DETECTOR, scaled)[0])
    across = _STRIDE * math.ceil(width / math.ceil(width / _MAX_TILE_WIDTH) / _STRIDE)
    down = _STRIDE * ((_MAX_TILE_PIXELS // min(width, across + 2 * _TILE_OVERLAP) - 2 * _TILE_OVERLAP) // _STRIDE)
    probability = np.zeros((height, width), np.float32)
    for y, x in product(range(0, height, down), range(0, width, across)):
        top, left = max(0, y - _TILE_OVERLAP), max(0, x - _TILE_OVERLAP)
        tile = scaled[top : y + down + _TILE_OVERLAP, left : x + across + _TILE_OVERLAP]
        if np.ptp(tile) >= _MIN_CONTRAST:
            found = ppocr.run(ppocr.DETECTOR, tile)[0]
            probability[y : y + down, x : x + across] = found[y - top :, x - left :][:down, :across]
    return probability


def _cores(probability: NDArray[np.float32]) -> Iterator[NDArray[np.int32]]:
    text = cv2.dilate((probability > _PIXEL_THRESHOLD).view(np.uint8), np.ones((2, 2), np.uint8))
    for outline in cv2.findContours(text, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-x, -y))
        score = probability[y : y + height, x : x + width][inside > 0].mean()
        if min(width, height) >= _MIN_CORE_SIDE and score >= _BOX_THRESHOLD:
            yield np.asarray(outline[:, 0], np.int32)


def _unclip(core: NDArray[np.float64]) -> RotatedBox:
    (x, y), (length, height), angle = cv2.minAreaRect(core.astype(np.float32))
    if quarter_turns := round(angle / 90):
        angle -= 90 * quarter_turns
        length, height = (height, length) if quarter_turns % 2 else (length, height)
    if max(length, height) < _MIN_DIRECTED_ASPECT * min(length, height):
        (x, y), (length, height), angle = (core.min(0) + core.max(0)) / 2, np.ptp(core, axis=0), 0
    growth = _UNCLIP_RATIO * length * height / (length + height)
    length, height = length + growth, height + growth
    if height > _MIN_VERTICAL_ASPECT * length:
        return RotatedBox(x, y, height, length, angle + 90)
    return RotatedBox(x, y, length, height, angle)
