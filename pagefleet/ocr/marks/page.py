"""A page's ink at full resolution, and the helpers that every kind of mark needs."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Quad

EAST_ASIAN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]")
INK = 90
"""The least darkness of ink. It is under half that of the print, so that hairlines count."""
LINE_HEIGHT = 2.2
"""The usual height of a line's box, in letter heights."""

_MAX_DISAGREEMENT = 1.35  # The ratio of two estimates of the letter height.
_PAPER_STEP = 8  # The paper is sampled at every eighth pixel.
_PAPER_SPAN = 4  # In letter heights. A dark area that is wider than this is background.
_PRINT_PERCENTILE = 90  # Of the darkness of the pixels that are darker than the noise.
_MIN_CONTRAST = 20  # In grey levels.
_FAINT_RULE, _NOISE_FACTOR = 30, 4  # A rule is darker than the paper by this much, and by this many times its noise.
_MAX_TILT = 10  # In degrees.


@dataclass
class Page:
    darkness: Pixels
    """0 for the paper, whatever its shade, and 255 for the print. Marks are erased from it as they are read."""
    letter_height: float
    skew: float
    """The direction of its lines, in degrees clockwise."""
    outlines: Sequence[NDArray[np.int32]]
    """The outer contour of each connected component, before anything was erased."""
    boxes: NDArray[np.int32]
    """Their bounding boxes: one row of x0, y0, x1, y1 for each."""
    hole_areas: NDArray[np.float64]
    """The area that each one encloses."""
    unclear: list[Box] = field(default_factory=list)
    """The marks that were seen, but could not be read with confidence."""

    def within(self, box: Box) -> Pixels:
        """A view of the darkness, so writing to it changes the page."""
        x0, y0, x1, y1 = (max(0, edge) for edge in box)
        return self.darkness[y0:y1, x0:x1]

    def shares_row(self, line: RotatedBox, other: RotatedBox) -> bool:
        """A short line's own direction is too uncertain to follow across the page."""
        return is_level(line) and abs(offset(replace(line, angle=self.skew), other.x, other.y)[1]) < line.height / 2

    def erase_component(self, index: int) -> None:
        for thickness in (cv2.FILLED, 3):
            cv2.drawContours(self.darkness, [self.outlines[index]], 0, (0,), thickness)


