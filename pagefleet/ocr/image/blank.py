"""Blank page detection. Calling a printed page blank loses its text silently, so an uncertain page is not blank."""

import re
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import InkAnalysis
from pagefleet.ocr.image.probes import Probe, choose_probes, probe_on_line, read_probe

# These thresholds were set by inspection, not measured. The synthetic blank and barely printed pages in
# tests/unit/test_blank.py are the cases that they must get right.

_MIN_BACKGROUND_LEVEL = 60  # A grey level. A darker page is not empty paper.
# As fractions of the background level.
_DARK_AREA = 0.6
_MAX_SHOW_THROUGH = 0.25  # The contrast of show-through that can be read in a mirror.
_MAX_ILLEGIBLE_SHOW_THROUGH = 0.15  # For nine in ten of its components.

# In pixels at the ink analysis's working size.
_MAX_SPECK_WIDTH, _MAX_SPECK_HEIGHT = 14, 7  # Lower than any letter.
_MAX_NOISE_SIZE, _MAX_DUST_SIZE = 4, 14
_MIN_HOLE_SIZE, _MAX_HOLE_SIZE = 22, 80
_BORDER_KERNEL = 8
_MIN_FULL_PAGE_SIDE = 500  # A smaller image is a clipping, whose print may reach its edges.

# As fractions of the page's shorter side.
_EDGE_WIDTH, _MARGIN_WIDTH, _MIN_BORDER_LENGTH = 0.015, 0.15, 0.25

_MAX_NOISE_FILL, _MIN_DISC_FILL = 0.1, 0.72  # Fractions of a bounding box. A perfect disc fills 0.79.
_MAX_DISC_ASPECT = 1.25
_MIN_EDGE_CONTACT = 0.1  # The fraction of a page edge that a dark border covers.
_MIN_OUTLINE_OVERLAP = 0.2  # The fraction of a component's pixels that lie on a dark border's outline.
_DARKEST_RATIO = 0.85  # Of the greatest contrast on the page.
# The steepest gradient in a printed component, over its contrast. Paper blurs what shows through it.
_MIN_PRINT_SHARPNESS = 0.36

_PROBES, _MIN_MIRRORED_PROBES = 8, 2
_MIN_LETTERS = 4  # Recognised at one probe, for it to count as text.
_MAX_ISOLATED_ITEMS = 6  # The components of a lone number, or the words of a lone line.


def is_blank(page: InkAnalysis) -> bool:
    """Noise, dust, punched holes, a scanner's borders and streaks, and show-through do not count as print."""
    dark = page.background < _DARK_AREA * page.background_level
    margin = round(_MARGIN_WIDTH * min(dark.shape))
    has_dark_area = dark[margin : -margin or None, margin : -margin or None].any()
    if page.background_level < _MIN_BACKGROUND_LEVEL or has_dark_area:
        return False
    outline = _border_outline(dark)
    faint = np.zeros(len(page.ink.components), np.bool_)
    for index in np.flatnonzero(_larger_than_specks(page)).tolist():
        if not (_is_dirt(page, index) or _is_border(page, index, outline)):
            if page.ink.contrasts[index] >= _MAX_SHOW_THROUGH * page.background_level:
                return False
            faint[index] = True
    return not faint.any() or _is_show_through(page, faint)


