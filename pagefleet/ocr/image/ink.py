"""Where a page has marks. Ink is the check on a model, which may invent text or pass over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

_WORKING_SIDE, _LEAST_WORKING_WIDTH = 1600, 900  # The second keeps a till roll legible.
# Sizes are in pixels at the working size, where a 10-point letter on A4 is about 9 high.
_PAPER_STEP = 4
_PAPER_WINDOW = 9
_SMALLEST_MARK = 6
_TALLEST_LETTER = 60
_THINNEST_WORD, _LONGEST_WORD = 4, 12  # The second is in thicknesses.
_WORD_GAP, _CELL_GAP = 21, 200
_BOX_SLACK = 10
# In grey levels. On grainy paper a mark must also stand out from the grain.
_LEAST_CONTRAST = 20
_GRAIN_FACTOR = 9
_MOST_CONTRAST = 45
_FAINT, _FAINT_SHARE = 45, 0.3
FAINTEST_PRINT = 7  # So faint a mark counts only if it can be read.
_FEWEST_FAINT_POINTS = 300
# A run of marks is taken for a line of print from this many marks and this length for its height. A word is often one.
_FEWEST_LINE_MARKS = 3
_LEAST_LINE_FILL = 0.5
_FEWEST_ROWS = 3
_LEAST_LINE_ASPECT = 8
_MOST_CHARACTERS_A_LETTER = 30


@dataclass(frozen=True)
class Ink:
    """`marks` has a row of x0, y0, x1, y1 for each mark, at `scale` times the page's size."""

    marks: NDArray[np.int32]
    sizes: NDArray[np.float32]
    """For each mark, its thickness and its length, whichever way it lies."""
    strengths: NDArray[np.uint8]
    """For each mark, its greatest contrast with the paper."""
    printed: NDArray[np.bool_]
    """For each mark, whether it is like the page's print: not inside something dark, and not showing through."""
    scale: float
    share: float

    @cached_property
    def letter_height(self) -> float:
        """In the page's pixels: about that of a small letter. A mark counts by its length, as a word is often one."""
        thickness, length = self.sizes.T
        like_print = self.printed & (thickness >= _THINNEST_WORD) & (length <= _LONGEST_WORD * thickness)
        like_print &= thickness <= 3 * _TALLEST_LETTER
        if not like_print.any():
            return 2 * _SMALLEST_MARK / self.scale
        return _weighted_median(thickness[like_print], length[like_print]) / self.scale

    @property
    def extent(self) -> Box:
        return self._on_page(self.marks) if len(self.marks) else (0, 0, 1, 1)

    def could_hold(self, box: Box, characters: int) -> bool:
        """Generous, since faint print leaves few marks and a formula takes many characters to write."""
        x0, y0, x1, y1 = self._widen(box)
        lefts, tops, rights, bottoms = self.marks.T
        inside = (lefts < x1) & (rights > x0) & (tops < y1) & (bottoms > y0)
        letters = float(np.maximum(1, (rights - lefts)[inside] / _SMALLEST_MARK).sum())
        return characters <= _MOST_CHARACTERS_A_LETTER * letters

    def has_print(self, box: Box) -> bool:
        x0, y0, x1, y1 = (edge * self.scale for edge in box)
        xs, ys = _centres(self.marks[self.printed])
        return bool(((xs >= x0) & (xs <= x1) & (ys >= y0) & (ys <= y1)).any())

    def lines_outside(self, boxes: Sequence[Box]) -> list[Box]:
        """What looks like lines of print and lies in none of the boxes. Rules, specks and photos do not."""
        marks = self._outside(boxes)
        lines = [run for run in _runs(marks, _WORD_GAP) if _is_line_of_print(run, _LEAST_LINE_FILL)]
        # A table's row is short words far apart. One such row could be specks or a margin's notes; several are not.
        rows = [run for run in _runs(marks, _CELL_GAP) if _is_line_of_print(run, 0)]
        return [self._on_page(run) for run in lines or (rows if len(rows) >= _FEWEST_ROWS else [])]

    def words_outside(self, boxes: Sequence[Box]) -> list[Box]:
        """Every run of print that lies in none of the boxes and could be text, down to a single digit."""
        marks = self._outside(boxes)
        runs = _runs(marks[marks[:, 3] - marks[:, 1] >= _SMALLEST_MARK], _WORD_GAP, fewest_marks=1)
        level = [run for run in runs if np.ptp(run[:, 1::2]) <= 2 * (run[:, 3] - run[:, 1]).max()]
        return [self._on_page(run) for run in level]

    def _outside(self, boxes: Sequence[Box]) -> NDArray[np.int32]:
        marks = self.marks[self.printed & (self.marks[:, 3] - self.marks[:, 1] <= _TALLEST_LETTER)]
        for x0, y0, x1, y1 in map(self._widen, boxes):
            xs, ys = _centres(marks)
            marks = marks[~((xs >= x0) & (xs <= x1) & (ys >= y0) & (ys <= y1))]
        return marks

    def _widen(self, box: Box) -> tuple[float, float, float, float]:
        x0, y0, x1, y1 = (edge * self.scale for edge in box)
        return x0 - _BOX_SLACK, y0 - _BOX_SLACK, x1 + _BOX_SLACK, y1 + _BOX_SLACK

    def _on_page(self, run: NDArray[np.int32]) -> Box:
        x0, y0 = (round(edge / self.scale) for edge in run[:, :2].min(axis=0).tolist())
        x1, y1 = (round(edge / self.scale) for edge in run[:, 2:].max(axis=0).tolist())
        return x0, y0, x1, y1


def _weighted_median(values: NDArray[np.float32], weights: NDArray[np.float32]) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(running, running[-1] / 2)])