def binarise(pixels: Pixels, letter_height: float, lines: Sequence[FoundLine]) -> Page:
    letter_height = _checked(letter_height, lines)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels
    coarse = cv2.blur(np.ascontiguousarray(grey[::_PAPER_STEP, ::_PAPER_STEP]), (2, 2))
    span = 2 * round(_PAPER_SPAN * letter_height / _PAPER_STEP / 2) + 1
    paper = cv2.morphologyEx(coarse, cv2.MORPH_CLOSE, np.ones((span, span), np.uint8))
    contrast = cv2.subtract(cv2.resize(paper, grey.shape[::-1]), grey)
    sample = contrast[::3, ::3]
    inked = sample[sample > max(_MIN_CONTRAST, int(sample.max()) // 4)]
    darkness = cv2.convertScaleAbs(contrast, alpha=255 / np.percentile(inked, _PRINT_PERCENTILE) if len(inked) else 1)
    _darken_faint_rules(darkness, letter_height)
    contours, hierarchy = cv2.findContours(ink_of(darkness), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = hierarchy[0, :, 3] if contours else np.zeros(0, np.int32)
    holes, outer = np.flatnonzero(parents >= 0).tolist(), np.flatnonzero(parents < 0).tolist()
    hole_areas = np.bincount(parents[holes], [cv2.contourArea(contours[hole]) for hole in holes], len(contours))
    outlines = [np.asarray(contours[index], np.int32) for index in outer]
    boxes = np.array([cv2.boundingRect(outline) for outline in outlines], np.int32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return Page(darkness, letter_height, _skew(lines), outlines, boxes, hole_areas[outer].astype(np.float64))


def _darken_faint_rules(darkness: Pixels, letter_height: float) -> None:
    """Forms often have their boxes in light grey or a pale colour. A tint is not a rule, nor is a letter's blur."""
    paper, noisy = np.percentile(darkness[::_PAPER_STEP, ::_PAPER_STEP], (25, 60))
    threshold = round(paper + max(_FAINT_RULE, _NOISE_FACTOR * (noisy - paper)))
    # Rules are looked for at half the size, which costs a quarter as much.
    half, unit = np.ascontiguousarray(cv2.dilate(darkness, np.ones((2, 2), np.uint8))[1::2, 1::2]), letter_height / 2
    shaded = (half >= threshold).view(np.uint8)
    blur, tint = cv2.dilate(ink_of(half), np.ones((3, 3), np.uint8)), opened(shaded, *[max(5, unit / 2)] * 2)
    faint = cv2.subtract(shaded, cv2.max(blur, tint))
    if (rules := cv2.max(opened(faint, 1.2 * unit, 1), opened(faint, 1, 1.2 * unit))).any():
        near = cv2.resize(rules, (2 * rules.shape[1], 2 * len(rules)), interpolation=cv2.INTER_NEAREST)
        even = darkness[: len(near), : near.shape[1]]
        even[(near > 0) & (even >= threshold)] = INK


def _checked(letter_height: float, lines: Sequence[FoundLine]) -> float:
    """Ink analysis may take a form's boxes for the typical letter, or the grain of the paper."""
    heights = [rotated_box(line.quad).height for line in lines for _ in re.findall(r"\w{3,}", line.text)]
    by_lines = float(np.median(heights)) / LINE_HEIGHT if heights else letter_height
    return by_lines if max(letter_height / by_lines, by_lines / letter_height) > _MAX_DISAGREEMENT else letter_height


def _skew(lines: Sequence[FoundLine]) -> float:
    boxes = [box for line in lines if is_level(box := rotated_box(line.quad))]
    return float(np.average([box.angle for box in boxes], weights=[box.length**2 + 1 for box in boxes])) if boxes else 0


def ink_of(darkness: Pixels) -> Pixels:
    return (darkness >= INK).view(np.uint8)


def opened(mask: Pixels, width: float, height: float) -> Pixels:
    """The parts of a mask that a rectangle of that size fits into. Its sides are made odd, so that nothing shifts."""
    kernel = np.ones((round(height) | 1, round(width) | 1), np.uint8)
    return cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))


def spans_of(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and the end of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def rotated_box(quad: Quad) -> RotatedBox:
    first, second, third, _ = quad
    angle = math.degrees(math.atan2(second[1] - first[1], second[0] - first[0]))
    x, y = (first[0] + third[0]) / 2, (first[1] + third[1]) / 2
    return RotatedBox(x, y, math.dist(first, second), math.dist(second, third), angle)


def upright_box(box: Box) -> RotatedBox:
    x0, y0, x1, y1 = box
    return RotatedBox((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0)


def offset(box: RotatedBox, x: float, y: float) -> tuple[float, float]:
    """How far a point is from the box's centre: along its text, and down across it."""
    cos, sin = math.cos(math.radians(box.angle)), math.sin(math.radians(box.angle))
    return (x - box.x) * cos + (y - box.y) * sin, (y - box.y) * cos - (x - box.x) * sin


def padded(box: Box, margin: float) -> Box:
    x0, y0, x1, y1 = box
    return x0 - round(margin), y0 - round(margin), x1 + round(margin), y1 + round(margin)


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def scored_words(line: FoundLine) -> list[tuple[Quad, list[float]]]:
    """Each word's corners, and the confidence of its characters."""
    words = re.finditer(r"\S+", line.text)
    return [(quad, line.scores[word.start() : word.end()]) for word, quad in zip(words, line.words, strict=True)]


def is_level(box: RotatedBox) -> bool:
    return abs(box.angle) <= _MAX_TILT


def is_east_asian(lines: Sequence[FoundLine]) -> bool:
    """A lone ideograph is no evidence, since a sign or a box is often read as one."""
    words = (word for line in lines for word in line.text.split())
    return any(len(set(EAST_ASIAN.findall(word)) - set("十一二口区日回")) > 1 for word in words)