def _border_outline(dark: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The outline of the dark areas along the page's edges. A printed band that only touches an edge is not one."""
    _, areas = cv2.connectedComponents(dark.view(np.uint8))
    edges = [areas[0], areas[-1], areas[:, 0], areas[:, -1]]
    along_edges = [area for edge in edges for area in np.unique(edge) if (edge == area).mean() > _MIN_EDGE_CONTACT]
    in_corners = [edge[end] for edge in edges for end in (0, -1)]
    border = dark & np.isin(areas, along_edges + in_corners)
    return cv2.morphologyEx(border.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((_BORDER_KERNEL,) * 2, np.uint8)) > 0


def has_faded_lines(page: InkAnalysis) -> bool:
    """Whether an upright page has legible faded lines beside its darker print."""
    faded = page.ink.contrasts < _MAX_SHOW_THROUGH * page.background_level
    longest_first = sorted(replace(page.ink, is_print=faded).lines_outside([]), key=lambda box: box[0] - box[2])
    return any(len(read_probe(page, probe_on_line(line), 0)) > _MIN_LETTERS for line in longest_first[: _PROBES // 2])


def has_faint_print(page: InkAnalysis) -> bool:
    """Whether there is legible print, or a lone line, which may be in a script that the recogniser lacks."""
    lines = page.ink.lines_outside([])
    is_lone_line = len(lines) == 1 and len(page.ink.words_outside(lines)) <= _MAX_ISOLATED_ITEMS
    if is_lone_line and _letter_count(page, probe_on_line(lines[0]), mirrored=True) < _MIN_LETTERS:
        return True
    return _is_legible(page)


def _is_legible(page: InkAnalysis) -> bool:
    candidates = _larger_than_specks(page)
    probes = choose_probes(page, candidates, _PROBES) if candidates.sum() <= _MAX_ISOLATED_ITEMS else []
    has_number = any(re.search("[2-9]|[0-9]{2}", read_probe(page, probe, 0)) for probe in probes)
    return has_number or _has_words(page, candidates)


def _has_words(page: InkAnalysis, candidates: NDArray[np.bool_]) -> bool:
    """One real line may stand among many that show through, so the darkest components get probes of their own."""
    darkest = candidates & (page.ink.contrasts >= _DARKEST_RATIO * page.ink.contrasts[candidates].max(initial=0))
    probes = choose_probes(page, darkest, _PROBES // 2) + choose_probes(page, candidates, _PROBES)
    return any(
        (count := _letter_count(page, probe)) >= _MIN_LETTERS and count > _letter_count(page, probe, mirrored=True) + 1
        for probe in dict.fromkeys(probes)
    )


def _letter_count(page: InkAnalysis, probe: Probe, *, mirrored: bool = False) -> int:
    """The most letters that are recognised at any of the four rotations."""
    return max(len(read_probe(page, probe, angle, mirrored)) for angle in (0, 90, 180, 270))


def _larger_than_specks(page: InkAnalysis) -> NDArray[np.bool_]:
    sides = page.ink.components[:, 2:] - page.ink.components[:, :2]
    return np.asarray((sides > (_MAX_SPECK_WIDTH, _MAX_SPECK_HEIGHT)).any(axis=1))


def _is_dirt(page: InkAnalysis, index: int) -> bool:
    """Letters are made of strokes. Noise is loose points, and dust and punched holes are solid and round."""
    x0, y0, x1, y1 = box = page.ink.components[index].tolist()
    size, (height, width) = max(x1 - x0, y1 - y0), page.labels.shape
    in_margin = min(x1, y1, width - x0, height - y0) < _MARGIN_WIDTH * min(height, width)
    could_be_hole = in_margin and _MIN_HOLE_SIZE <= size <= _MAX_HOLE_SIZE
    if size > _MAX_DUST_SIZE and not could_be_hole:
        return False
    left, top, right, bottom = page.ink.to_page(box)
    contrast = np.abs(page.grey[top:bottom, left:right].astype(np.int16) - page.background_level)
    _, _, pieces, _ = cv2.connectedComponentsWithStats((2 * contrast >= contrast.max()).view(np.uint8))
    _, _, wide, high, area = max(pieces[1:].tolist(), key=lambda piece: piece[4])
    if max(wide, high) * page.ink.scale <= _MAX_NOISE_SIZE:
        return bool(size <= _MAX_DUST_SIZE and area < _MAX_NOISE_FILL * contrast.size)
    return bool(max(wide, high) <= _MAX_DISC_ASPECT * min(wide, high) and area >= _MIN_DISC_FILL * wide * high)


def _is_border(page: InkAnalysis, index: int, border_outline: NDArray[np.bool_]) -> bool:
    height, width = page.labels.shape
    if (side := min(height, width)) < _MIN_FULL_PAGE_SIDE:
        return False
    x0, y0, x1, y1 = page.ink.components[index].tolist()
    ys, xs = np.nonzero(page.labels[y0:y1, x0:x1] == index)
    xs, ys, length = xs + x0, ys + y0, max(x1 - x0, y1 - y0)
    from_edge = np.minimum(np.minimum(xs, width - 1 - xs), np.minimum(ys, height - 1 - ys))
    hugs_edge = from_edge.max() <= _EDGE_WIDTH * side and (from_edge.min() <= 1 or length > _MAX_HOLE_SIZE)
    if hugs_edge or border_outline[ys, xs].mean() > _MIN_OUTLINE_OVERLAP:
        return True
    if length < _MIN_BORDER_LENGTH * side:
        return False
    is_streak = min(cv2.minAreaRect(np.column_stack([xs, ys]).astype(np.float32))[1]) <= _MAX_SPECK_HEIGHT
    in_margin = from_edge.max() <= _MARGIN_WIDTH * side
    is_frame = min(x1 - x0, y1 - y0) > _MIN_BORDER_LENGTH * side
    is_band_on_edge = np.median(from_edge) <= len(xs) / length
    return bool(is_streak or (in_margin and (is_frame or is_band_on_edge)))


def _is_show_through(page: InkAnalysis, faint: NDArray[np.bool_]) -> bool:
    if _is_legible(page):
        return False
    probes = choose_probes(page, faint, _PROBES // 2)
    if sum(_letter_count(page, probe, mirrored=True) >= _MIN_LETTERS for probe in probes) >= _MIN_MIRRORED_PROBES:
        return True
    if np.percentile(page.ink.contrasts[faint], 90) > _MAX_ILLEGIBLE_SHOW_THROUGH * page.background_level:
        return False
    # Print that is too short to recognise, or in a script that the recogniser lacks, still has sharp edges.
    gradient = cv2.morphologyEx(page.contrast, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    steepest, labelled = np.zeros(len(faint), np.uint8), page.labels >= 0
    np.maximum.at(steepest, page.labels[labelled], gradient[labelled])
    return float(np.median(steepest[faint] / 2 / page.ink.contrasts[faint])) < _MIN_PRINT_SHARPNESS
