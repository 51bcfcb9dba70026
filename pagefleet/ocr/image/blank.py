"""Whether a page is empty paper. Calling print blank loses it in silence, so whatever is in doubt is not blank."""

import re
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Survey
from pagefleet.ocr.image.samples import Spot, letters_read, spots

# Contrasts are in grey levels, and sizes in pixels at the ink's working size.
_DARKEST_PAPER = 60
# As shares of the paper's shade: the most that shows through legibly, and the most that may go unexplained.
_FAINT, _BARELY_THERE = 0.25, 0.15
_LARGEST_SPECK = (14, 7)  # Wide and high: lower than any letter.
_LARGEST_GRAIN, _LARGEST_DUST, _SMALLEST_HOLE, _LARGEST_HOLE = 4, 14, 22, 80
_BORDER_REACH = 8
_SMALLEST_SHEET = 500
# As shares of the page's shorter side.
_EDGE, _MARGIN, _LONG = 0.015, 0.15, 0.25
_SPOTS, _FEWEST_LETTERS, _MOST_DIGITS = 8, 4, 6
# The steepest step within a mark of print, for its contrast. Paper blurs what shows through it.
_SOFTEST_PRINT = 0.36


def is_blank(page: Survey) -> bool:
    """Grain, dust, punched holes, a scanner's borders and streaks, and what shows through the paper are no print."""
    dark = page.paper < 0.6 * page.shade
    margin = round(_MARGIN * min(dark.shape))
    if page.shade < _DARKEST_PAPER or dark[margin : -margin or None, margin : -margin or None].any():
        return False
    outline = _outline_of_surround(dark)
    faint = np.zeros(len(page.ink.marks), np.bool_)
    for index in np.flatnonzero(_above_specks(page)).tolist():
        if not (_is_dirt(page, index) or _is_border(page, index, outline)):
            if page.ink.strengths[index] >= _FAINT * page.shade:
                return False
            faint[index] = True
    return not faint.any() or _shows_through(page, faint)


