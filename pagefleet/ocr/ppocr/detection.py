"""Where a page's lines of text are. The detector's cost lies in its pixels, so it gets as few as it needs."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr import ppocr
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.strips import Strip
from pagefleet.schemas.base import Box

_MODEL = "PP-OCRv6_det_small.onnx"
_LETTER_HEIGHT = 9  # In the detector's pixels. Below 8, neighbouring lines run together.
_LEAST_SIDE, _MOST_ENLARGEMENT = 640, 3.0
_STRIDE = 32
_MOST_PIXELS_AT_ONCE, _OVERLAP = 1_200_000, 2 * _STRIDE
# PaddleOCR's own values. The model marks the core of each line, which is then grown back.
_TEXT_LEVEL, _LEAST_CERTAINTY, _GROWTH = 0.3, 0.5, 1.6
_TALL = 2.5


def find_lines(pixels: Pixels, inked: Box, letter_height: float) -> list[Strip]:
    """`inked` is the part of the page that has any marks."""
    margin = round(2 * letter_height)
    left, top = max(0, inked[0] - margin), max(0, inked[1] - margin)
    window = pixels[top : inked[3] + margin, left : inked[2] + margin]
    height, width = window.shape[:2]
    scale = min(_MOST_ENLARGEMENT, max(_LETTER_HEIGHT / letter_height, min(1.0, _LEAST_SIDE / max(width, height))))
    size = [_STRIDE * max(1, round(side * scale / _STRIDE)) for side in (width, height)]
    scaled = cv2.resize(window, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    stretch = np.array([width / size[0], height / size[1]])
    return [_grow(core * stretch + (left, top)) for core in _cores(_likelihood(scaled))]


def _likelihood(scaled: Pixels) -> NDArray[np.float32]:
    """In bands, so that a newspaper's page takes no more memory than a book's."""
    height, width = scaled.shape[:2]
    if height * width <= _MOST_PIXELS_AT_ONCE:
        return np.asarray(ppocr.run(_MODEL, scaled)[0])
    step = _STRIDE * max(1, (_MOST_PIXELS_AT_ONCE // width - 2 * _OVERLAP) // _STRIDE)
    bands = []
    for start in range(0, height, step):
        above = min(start, _OVERLAP)
        bands.append(ppocr.run(_MODEL, scaled[start - above : start + step + _OVERLAP])[0, above : above + step])
    return np.vstack(bands)


def _cores(likelihood: NDArray[np.float32]) -> Iterator[NDArray[np.int32]]:
    text = cv2.dilate((likelihood > _TEXT_LEVEL).view(np.uint8), np.ones((2, 2), np.uint8))
    for outline in cv2.findContours(text, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(outline)
        inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-x, -y))
        if min(width, height) >= 3 and likelihood[y : y + height, x : x + width][inside > 0].mean() >= _LEAST_CERTAINTY:
            yield np.asarray(outline[:, 0], np.int32)


def _grow(core: NDArray[np.float64]) -> Strip:
    (x, y), (length, height), angle = cv2.minAreaRect(core.astype(np.float32))
    if quarter_turns := round(angle / 90):
        angle -= 90 * quarter_turns
        length, height = (height, length) if quarter_turns % 2 else (length, height)
    if max(length, height) < 2 * min(length, height):  # So short a core has no direction of its own.
        (x, y), (length, height), angle = (core.min(0) + core.max(0)) / 2, np.ptp(core, axis=0), 0
    growth = _GROWTH * length * height / (length + height)
    length, height = length + growth, height + growth
    return Strip(x, y, height, length, angle + 90) if height > _TALL * length else Strip(x, y, length, height, angle)
