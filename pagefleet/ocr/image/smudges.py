"""Finding blots and smears over text. The lines around one are read well, so their confidence cannot reveal it."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.image.lost_words import find_lost_words
from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

# These thresholds were chosen on seven real scans degraded by benchmarks/degraded.py. docs/performance.md gives the
# flag rates on six other scans.

_CELLS_PER_LINE = 3  # The page is divided into square cells, this many to a line's height.
_MIN_SIDE, _MIN_AREA, _TOUCH_DISTANCE, _END_LENGTH = 4, 60, 3, 9  # In cells.
_MIN_LINES = 3
_PAPER_PERCENTILE, _DETAIL_PERCENTILE = 80, 75  # Of the grey levels, and of the cells' detail, inside lines.
_MIN_DARKNESS, _MAX_DETAIL = 0.3, 0.35  # As fractions of the darkness and the detail of the printed lines.
_MIN_CONTRAST, _MIN_TINT = 5, 40  # In grey levels.
# The fraction of lines that are printed on a tint, for it to be part of the design: of the page's, and of a patch's.
_MIN_TINTED_LINES, _MIN_TINTED_NEIGHBOURS = 0.05, 0.25
_MIN_BOX_FILL = 0.94  # Of a patch's bounding box.
_MAX_DETAILED_CELLS = 0.04  # As a fraction of a patch. With more, it is a picture.


def find_smudges(grey: Pixels, lines: Sequence[Box]) -> list[Box]:
    """`lines` are the legible ones."""
    large = _large_smudges(grey, lines)
    return large + [box for box in find_lost_words(grey, lines) if not any(overlap(box, other) for other in large)]


def find_smudges_by_ink(grey: Pixels, ink: Ink) -> list[Box]:
    """For an engine that gives no lines. Those of the ink are less complete, so this finds fewer smudges."""
    lines = ink.lines_outside([])
    return find_lost_words(grey, [(x0, y0 - (y1 - y0) // 5, x1, y1 + (y1 - y0) // 5) for x0, y0, x1, y1 in lines])


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _large_smudges(grey: Pixels, lines: Sequence[Box]) -> list[Box]:
    """Featureless patches that differ from the background, and that lines of text run into."""
    lines = [(x0, y0, x1, y1) for x0, y0, x1, y1 in lines if x1 - x0 > y1 - y0 > 0]
    if len(lines) < _MIN_LINES:
        return []
    cell = max(2, round(float(np.median([y1 - y0 for _, y0, _, y1 in lines])) / _CELLS_PER_LINE))
    brightness, detail = _cells(grey, cell)
    boxes = np.array(lines) // cell
    covered = np.zeros(brightness.shape, np.bool_)
    for x0, y0, x1, y1 in boxes.tolist():
        covered[y0 : y1 + 1, x0 : x1 + 1] = True
    smooth = cv2.blur(grey, (max(1, cell // 3),) * 2)  # Noise would make the background seem lighter than it is.
    backgrounds = _backgrounds(smooth, lines)
    darkness = _nearest_background(boxes, backgrounds, brightness.shape) - brightness
    detailed = ~covered & (detail >= _MAX_DETAIL * float(np.percentile(detail[covered], _DETAIL_PERCENTILE)))
    threshold = max(_MIN_CONTRAST, _MIN_DARKNESS * float(darkness[covered].mean()))
    patches = ~covered & ~detailed & (np.abs(darkness) > np.maximum(threshold, 2 * detail))
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    among_lines = np.zeros(brightness.shape, np.uint8)
    among_lines[top:bottom, left:right] = patches[top:bottom, left:right]
    solid = cv2.morphologyEx(among_lines, cv2.MORPH_OPEN, np.ones((_MIN_SIDE, _MIN_SIDE), np.uint8))
    _, labels, found, _ = cv2.connectedComponentsWithStats(solid)
    smudges = []
    for label, (x, y, width, height, area) in enumerate(found.tolist()):
        if label == 0 or area < _MIN_AREA:
            continue
        patch = labels == label
        touching = _lines_touching(patch, boxes)
        if touching.sum() < _MIN_LINES or detailed[_convex_hull(patch)].mean() > _MAX_DETAILED_CELLS:
            continue
        beside = _backgrounds(smooth, [_end_near(lines[index], patch, cell) for index in np.flatnonzero(touching)])
        if not _is_tint(float(np.median(brightness[patch])), area / (width * height), backgrounds, beside):
            smudges.append((x * cell, y * cell, (x + width) * cell, (y + height) * cell))
    return smudges


def _backgrounds(smooth: Pixels, lines: Sequence[Box]) -> NDArray[np.float64]:
    return np.array([np.percentile(smooth[y0:y1:2, x0:x1:2], _PAPER_PERCENTILE) for x0, y0, x1, y1 in lines])


def _end_near(line: Box, patch: NDArray[np.bool_], cell: int) -> Box:
    """The part of a line that is nearest to the patch. In a shadow, the rest of the line may be far lighter."""
    x0, y0, x1, y1 = line
    rows = patch[max(0, y0 // cell - _TOUCH_DISTANCE) : y1 // cell + _TOUCH_DISTANCE + 1]
    columns = cell * np.flatnonzero(rows.any(axis=0))
    nearest = int(np.clip(columns[np.abs(2 * columns - x0 - x1).argmin()], x0, x1))
    return max(x0, nearest - _END_LENGTH * cell), y0, min(x1, nearest + _END_LENGTH * cell), y1


def _is_tint(brightness: float, fill: float, backgrounds: NDArray[np.float64], beside: NDArray[np.float64]) -> bool:
    """Shading elsewhere on the page explains a patch only if the print beside it is shaded too, or if it is a box."""
    lightest = brightness + _MIN_TINT / 2
    if np.ptp(backgrounds) <= _MIN_TINT or np.mean(backgrounds <= lightest) <= _MIN_TINTED_LINES:
        return False
    return bool(np.mean(beside <= lightest) >= _MIN_TINTED_NEIGHBOURS or fill >= _MIN_BOX_FILL)


def _convex_hull(patch: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The hull includes the patch's holes and concavities, which is where a picture has its detail."""
    hull = cv2.convexHull(np.argwhere(patch)[:, ::-1].astype(np.int32))
    return np.asarray(cv2.fillConvexPoly(np.zeros(patch.shape, np.uint8), hull, (1,)) > 0)