def _outline_of_surround(dark: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of what is dark and reaches the page's edge. A dark band or box has paper on its far side too."""
    _, areas = cv2.connectedComponents(dark.view(np.uint8))
    edges = [areas[0], areas[-1], areas[:, 0], areas[:, -1]]
    surround = np.isin(
        areas, [area for edge in edges for area in np.unique(edge) if area and (edge == area).mean() > 0.1]
    )
    corners = [area for area in areas[:: len(areas) - 1 or 1, :: areas.shape[1] - 1 or 1].ravel() if area]
    surround |= np.isin(areas, corners)
    return cv2.morphologyEx(surround.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((_BORDER_REACH,) * 2, np.uint8)) > 0


def has_faded_lines(page: Survey) -> bool:
    """On an upright page, beside darker print."""
    faded = page.ink.strengths < _FAINT * page.shade
    lines = sorted(replace(page.ink, printed=faded).lines_outside([]), key=lambda box: box[0] - box[2])
    middles = ((((x0 + x1) / 2, (y0 + y1) / 2), 0.7 * (y1 - y0)) for x0, y0, x1, y1 in lines[: _SPOTS // 2])
    return any(len(letters_read(page, spot, 0)) > _FEWEST_LETTERS for spot in middles)


def has_faint_print(page: Survey) -> bool:
    """Print that can be read; or one line alone, which may be in a script that the recogniser lacks."""
    lines = page.ink.lines_outside([])
    if len(lines) == 1 and len(page.ink.words_outside(lines)) <= _MOST_DIGITS:
        (x0, y0, x1, y1), *_ = lines
        if _most_letters(page, (((x0 + x1) / 2, (y0 + y1) / 2), 0.7 * (y1 - y0)), True) < _FEWEST_LETTERS:
            return True
    return _is_legible(page)


def _is_legible(page: Survey) -> bool:
    marks = _above_specks(page)
    digits = spots(page, marks, _SPOTS) if marks.sum() <= _MOST_DIGITS else []
    return any(re.search("[2-9]|[0-9]{2}", letters_read(page, spot, 0)) for spot in digits) or _has_words(page, marks)


def _has_words(page: Survey, marks: NDArray[np.bool_]) -> bool:
    """One real line may stand among many that show through, so the darkest marks get a look of their own."""
    darkest = marks & (page.ink.strengths >= 0.85 * page.ink.strengths[marks].max(initial=0))
    return any(
        (forwards := _most_letters(page, spot)) >= _FEWEST_LETTERS and forwards > _most_letters(page, spot, True) + 1
        for spot in dict.fromkeys(spots(page, darkest, _SPOTS // 2) + spots(page, marks, _SPOTS))
    )


def _most_letters(page: Survey, spot: Spot, mirrored: bool = False) -> int:
    return max(len(letters_read(page, spot, angle, mirrored)) for angle in (0, 90, 180, 270))


def _above_specks(page: Survey) -> NDArray[np.bool_]:
    return np.asarray((page.ink.marks[:, 2:] - page.ink.marks[:, :2] > _LARGEST_SPECK).any(axis=1))


def _is_dirt(page: Survey, index: int) -> bool:
    """Letters are strokes. Grain is loose points, and dust and holes are solid and round."""
    x0, y0, x1, y1 = page.ink.marks[index].tolist()
    size, (height, width) = max(x1 - x0, y1 - y0), page.owners.shape
    in_margin = min(x1, y1, width - x0, height - y0) < _MARGIN * min(height, width)
    if size > _LARGEST_DUST and not (in_margin and _SMALLEST_HOLE <= size <= _LARGEST_HOLE):
        return False
    left, top, right, bottom = (round(edge / page.ink.scale) for edge in (x0, y0, x1, y1))
    contrast = np.abs(page.grey[top:bottom, left:right].astype(np.int16) - page.shade)
    _, _, pieces, _ = cv2.connectedComponentsWithStats((2 * contrast >= contrast.max()).view(np.uint8))
    _, _, wide, high, area = max(pieces[1:].tolist(), key=lambda piece: piece[4])
    if max(wide, high) * page.ink.scale <= _LARGEST_GRAIN:
        return bool(size <= _LARGEST_DUST and area < 0.1 * contrast.size)
    return bool(max(wide, high) <= 1.25 * min(wide, high) and area >= 0.72 * wide * high)


def _is_border(page: Survey, index: int, outline_of_dark: NDArray[np.bool_]) -> bool:
    height, width = page.owners.shape
    side = min(height, width)
    x0, y0, x1, y1 = page.ink.marks[index].tolist()
    ys, xs = np.nonzero(page.owners[y0:y1, x0:x1] == index)
    xs, ys, length = xs + x0, ys + y0, max(x1 - x0, y1 - y0)
    from_edge = np.minimum(np.minimum(xs, width - 1 - xs), np.minimum(ys, height - 1 - ys))
    if side < _SMALLEST_SHEET:  # A cutting, whose print may reach its edges.
        return False
    if (from_edge.max() <= _EDGE * side and (from_edge.min() <= 1 or length > _LARGEST_HOLE)) or outline_of_dark[
        ys, xs
    ].mean() > 0.2:
        return True
    if length < _LONG * side:
        return False
    is_streak = min(cv2.minAreaRect(np.column_stack([xs, ys]).astype(np.float32))[1]) <= _LARGEST_SPECK[1]
    is_frame = min(x1 - x0, y1 - y0) > _LONG * side
    return bool(
        is_streak or (from_edge.max() <= _MARGIN * side and (is_frame or np.median(from_edge) <= len(xs) / length))
    )


def _shows_through(page: Survey, faint: NDArray[np.bool_]) -> bool:
    if _is_legible(page):
        return False
    if sum(_most_letters(page, spot, True) >= _FEWEST_LETTERS for spot in spots(page, faint, _SPOTS // 2)) >= 2:
        return True
    if np.percentile(page.ink.strengths[faint], 90) > _BARELY_THERE * page.shade:
        return False
    # Print in a script that the recogniser lacks, or too short to judge, is still sharp.
    steps = cv2.morphologyEx(page.contrast, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    steepest, owned = np.zeros(len(faint), np.uint8), page.owners >= 0
    np.maximum.at(steepest, page.owners[owned], steps[owned])
    return float(np.median(steepest[faint] / 2 / page.ink.strengths[faint])) < _SOFTEST_PRINT
