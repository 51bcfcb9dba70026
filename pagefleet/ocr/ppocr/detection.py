"""Text line detection. Its cost grows with the pixel count, so the page is scaled to the smallest size that works."""

from collections.abc import Iterator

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
_MAX_BAND_PIXELS, _BAND_OVERLAP = 1_200_000, 2 * _STRIDE
# Ratios.
_MAX_UPSCALE = 3.0
_MIN_DIRECTED_ASPECT = 2  # A shorter core has no reliable direction.
_MIN_VERTICAL_ASPECT = 2.5  # A taller box holds vertical text.


def find_lines(pixels: Pixels, inked: Box, letter_height: float, squeeze: float = 1.0) -> list[RotatedBox]:
    """`inked` is the bounding box of the page's ink. `squeeze` scales the page's width, to save time."""
    margin = round(2 * letter_height)
    left, top = max(0, inked[0] - margin), max(0, inked[1] - margin)
    crop = pixels[top : inked[3] + margin, left : inked[2] + margin]
    height, width = crop.shape[:2]
    scale = min(_MAX_UPSCALE, max(_LETTER_HEIGHT / letter_height, min(1.0, _MIN_LONG_SIDE / max(width, height))))
    size = [_STRIDE * max(1, round(side * scale / _STRIDE)) for side in (squeeze * width, height)]
    scaled = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    stretch = np.array([width / size[0], height / size[1]])
    return [_unclip(core * stretch + (left, top)) for core in _cores(_probability_map(scaled))]


def _probability_map(scaled: Pixels) -> NDArray[np.float32]:
    """The model runs on horizontal bands, so that a newspaper page takes no more memory than a book page."""
    height, width = scaled.shape[:2]
    if height * width <= _MAX_BAND_PIXELS:
        return np.asarray(ppocr.run(ppocr.DETECTOR, scaled)[0])
    step = _STRIDE * max(1, (_MAX_BAND_PIXELS // width - 2 * _BAND_OVERLAP) // _STRIDE)
    bands = []
    for start in range(0, height, step):
        above = min(start, _BAND_OVERLAP)
        bands.append(
            ppocr.run(ppocr.DETECTOR, scaled[start - above : start + step + _BAND_OVERLAP])[0, above : above + step]
        )
    return np.vstack(bands)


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