def _cells(grey: Pixels, cell: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each cell's mean grey level, and the standard deviation within it."""
    rows, columns = grey.shape[0] // cell + 1, grey.shape[1] // cell + 1
    padded = np.pad(grey, ((0, rows * cell - grey.shape[0]), (0, columns * cell - grey.shape[1])), mode="edge")
    fine = cv2.resize(padded, (4 * columns, 4 * rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    quarters = fine.reshape(rows, 4, columns, 4)
    return quarters.mean(axis=(1, 3)), quarters.std(axis=(1, 3))


def _nearest_background(boxes: NDArray[np.int64], backgrounds: NDArray[np.float64], shape: tuple[int, ...]) -> Pixels:
    """Each cell gets the background level of the nearest line, so that a shadow or a tinted box is not a smudge."""
    nearest = np.zeros(shape, np.float32)
    for (x0, y0, x1, y1), background in zip(boxes.tolist(), backgrounds, strict=True):
        nearest[y0 : y1 + 1, x0 : x1 + 1] = max(1, background)
    unknown = (nearest == 0).view(np.uint8)
    _, sources = cv2.distanceTransformWithLabels(unknown, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.asarray(nearest[nearest > 0][np.asarray(sources, np.intp) - 1])


def _lines_touching(patch: NDArray[np.bool_], boxes: NDArray[np.int64]) -> NDArray[np.bool_]:
    near = cv2.dilate(patch.view(np.uint8), np.ones((2 * _TOUCH_DISTANCE + 1,) * 2, np.uint8))
    return np.array([near[y0 : y1 + 1, x0 : x1 + 1].any() for x0, y0, x1, y1 in boxes.tolist()])
