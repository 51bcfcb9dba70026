"""Coloured stamps over print. The two inks are separated by their colours, and each is read without the other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pagefleet.ocr.image.ink import analyse_ink
from pagefleet.ocr.image.text_lines import FoundLine, read_lines
from pagefleet.ocr.marks.page import offset, opened, overlap, rotated_box, scored_words
from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Quad, box_around

_STEP = 4  # Colour is looked for at every fourth pixel.
_MIN_CHROMA = 45  # In grey levels, between the lightest and the darkest channel.
_MAX_STAMPS = 6
# In letter heights.
_MIN_SIDE, _MAX_GAP, _MAX_STROKE = 2.5, 2, 1.5
# Ratios.
_DARK = 0.7  # Of the paper's level.
_MAX_INKED, _MAX_SOLID = 0.45, 0.2  # Of the area, and of its ink. With more, it is a tint or a photo.
_MAX_OTHER_HUES = 0.2
_MIN_CONTACT = 0.015  # Of the coloured ink, that print touches.
_MIN_PRINT_UNDER = 0.015  # Of the area of one of the stamp's lines.
_MIN_BORDER = 0.6  # Of the stamp's outline.
# Confidences: of a line, and of each character.
_LEGIBLE, _SURE_LINE = 0.5, 0.95
_SURE_STAMP, _SURE_PRINT = 0.85, 0.6


@dataclass(frozen=True)
class Stamp:
    box: Box
    lines: list[FoundLine]

    def is_unclear(self, printed: list[FoundLine]) -> bool:
        """Whether its own text, or a printed word under it, was read with low confidence."""
        words = (word for line in printed for word in scored_words(line))
        under = [min(scores) for quad, scores in words if overlap(box_around(quad), self.box)]
        return min(min(line.scores) for line in self.lines) < _SURE_STAMP or min(under, default=1) < _SURE_PRINT


def lift_stamps(pixels: Pixels, letter_height: float) -> tuple[Pixels, list[Stamp]]:
    """The page without the stamps that lie over its print, and what they say."""
    stamps: list[Stamp] = []
    if pixels.ndim == 2:
        return pixels, stamps
    coarse = np.ascontiguousarray(pixels[::_STEP, ::_STEP])
    paper = np.maximum(1, np.median(coarse[::_STEP, ::_STEP], axis=(0, 1))).astype(np.float32)
    for box in _coloured_areas(coarse, paper, letter_height):
        area = np.s_[box[1] : box[3], box[0] : box[2]]
        inks = _unmixed(pixels[area], paper, letter_height)
        if inks and (lines := _read_stamp(*inks)):
            pixels = pixels.copy()
            pixels[area] = ((1 - inks[0][..., None]) * paper).astype(np.uint8)
            stamps.append(Stamp(box, [_moved(line, box) for line in _in_order(lines)]))
    return pixels, stamps


def _coloured_areas(coarse: Pixels, paper: NDArray[np.float32], letter_height: float) -> Iterator[Box]:
    red, green, blue = cv2.split(cv2.transform(coarse, np.diag(paper.min() / paper)))
    lightest = cv2.max(cv2.max(red, green), blue)
    chroma = cv2.subtract(lightest, cv2.min(cv2.min(red, green), blue))
    coloured, gap = (chroma >= _MIN_CHROMA).view(np.uint8), round(_MAX_GAP * letter_height / _STEP) | 1
    inked = coloured | (lightest < _DARK * paper.min())
    joined = cv2.dilate(coloured, np.ones((gap, gap), np.uint8))
    outlines = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    for outline in sorted(outlines, key=cv2.contourArea, reverse=True)[:_MAX_STAMPS]:
        x, y, width, height = cv2.boundingRect(outline)
        part, stroke = inked[y : y + height, x : x + width], _MAX_STROKE * letter_height / _STEP
        is_large = (min(width, height) - gap) * _STEP >= _MIN_SIDE * letter_height
        if is_large and part.mean() <= _MAX_INKED and opened(part, stroke, stroke).sum() <= _MAX_SOLID * part.sum():
            yield x * _STEP, y * _STEP, (x + width) * _STEP, (y + height) * _STEP


def _unmixed(pixels: Pixels, paper: NDArray[np.float32], letter_height: float) -> tuple[Pixels, Pixels] | None:
    """How much black ink and how much coloured ink each pixel has, from 0 to 1. None unless the two cross."""
    absorbed = 1 - pixels.astype(np.float32) / paper
    grey = absorbed @ np.full(3, 1 / 3, np.float32)
    tint = absorbed - grey[..., None]
    strength = np.sqrt(np.einsum("ijk,ijk->ij", tint, tint))
    coloured = strength >= max(_MIN_CHROMA / 400, np.percentile(strength[::2, ::2], 99.5) / 2)
    if not coloured.any():
        return None
    hue = np.median(tint[coloured], axis=0)
    colour = tint @ hue / max(1e-6, hue @ hue)
    if np.mean(colour[coloured] < 0.3) > _MAX_OTHER_HUES:
        return None
    black = np.clip(grey - np.clip(colour, 0, None) * np.median(grey[coloured]), 0, 1)
    # JPEG keeps colour at half the resolution, which leaves a dark seam in coloured strokes. Print is darker still.
    printed = (black > 0.4) & (colour < 0.35)
    contact = coloured & (cv2.dilate(printed.view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    if contact.sum() < max(_MIN_CONTACT * coloured.sum(), letter_height):
        return None
    return black, np.clip(colour, 0, 1)


def _read_stamp(black: Pixels, colour: Pixels) -> list[FoundLine]:
    """Nothing if the coloured ink is a signature, a rule, a pen's tick, or coloured print beside the black."""
    printed = ((black > 0.4) & (colour < 0.35)).view(np.uint8)
    # Print cuts gaps into the stamp's strokes. They are filled from the colour around them.
    hidden = cv2.dilate((black > 0.25).view(np.uint8), np.ones((3, 3), np.uint8))
    known = 1 - hidden.astype(np.float32)
    around = cv2.GaussianBlur(colour * known, (0, 0), 2) / np.maximum(1e-3, cv2.GaussianBlur(known, (0, 0), 2))
    layer = (255 * (1 - np.clip(np.where(hidden, np.maximum(around, colour), colour), 0, 1))).astype(np.uint8)
    lines = read_lines(layer, analyse_ink(Image.fromarray(layer)).ink)
    lines = [line for line in lines if line.score >= _LEGIBLE and sum(map(str.isalnum, line.text)) > 1]
    is_over_print = any(_share_inside(printed, line.quad) >= _MIN_PRINT_UNDER for line in lines)
    is_type = any(line.score >= _SURE_LINE and len(line.text) > 3 for line in lines)
    return lines if is_over_print and (is_type or _has_border(colour)) else []