def _sizes(owners: NDArray[np.int32]) -> NDArray[np.float32]:
    """The sides of the bar that has each mark's second moments."""
    points = np.flatnonzero(owners >= 0)
    owner = owners.ravel()[points]
    ys, xs = np.divmod(points, owners.shape[1])
    x, y, xx, yy, xy = (np.bincount(owner, term) / np.bincount(owner) for term in (xs, ys, xs * xs, ys * ys, xs * ys))
    across, down = xx - x * x, yy - y * y
    middle, spread = (across + down) / 2, np.hypot((across - down) / 2, xy - x * y)
    return np.sqrt(12 * np.column_stack([middle - spread, middle + spread]) + 1, dtype=np.float32)


def _centres(marks: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    return (marks[:, 0] + marks[:, 2]) // 2, (marks[:, 1] + marks[:, 3]) // 2


def _runs(marks: NDArray[np.int32], gap: int, fewest_marks: int = _FEWEST_LINE_MARKS) -> list[NDArray[np.int32]]:
    """The marks that follow one another sideways, at most that far apart or a little more than their height."""
    if len(marks) < fewest_marks:
        return []
    # Only the middle of each mark is drawn, so that neighbouring lines stay apart.
    canvas = np.zeros((marks[:, 3].max() + 1, marks[:, 2].max() + 1), np.uint8)
    for x0, y0, x1, y1 in marks.tolist():
        inset = (y1 - y0) // 3
        canvas[y0 + inset : y1 - inset, x0 : x1 + max(gap, y1 - y0 + inset)] = 1
    _, labels = cv2.connectedComponents(canvas)
    xs, ys = _centres(marks)
    run_of_mark = labels[ys, xs]
    return [marks[run_of_mark == run] for run in np.flatnonzero(np.bincount(run_of_mark) >= fewest_marks)]


def _is_line_of_print(run: NDArray[np.int32], least_fill: float) -> bool:
    widths, heights = run[:, 2] - run[:, 0], run[:, 3] - run[:, 1]
    height = float(np.median(heights))
    length = int(run[:, 2].max() - run[:, 0].min())
    xs, ys = _centres(run)
    long_enough = height >= _SMALLEST_MARK and min(length, 1.5 * int(widths.sum())) >= _LEAST_LINE_ASPECT * height
    # Letters stand one beside the other along a straight line, where a photo's marks pile up.
    if not long_enough or not least_fill * length < int(widths.sum()) < 1.3 * length:
        return False
    return float(np.std(ys - np.polyval(np.polyfit(xs, ys, 1), xs))) < 0.25 * height


@dataclass(frozen=True)
class Survey:
    """A page's ink, with the pictures that it was found in. All but `grey` are at the working size."""

    ink: Ink
    grey: Pixels
    paper: Pixels
    """The shade of the paper around each point."""
    contrast: Pixels
    owners: NDArray[np.int32]
    """For each point, the index of its mark, or -1."""
    grain: float

    @cached_property
    def shade(self) -> int:
        return int(np.median(self.paper[::_PAPER_STEP, ::_PAPER_STEP]))

    @property
    def has_fainter_ink(self) -> bool:
        """Than its print, and away from it."""
        near_print = cv2.dilate(np.append(self.ink.printed, False)[self.owners].view(np.uint8), np.ones((15, 15)))
        faint = (self.contrast > max(FAINTEST_PRINT, _GRAIN_FACTOR * self.grain)) & (self.contrast < _FAINT)
        return int(np.count_nonzero(faint & (near_print == 0))) >= _FEWEST_FAINT_POINTS


def analyse_ink(image: Image.Image, least_contrast: int = _LEAST_CONTRAST) -> Survey:
    """Find the marks that stand out from the paper around them, whatever its shade."""
    grey = np.asarray(image.convert("L"))
    scale = min(1.0, max(_WORKING_SIDE / max(grey.shape), _LEAST_WORKING_WIDTH / min(grey.shape)))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    smooth = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    coarse = cv2.medianBlur(np.ascontiguousarray(smooth[::_PAPER_STEP, ::_PAPER_STEP]), _PAPER_WINDOW)
    paper = cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)
    contrast = cv2.absdiff(smooth, paper)
    grain = float(np.median(contrast[::_PAPER_STEP, ::_PAPER_STEP]))
    inked = contrast > min(_MOST_CONTRAST, max(least_contrast, _GRAIN_FACTOR * grain))
    _, labels, found, _ = cv2.connectedComponentsWithStats(inked.view(np.uint8))
    stats = np.asarray(found, np.int32)
    kept = np.flatnonzero(stats[1:, 2:4].max(axis=1) >= _SMALLEST_MARK) + 1
    index_of_label = np.full(len(stats), -1, np.int32)
    index_of_label[kept] = np.arange(len(kept))
    owners, stats = index_of_label[np.asarray(labels, np.int32)], stats[kept]
    marks = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
    strengths, owned = np.zeros(len(marks), np.uint8), owners >= 0
    np.maximum.at(strengths, owners[owned], contrast[owned])
    xs, ys = _centres(marks)
    on_paper = paper[ys, xs] >= 0.7 * float(np.median(coarse))
    sizes, weakest = _sizes(owners), 0.0
    if len(marks) and least_contrast >= _LEAST_CONTRAST:
        usual = _weighted_median(strengths.astype(np.float32), (strengths**2.0 * stats[:, 4]).astype(np.float32))
        # Heavy grain passes for marks, but not for marks as dark as the print.
        weakest = max(min(_FAINT, _FAINT_SHARE * usual), min(1.5 * _GRAIN_FACTOR * grain, 0.7 * usual))
    ink = Ink(marks, sizes, strengths, on_paper & (strengths >= weakest), scale, share=float(owned.mean()))
    return Survey(ink, grey, paper, contrast, owners, grain)
