"""Where something covers the text. The lines around a smudge read well, so their confidence cannot show it."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

# The page is looked at in cells, this many to a line's height. The sizes below are in cells.
_CELLS_A_LINE = 3
_LEAST_SIDE, _LEAST_AREA, _REACH = 4, 60, 3
_FEWEST_LINES = 3
# As shares of what the lines of print have.
_LEAST_DARKNESS, _MOST_DETAIL = 0.3, 0.35
_LEAST_GREY_LEVELS, _LEAST_TINT = 5, 40
_MOST_DETAILED_SHARE = 0.04


def find_smudges(grey: Pixels, lines: Sequence[Box]) -> list[Box]:
    """Featureless patches, unlike the paper, that lines of text run into. A picture has detail."""
    lines = [(x0, y0, x1, y1) for x0, y0, x1, y1 in lines if x1 - x0 > y1 - y0 > 0]
    if len(lines) < _FEWEST_LINES:
        return []
    cell = max(2, round(float(np.median([y1 - y0 for _, y0, _, y1 in lines])) / _CELLS_A_LINE))
    shade, detail = _cells(grey, cell)
    boxes = np.array(lines) // cell
    covered = np.zeros(shade.shape, np.bool_)
    for x0, y0, x1, y1 in boxes.tolist():
        covered[y0 : y1 + 1, x0 : x1 + 1] = True
    smooth = cv2.blur(grey, (max(1, cell // 3),) * 2)  # Or grain would make the paper seem lighter than it is.
    papers = np.array([np.percentile(smooth[y0:y1:2, x0:x1:2], 80) for x0, y0, x1, y1 in lines])
    darkness = _paper_between(boxes, papers, shade.shape) - shade
    detailed = ~covered & (detail >= _MOST_DETAIL * float(np.percentile(detail[covered], 75)))
    least = max(_LEAST_GREY_LEVELS, _LEAST_DARKNESS * float(darkness[covered].mean()))
    patches = ~covered & ~detailed & (np.abs(darkness) > np.maximum(least, 2 * detail))
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    among_lines = np.zeros(shade.shape, np.uint8)
    among_lines[top:bottom, left:right] = patches[top:bottom, left:right]
    solid = cv2.morphologyEx(among_lines, cv2.MORPH_OPEN, np.ones((_LEAST_SIDE, _LEAST_SIDE), np.uint8))
    _, labels, found, _ = cv2.connectedComponentsWithStats(solid)
    smudges = []
    for label, (x, y, width, height, area) in enumerate(found.tolist()):
        if label == 0 or area < _LEAST_AREA:
            continue
        patch = labels == label
        # Where lines are printed on the same tint, it is the page's design.
        is_tint = np.ptp(papers) > _LEAST_TINT and np.mean(papers <= np.median(shade[patch]) + _LEAST_TINT / 2) > 0.05
        is_picture = detailed[_inside(patch)].mean() > _MOST_DETAILED_SHARE
        if _lines_touching(patch, boxes) >= _FEWEST_LINES and not is_tint and not is_picture:
            smudges.append((x * cell, y * cell, (x + width) * cell, (y + height) * cell))
    return smudges


def _inside(patch: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """With its holes and bays, which is where a picture has its detail."""
    hull = cv2.convexHull(np.argwhere(patch)[:, ::-1].astype(np.int32))
    return np.asarray(cv2.fillConvexPoly(np.zeros(patch.shape, np.uint8), hull, (1,)) > 0)


def _cells(grey: Pixels, cell: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each cell's mean shade, and how much the shade varies within it."""
    rows, columns = grey.shape[0] // cell + 1, grey.shape[1] // cell + 1
    padded = np.pad(grey, ((0, rows * cell - grey.shape[0]), (0, columns * cell - grey.shape[1])), mode="edge")
    fine = cv2.resize(padded, (4 * columns, 4 * rows), interpolation=cv2.INTER_AREA).astype(np.float32)
    quarters = fine.reshape(rows, 4, columns, 4)
    return quarters.mean(axis=(1, 3)), quarters.std(axis=(1, 3))


def _paper_between(boxes: NDArray[np.int64], papers: NDArray[np.float64], shape: tuple[int, ...]) -> Pixels:
    """The shade of the paper under the nearest line, so that a shadow or a tinted box is no smudge."""
    nearest = np.zeros(shape, np.float32)
    for (x0, y0, x1, y1), paper in zip(boxes.tolist(), papers, strict=True):
        nearest[y0 : y1 + 1, x0 : x1 + 1] = max(1, paper)
    unknown = (nearest == 0).view(np.uint8)
    _, sources = cv2.distanceTransformWithLabels(unknown, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.asarray(nearest[nearest > 0][np.asarray(sources, np.intp) - 1])


def _lines_touching(patch: NDArray[np.bool_], boxes: NDArray[np.int64]) -> int:
    near = cv2.dilate(patch.view(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))
    return sum(bool(near[y0 : y1 + 1, x0 : x1 + 1].any()) for x0, y0, x1, y1 in boxes.tolist())
