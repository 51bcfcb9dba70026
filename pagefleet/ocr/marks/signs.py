"""Table cells that hold only a plus or a minus. The detector misses most, and the recogniser reads + as 十."""

import re
from dataclasses import replace

import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.page import Page, ink_of, is_east_asian, overlap, padded, rotated_box, upright_box
from pagefleet.ocr.marks.splicing import Mark, line_of
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import box_around

# In letter heights.
_MIN_WIDTH, _MAX_MINUS, _MAX_WIDTH = 0.25, 1.6, 2.6
_MAX_THICKNESS = 0.36
_MIN_LETTER, _MAX_LETTER = _MIN_WIDTH, 4  # Of the ink that must keep clear of a sign. Specks and rules may come closer.
_CLEARANCE = 0.7
_MAX_ROW_GAP, _MIN_CELL_GAP = 12, 3.5
# Ratios.
_MIN_BAR_ASPECT, _MAX_CROSS_ASPECT = 1.35, 1.35
_MIN_BAR_FILL, _MIN_ARM_FILL = 0.65, 0.85
_ROW_MIDDLE = 0.7  # Of a line's height. A rule under a word is outside it.
_MIN_DARKNESS = 150
_MAX_CELL_WORDS = 4
_LOOKALIKES = str.maketrans("十一", "+—")


def read_signs(page: Page, lines: list[FoundLine]) -> list[FoundLine]:
    east_asian = is_east_asian(lines)
    if not east_asian:
        lines = [replace(line, text=line.text.translate(_LOOKALIKES)) for line in lines]
    is_text = re.compile(r"[^\W_]" if east_asian else r"[^\W_].*[^\W_]|[02-9A-HJ-SU-Za-hj-km-su-z]").search
    texts = [(line, box_around(line.quad)) for line in lines if is_text(line.text)]
    signs = {box: sign for box in _lone_components(page, [box for _, box in texts]) if (sign := _sign(page, box))}
    cells = [box for line, box in texts if len(line.text.split()) <= _MAX_CELL_WORDS]
    rows = [rotated_box(line.quad) for line, _ in texts]
    added = {}
    for box in _in_columns(list(signs), cells, _MAX_ROW_GAP * page.letter_height):
        sign = upright_box(box)
        row = [line for line in rows if page.shares_row(replace(line, height=_ROW_MIDDLE * line.height), sign)]
        # The dashes on each side of a page number are not cells.
        if len(row) > 1 or any(abs(line.x - sign.x) - line.length / 2 > _MIN_CELL_GAP * page.letter_height for line in row):
            wide = upright_box(padded(box, page.letter_height / 3))
            added[box] = line_of(Mark(signs[box], wide), min(line.height for line in row))
    kept = (line for line in lines if is_text(line.text) or not any(overlap(box_around(line.quad), b) for b in added))
    return [*kept, *added.values()]


def _lone_components(page: Page, texts: list[Box]) -> list[Box]:
    """Those of a sign's size that lie in no line of text, and have no letter near them."""
    sides = (page.boxes[:, 2:] - page.boxes[:, :2]) / page.letter_height
    letters = page.boxes[(sides.max(axis=1) >= _MIN_LETTER) & (sides.max(axis=1) <= _MAX_LETTER)]
    fits = (sides[:, 0] >= _MIN_WIDTH) & (sides[:, 0] <= _MAX_WIDTH) & (sides[:, 1] <= _MAX_CROSS_ASPECT * sides[:, 0])
    boxes = page.boxes[fits]
    for text in texts:
        centres = (boxes[:, :2] + boxes[:, 2:]) // 2
        boxes = boxes[((centres < text[:2]) | (centres > text[2:])).any(axis=1)]
    gap = _CLEARANCE * page.letter_height
    return [
        (x0, y0, x1, y1)
        for x0, y0, x1, y1 in boxes.tolist()
        if ((letters[:, :2] < (x1 + gap, y1 + gap)) & (letters[:, 2:] > (x0 - gap, y0 - gap))).all(axis=1).sum() == 1
    ]


def _sign(page: Page, box: Box) -> str | None:
    darkness = page.within(box)
    ink, (height, width) = ink_of(darkness), darkness.shape
    if darkness.max() < _MIN_DARKNESS:
        return None
    if height <= _MAX_THICKNESS * page.letter_height and width >= _MIN_BAR_ASPECT * height:
        is_bar = ink.mean(axis=1).max() >= _MIN_ARM_FILL and ink.mean() >= _MIN_BAR_FILL
        return None if not is_bar else "-" if width <= _MAX_MINUS * page.letter_height else "—"
    if height < 5 or width > _MAX_CROSS_ASPECT * height:
        return None
    rows, columns = height // 3, width // 3
    arms = ink[rows:-rows].any(axis=0).mean(), ink[:, columns:-columns].any(axis=1).mean()
    corners = np.delete(np.delete(ink, np.s_[rows:-rows], axis=0), np.s_[columns:-columns], axis=1)
    return "+" if min(arms) >= _MIN_ARM_FILL and corners.mean() < 0.05 else None


def _in_columns(signs: list[Box], cells: list[Box], max_gap: float) -> list[Box]:
    """The signs that are above or below a cell, or a sign that is. A stray dash in the margin is neither."""
    found: list[Box] = []
    while cells:
        columns = [(x0, round(y0 - max_gap), x1, round(y1 + max_gap)) for x0, y0, x1, y1 in cells]
        cells = [sign for sign in signs if sign not in found and any(overlap(sign, column) for column in columns)]
        found += cells
    return found
