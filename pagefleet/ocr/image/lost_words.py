"""Finding words and lines that a local blur or a small blot has wiped out.

Both leave a patch that is as dark as print but has no edges in it. So do pictures, tints and shadows, which differ in
their shape and in where they lie.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

# These thresholds were chosen on about 100 real pages, and on eight of them with words blurred or blotted out.

_LINE = 16  # The page is scaled so that its typical line is this many pixels high.
_MIN_LINES = 2
_MIN_CONTRAST = 8  # In grey levels.
# Of the print's mean darkness, which blurring keeps. Show-through has less, and a blot more.
_MIN_DARKNESS, _MAX_BLUR_DARKNESS, _MIN_BLACK = 0.42, 1.4, 2.5
_MAX_SHARPNESS = 0.62  # Of the print's. Sharpness is the steepest gradient near a pixel, over the darkness there.
# The steep gradients in a patch's middle, as a fraction of the print's. With more, it is a tint behind text.
_DETAIL_PERCENTILE, _MAX_BLUR_DETAIL, _MAX_BLOT_DETAIL = 88, 0.4, 0.22
_MIN_RIDGE = 0.65  # The part of a blurred line's darkness that is absent just above and below it.
_MIN_UNEVENNESS = 0.05  # The interquartile range of a patch's darkness, over its mean. A tint has less.
_MIN_SOLID_FILL, _MIN_RECTANGLE_FILL = 0.62, 0.94  # Of a patch's bounding box.
# In line heights.
_PAPER_REACH, _MAX_WORD_GAP, _MAX_LINE_GAP = 6, 0.9, 1.5
_MIN_LENGTH, _MIN_WORD_LENGTH, _MIN_LINE_LENGTH = 0.9, 1.5, 6
_MIN_BLOT_HEIGHT, _MAX_LINE_HEIGHT, _MAX_BLOT_HEIGHT = 0.55, 1.5, 6


@dataclass(frozen=True)
class _Patch:
    box: Box
    """At the working size."""
    fill: float
    detail: float
    darkness: float
    ridge: float
    unevenness: float

    def hides_words(self, lines: NDArray[np.intp]) -> bool:
        x0, y0, x1, y1 = self.box
        length, height = (x1 - x0) / _LINE, (y1 - y0) / _LINE
        sides, ends = _lines_beside(self.box, lines), _lines_above_and_below(self.box, lines)
        if self.darkness > _MAX_BLUR_DARKNESS:
            # A bar over part of one line is a redaction, and a grey rectangle is a shaded cell.
            is_tall_and_black = height > _MAX_LINE_HEIGHT and self.darkness >= _MIN_BLACK
            is_solid = self.fill >= _MIN_SOLID_FILL and self.detail <= _MAX_BLOT_DETAIL
            is_blot = is_solid and (self.fill < _MIN_RECTANGLE_FILL or is_tall_and_black)
            is_surrounded = sides + ends >= 3 or (sides == 2 and height > _MAX_LINE_HEIGHT)
            return is_blot and is_surrounded and _MIN_BLOT_HEIGHT <= height <= _MAX_BLOT_HEIGHT
        # A fold's shadow runs on into the margins.
        in_margins = x0 < lines[:, 0].min() - 2 * _LINE and x1 > lines[:, 2].max() + 2 * _LINE
        if self.unevenness < _MIN_UNEVENNESS or self.detail > _MAX_BLUR_DETAIL or in_margins:
            return False
        if height > _MAX_LINE_HEIGHT:  # Lines that have run together.
            return self.fill >= _MIN_SOLID_FILL and length >= _MIN_LINE_LENGTH and 2 in (sides, ends)
        among_text = sides == 2 or (length >= _MIN_WORD_LENGTH and (sides == 1 or ends == 2))
        return self.ridge >= _MIN_RIDGE and (among_text or length >= _MIN_LINE_LENGTH)


def find_lost_words(grey: Pixels, lines: Sequence[Box]) -> list[Box]:
    """`lines` are the legible ones."""
    lines = [(x0, y0, x1, y1) for x0, y0, x1, y1 in lines if x1 - x0 > y1 - y0 > 2]
    if len(lines) < _MIN_LINES:
        return []
    scale = _LINE / max(_LINE, float(np.median([y1 - y0 for _, y0, _, y1 in lines])))
    size = [max(1, round(scale * side)) for side in grey.shape[::-1]]
    page, boxes = (
        cv2.resize(grey, size, interpolation=cv2.INTER_AREA),
        (np.array(lines) * scale).astype(np.intp).clip(0),
    )
    lost = (patch.box for patch in _patches(page, boxes) if patch.hides_words(boxes))
    return [(int(x0 / scale), int(y0 / scale), int(x1 / scale), int(y1 / scale)) for x0, y0, x1, y1 in lost]


def _patches(page: Pixels, lines: NDArray[np.intp]) -> Iterator[_Patch]:
    in_line = np.zeros(page.shape, np.bool_)
    for x0, y0, x1, y1 in lines.tolist():
        in_line[y0 + (y1 - y0) // 3 : y1 - (y1 - y0) // 3, x0:x1] = True
    if not in_line.any():
        return
    page = cv2.GaussianBlur(page, (3, 3), 0.6)
    smooth, reach, near = cv2.blur(page, (_LINE // 2 + 1, 3)), _PAPER_REACH * _LINE + 1, _block(7, 5)
    paper = cv2.morphologyEx(cv2.blur(page, (3, 3)), cv2.MORPH_CLOSE, _block(reach, reach))
    darkness, deepest = cv2.subtract(paper, smooth), cv2.dilate(cv2.subtract(paper, page), near)
    gradient = cv2.morphologyEx(page, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    edges = cv2.dilate(gradient, near)
    print_darkness = max(1.0, float(np.median(darkness[in_line])))
    print_edges = max(1.0, float(np.median(edges[in_line])))
    print_sharpness = float(np.median(edges[in_line] / (deepest[in_line] + 1.0)))
    is_soft = edges < cv2.convertScaleAbs(deepest, alpha=_MAX_SHARPNESS * print_sharpness)
    found = is_soft & (darkness > max(_MIN_CONTRAST, _MIN_DARKNESS * print_darkness))
    solid = cv2.morphologyEx(found.view(np.uint8), cv2.MORPH_OPEN, _block(5, 3))
    joined = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, _block(_LINE // 2 + 1, 1))
    if not joined.any():
        return
    ridge = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, _block(1, 2 * _LINE + 1))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    for label, (x, y, width, height, area) in enumerate(stats.tolist()):
        if label and width >= _MIN_LENGTH * _LINE:
            window = np.s_[y : y + height, x : x + width]
            inside = labels[window] == label
            mean = max(1.0, float(darkness[window][inside].mean()))
            lower, upper = np.percentile(page[window][inside], (25, 75))
            ratios = mean / print_darkness, float(ridge[window][inside].mean()) / mean, float(upper - lower) / mean
            middle = gradient[y + height // 4 : y + height - height // 4, x + width // 4 : x + width - width // 4]
            detail = float(np.percentile(middle, _DETAIL_PERCENTILE)) / print_edges
            yield _Patch((x, y, x + width, y + height), area / (width * height), detail, *ratios)


def _block(width: int, height: int) -> Pixels:
    return np.ones((height, width), np.uint8)


def _lines_beside(patch: Box, lines: NDArray[np.intp]) -> int:
    """On how many of its two sides a line runs into the patch."""
    (x0, y0, x1, y1), (lefts, tops, rights, bottoms) = patch, lines.T
    middles, gap = (tops + bottoms) / 2, _MAX_WORD_GAP * _LINE
    in_row = (middles > y0 - _LINE / 3) & (middles < y1 + _LINE / 3)
    return sum(bool((in_row & (lefts < x) & (rights > x)).any()) for x in (x0 - gap, x1 + gap))


def _lines_above_and_below(patch: Box, lines: NDArray[np.intp]) -> int:
    """1 if a line lies just above the patch or just below it, and 2 if both."""
    (x0, y0, x1, y1), (lefts, tops, rights, bottoms) = patch, lines.T
    middles, gap = (tops + bottoms) / 2, _MAX_LINE_GAP * _LINE
    in_column = (lefts < (x0 + x1) / 2) & (rights > (x0 + x1) / 2)
    above, below = (middles < y0 - _LINE / 3) & (bottoms > y0 - gap), (middles > y1 + _LINE / 3) & (tops < y1 + gap)
    return sum(bool((in_column & side).any()) for side in (above, below))