def _share_inside(mask: Pixels, quad: Quad) -> float:
    """Of the middle of a line's box, since its edges may touch the lines above and below."""
    corners = np.array(quad)
    middle = corners + (corners[::-1] - corners) / 4
    return cv2.mean(mask, cv2.fillPoly(np.zeros_like(mask), [middle.round().astype(np.int32)], (1,)))[0]


def _has_border(colour: Pixels) -> bool:
    inked = (colour > 0.5).view(np.uint8)
    outline = cv2.polylines(np.zeros_like(inked), [cv2.convexHull(cv2.findNonZero(inked))], True, (1,))
    return cv2.mean(cv2.dilate(inked, np.ones((7, 7), np.uint8)), outline)[0] >= _MIN_BORDER


def _in_order(lines: list[FoundLine]) -> list[FoundLine]:
    """From the stamp's own top down, whichever way it is turned."""
    longest = rotated_box(max(lines, key=lambda line: len(line.text)).quad)

    def position(line: FoundLine) -> tuple[int, float]:
        along, down = offset(longest, *np.mean(line.quad, axis=0))
        return round(2 * down / longest.height), along

    return sorted(lines, key=position)


def _moved(line: FoundLine, origin: Box) -> FoundLine:
    def move(quad: Quad) -> Quad:
        return [(x + origin[0], y + origin[1]) for x, y in quad]

    return replace(line, quad=move(line.quad), words=[move(word) for word in line.words])
