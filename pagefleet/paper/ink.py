"""Where a page has marks. Ink is the check on a model, which may invent text or pass over it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pagefleet.results import Box

_WORKING_SIDE = 1600
# Sizes are in pixels at the working size, where a 10-point letter on A4 is about 9 high.
_PAPER_STEP = 4
_PAPER_WINDOW = 9
_SMALLEST_MARK = 6
_TALLEST_LETTER = 60
_WORD_GAP, _CELL_GAP = 21, 200
_LARGEST_SPECK, _MOST_SPECKS = (14, 7), 4  # Wide and high: lower than any letter.
_BOX_SLACK = 10
# In grey levels. On grainy paper a mark must also stand out from the grain.
_LEAST_CONTRAST = 20
_GRAIN_FACTOR = 9
_MOST_CONTRAST = 45
_DARKEST_PAPER = 60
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
    on_paper: NDArray[np.bool_]
    """For each mark, whether it stands on the page's own paper and not inside something dark."""
    scale: float
    share: float
    black: bool
    """The page is dark all over, as when a scan or its decoding fails."""

    @property
    def blank(self) -> bool:
        sizes = self.marks[:, 2:] - self.marks[:, :2]
        return len(sizes) <= _MOST_SPECKS and bool((sizes <= _LARGEST_SPECK).all()) and not self.black

    def could_hold(self, box: Box, characters: int) -> bool:
        """Generous, since faint print leaves few marks and a formula takes many characters to write."""
        x0, y0, x1, y1 = self._widen(box)
        lefts, tops, rights, bottoms = self.marks.T
        inside = (lefts < x1) & (rights > x0) & (tops < y1) & (bottoms > y0)
        letters = float(np.maximum(1, (rights - lefts)[inside] / _SMALLEST_MARK).sum())
        return characters <= _MOST_CHARACTERS_A_LETTER * letters

    def lines_outside(self, boxes: Sequence[Box]) -> list[Box]:
        """What looks like lines of print and lies in none of the boxes. Rules, specks and photos do not."""
        marks = self.marks[self.on_paper & (self.marks[:, 3] - self.marks[:, 1] <= _TALLEST_LETTER)]
        for x0, y0, x1, y1 in map(self._widen, boxes):
            xs, ys = _centres(marks)
            marks = marks[~((xs >= x0) & (xs <= x1) & (ys >= y0) & (ys <= y1))]
        lines = [run for run in _runs(marks, _WORD_GAP) if _is_line_of_print(run, _LEAST_LINE_FILL)]
        # A table's row is short words far apart. One such row could be specks or a margin's notes; several are not.
        rows = [run for run in _runs(marks, _CELL_GAP) if _is_line_of_print(run, 0)]
        return [self._on_page(run) for run in lines or (rows if len(rows) >= _FEWEST_ROWS else [])]

    def _widen(self, box: Box) -> tuple[float, float, float, float]:
        x0, y0, x1, y1 = (edge * self.scale for edge in box)
        return x0 - _BOX_SLACK, y0 - _BOX_SLACK, x1 + _BOX_SLACK, y1 + _BOX_SLACK

    def _on_page(self, run: NDArray[np.int32]) -> Box:
        x0, y0 = (round(edge / self.scale) for edge in run[:, :2].min(axis=0).tolist())
        x1, y1 = (round(edge / self.scale) for edge in run[:, 2:].max(axis=0).tolist())
        return x0, y0, x1, y1


def _centres(marks: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    return (marks[:, 0] + marks[:, 2]) // 2, (marks[:, 1] + marks[:, 3]) // 2


def _runs(marks: NDArray[np.int32], gap: int) -> list[NDArray[np.int32]]:
    """The marks that follow one another sideways, at most that far apart or a little more than their height."""
    if len(marks) < _FEWEST_LINE_MARKS:
        return []
    # Only the middle of each mark is drawn, so that neighbouring lines stay apart.
    canvas = np.zeros((_WORKING_SIDE + 1, _WORKING_SIDE + 1), np.uint8)
    for x0, y0, x1, y1 in marks.tolist():
        inset = (y1 - y0) // 3
        canvas[y0 + inset : y1 - inset, x0 : x1 + max(gap, y1 - y0 + inset)] = 1
    _, labels = cv2.connectedComponents(canvas)
    xs, ys = _centres(marks)
    run_of_mark = labels[ys, xs]
    return [marks[run_of_mark == run] for run in np.flatnonzero(np.bincount(run_of_mark) >= _FEWEST_LINE_MARKS)]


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


def measure_ink(image: Image.Image) -> Ink:
    """Find the marks that stand out from the paper around them, whatever its shade."""
    grey = np.asarray(image.convert("L"))
    scale = min(1.0, _WORKING_SIDE / max(grey.shape))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    smooth = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    coarse = cv2.medianBlur(np.ascontiguousarray(smooth[::_PAPER_STEP, ::_PAPER_STEP]), _PAPER_WINDOW)
    contrast = cv2.absdiff(smooth, cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR))
    grain = float(np.median(contrast[::_PAPER_STEP, ::_PAPER_STEP]))
    inked = contrast > min(_MOST_CONTRAST, max(_LEAST_CONTRAST, _GRAIN_FACTOR * grain))
    stats = np.asarray(cv2.connectedComponentsWithStats(inked.view(np.uint8))[2], np.int32)[1:]
    stats = stats[stats[:, 2:4].max(axis=1) >= _SMALLEST_MARK]
    marks = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
    xs, ys = _centres(marks)
    paper = float(np.median(coarse))
    on_paper = coarse[ys // _PAPER_STEP, xs // _PAPER_STEP] >= 0.7 * paper
    return Ink(
        marks, on_paper, scale, share=float(stats[:, cv2.CC_STAT_AREA].sum()) / inked.size, black=paper < _DARKEST_PAPER
    )
