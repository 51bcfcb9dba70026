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
_MIN_PLUS, _MAX_LETTER = 0.55, 4
_MARGIN = 0.25  # It has no ink at all.
_CLEARANCE = 1.8, 0.7  # From any letter, across and down.
_MAX_ROW_GAP, _MIN_CELL_GAP = 12, 3.5
# Ratios.
_MIN_BAR_ASPECT, _MAX_CROSS_ASPECT = 1.35, 1.35
_MIN_BAR_FILL, _MIN_ARM_FILL, _MAX_CROSS_FILL = 0.7, 0.85, 0.6
_ROW_MIDDLE = 0.7  # Of a line's height. A rule under a word is outside it.
_MIN_DARKNESS = 115
_MAX_CELL_WORDS = 4
_LOOKALIKES = str.maketrans("十一二", "+—=")


def read_signs(page: Page, lines: list[FoundLine]) -> list[FoundLine]:
    east_asian = is_east_asian(lines)
    if not east_asian:
        lines = [replace(line, text=line.text.translate(_LOOKALIKES)) for line in lines]
    is_text = re.compile(r"[^\W_]" if east_asian else r"[^\W_].*[^\W_]|[02-9A-HJ-SU-Za-hj-km-su-z]").search
    texts = [(line, box_around(line.quad)) for line in lines if is_text(line.text)]
    shapes = {box: sign for box in _small_components(page, [box for _, box in texts]) if (sign := _sign(page, box))}
    signs = {box: sign for box, sign in shapes.items() if _stands_alone(page, box)}
    cells = [box for line, box in texts if len(line.text.split()) <= _MAX_CELL_WORDS]
    rows = [rotated_box(line.quad) for line, _ in texts]
    added = {}
    for box in _in_columns(list(signs), cells, _MAX_ROW_GAP * page.letter_height):
        place = upright_box(box)
        row = [line for line in rows if page.shares_row(replace(line, height=_ROW_MIDDLE * line.height), place)]
        # The dashes on each side of a page number are not cells.
        if len(row) > 1 or any(
            abs(line.x - place.x) - line.length / 2 > _MIN_CELL_GAP * page.letter_height for line in row
        ):
            wide = upright_box(padded(box, page.letter_height / 3))
            added[box] = line_of(Mark(signs[box], wide), min(line.height for line in row))
    kept = (line for line in lines if is_text(line.text) or not any(overlap(box_around(line.quad), b) for b in added))
    return [*kept, *added.values()]


def _small_components(page: Page, texts: list[Box]) -> list[Box]:
    """Those of a sign's size that lie in no line of text."""
    in_text = np.zeros(page.darkness.shape, np.bool_)
    for x0, y0, x1, y1 in texts:
        in_text[max(0, y0) : y1, max(0, x0) : x1] = True
    widths, heights = (page.boxes[:, 2:] - page.boxes[:, :2]).T / page.letter_height
    xs, ys = (page.boxes[:, :2] + page.boxes[:, 2:]).T // 2
    fits = (widths >= _MIN_WIDTH) & (widths <= _MAX_WIDTH) & (heights <= _MAX_CROSS_ASPECT * widths)
    return [(x0, y0, x1, y1) for x0, y0, x1, y1 in page.boxes[fits & ~in_text[ys, xs]].tolist()]


def _stands_alone(page: Page, box: Box) -> bool:
    """Unlike a piece of a picture, of a dashed rule or of a broken letter. A table's rules may come fairly close."""
    if ink_of(page.within(padded(box, _MARGIN * page.letter_height))).sum() > ink_of(page.within(box)).sum() + 2:
        return False
    reach = np.array(_CLEARANCE) * page.letter_height
    near = page.boxes[((page.boxes[:, :2] < box[2:] + reach) & (page.boxes[:, 2:] > box[:2] - reach)).all(axis=1)]
    sizes = (near[:, 2:] - near[:, :2]).max(axis=1) / page.letter_height
    return bool(np.count_nonzero((sizes >= _MIN_WIDTH) & (sizes <= _MAX_LETTER)) == 1)


def _sign(page: Page, box: Box) -> str | None:
    darkness = page.within(box)
    ink, (height, width) = ink_of(darkness), darkness.shape
    if darkness.max() < _MIN_DARKNESS:
        return None
    if height <= _MAX_THICKNESS * page.letter_height and width >= _MIN_BAR_ASPECT * height:
        if ink.sum() < _MIN_BAR_FILL * width * np.percentile(ink.sum(axis=0), 75):
            return None
        return "-" if width <= _MAX_MINUS * page.letter_height else "—"
    if (
        height < max(5, _MIN_PLUS * page.letter_height)
        or ink.mean() > _MAX_CROSS_FILL
        or width > _MAX_CROSS_ASPECT * height
    ):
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
