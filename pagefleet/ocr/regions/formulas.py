"""Writing the pieces of an equation from left to right, with the fraction bars and lone signs that no line holds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from PIL import Image

from pagefleet.ocr.regions.graphics import Mask
from pagefleet.ocr.regions.region import Region, clusters, is_mostly_in
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose, typical_height

# In line heights.
_MIN_SIGN, _MAX_SIGN = 0.25, 1
_BOX_MARGIN = 0.3  # A detector's box is wider than its text.
_ROW_OVERLAP = 0.15
_MIN_SYMBOL, _MAX_SYMBOL_DISTANCE = 0.3, 1

_MIN_SYMBOL_SCORE = 0.8
_SIGNS = frozenset("+-−=十一二三")
_MIN_BAR_ASPECT, _MIN_ARM_FILL, _MAX_CROSS_FILL = 3, 0.85, 0.45


def with_signs(image: Image.Image, pieces: Sequence[Line]) -> list[Line]:
    """The recogniser reads a lone sign as a Chinese numeral, or with little confidence. Its shape settles it."""
    signs = [_sign(image, piece.bbox, typical_height(pieces)) if piece.text in _SIGNS else "" for piece in pieces]
    return [replace(piece, text=sign, score=1) if sign else piece for piece, sign in zip(pieces, signs, strict=True)]


def write_formula(image: Image.Image, pieces: list[Line]) -> str:
    unit = typical_height(pieces)
    rows = clusters([piece.bbox for piece in pieces], image.width, -_ROW_OVERLAP * unit)
    row_of = {id(piece): max(rows, key=lambda row: _shared_height(row, piece.bbox)) for piece in pieces}
    return "\n".join(
        _row(image, [piece for piece in pieces if row_of[id(piece)] == row], unit)
        for row in sorted(set(row_of.values()), key=lambda row: row[1])
    )


def has_unread_symbol(image: Image.Image, equation: Region, page_lines: list[Line]) -> bool:
    """Whether a piece was read badly, or there is ink in no line that is neither a bar nor a plus."""
    if any(piece.score < _MIN_SYMBOL_SCORE for piece in with_signs(image, equation.lines)):
        return True
    unit, (x0, y0, x1, y1) = typical_height(equation.lines), equation.box
    margin = round(_MAX_SYMBOL_DISTANCE * unit)
    left, top = max(0, x0 - margin), max(0, y0 - margin)
    ink = _ink(image, (left, top, min(image.width, x1 + margin), min(image.height, y1 + margin)))
    for x, y, across, down, _ in cv2.connectedComponentsWithStats(ink)[2][1:].tolist():
        is_whole = x > 0 and y > 0 and x + across < ink.shape[1] and y + down < ink.shape[0]
        is_symbol = is_whole and down >= _MIN_SYMBOL * unit and not _is_cross(ink[y : y + down, x : x + across])
        box = left + x, top + y, left + x + across, top + y + down
        if is_symbol and not any(is_mostly_in(box, line.bbox) for line in page_lines):
            return True
    return False


def _shared_height(one: Box, other: Box) -> int:
    return min(one[3], other[3]) - max(one[1], other[1])


def _row(image: Image.Image, pieces: list[Line], unit: float) -> str:
    stacks: list[list[Line]] = []
    for piece in sorted(pieces, key=lambda piece: piece.left):
        if not (stacks and any(2 * piece.overlap(other) > min(piece.width, other.width) for other in stacks[-1])):
            stacks.append([])
        stacks[-1].append(piece)
    row = enclose([piece.bbox for piece in pieces])
    terms = [_term(image, stacks[0], unit)]
    for before, after in pairwise(stacks):
        gap = max(piece.bbox[2] for piece in before), row[1], min(piece.bbox[0] for piece in after), row[3]
        sign = _sign(image, gap, unit)
        is_read = terms[-1].endswith(sign) or any(piece.text.startswith(sign) for piece in after)
        terms += [*([] if is_read else [sign]), _term(image, after, unit)]
    return " ".join(terms)


def _term(image: Image.Image, stack: list[Line], unit: float) -> str:
    stack = sorted(stack, key=lambda piece: piece.middle)
    if len(stack) == 2 and _is_fraction(image, stack[0], stack[1], unit):
        return "/".join(
            piece.text if piece.text.isdecimal() or len(piece.text) == 1 else f"({piece.text})" for piece in stack
        )
    return " ".join(piece.text for piece in stack)


def _is_fraction(image: Image.Image, upper: Line, lower: Line, unit: float) -> bool:
    """Whether an unbroken bar between two pieces is as wide as both."""
    left, _, right, _ = enclose([upper.bbox, lower.bbox])
    margin = min(round(_BOX_MARGIN * unit), (right - left) // 3)
    top, bottom = ((piece.bbox[1] + piece.bbox[3]) // 2 for piece in (upper, lower))
    if bottom <= top or right - left <= 2 * margin:
        return False
    ink = cv2.dilate(_ink(image, (left + margin, top, right - margin, bottom)), np.ones((3, 1)))
    return bool(ink.all(axis=1).any())


def _sign(image: Image.Image, gap: Box, unit: float) -> str:
    """The plus, minus or equals sign that is alone in a gap, or nothing."""
    if gap[2] - gap[0] < _MIN_SIGN * unit or gap[3] <= gap[1]:
        return ""
    margin = round(_BOX_MARGIN * unit)
    ink = _ink(image, (max(0, gap[0] - margin), gap[1], min(image.width, gap[2] + margin), gap[3]))
    inner = margin, 0, ink.shape[1] - margin, ink.shape[0]
    shapes = [
        ink[y : y + down, x : x + across]
        for x, y, across, down, _ in cv2.connectedComponentsWithStats(ink)[2][1:].tolist()
        if max(across, down) >= _MIN_SIGN * unit and is_mostly_in((x, y, x + across, y + down), inner)
    ]
    if any(shape.shape[1] > _MAX_SIGN * unit for shape in shapes):
        return ""
    if all(shape.shape[1] >= _MIN_BAR_ASPECT * shape.shape[0] for shape in shapes):
        return {1: "−", 2: "="}.get(len(shapes), "")
    return "+" if len(shapes) == 1 and _is_cross(shapes[0]) else ""


def _is_cross(shape: Mask) -> bool:
    def has_arm(lines: Mask) -> bool:
        return bool(lines[len(lines) // 3 : len(lines) - len(lines) // 3].mean(axis=1).max() >= _MIN_ARM_FILL)

    return shape.mean() < _MAX_CROSS_FILL and has_arm(shape) and has_arm(shape.T)


def _ink(image: Image.Image, box: Box) -> Mask:
    grey = np.asarray(image.crop(box).convert("L"))
    return np.asarray(grey < 0.7 * np.percentile(grey, 90)).view(np.uint8)
