"""Lines and words for a block that came with only its box, placed by the ink inside that box."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pagefleet.letters import is_right_to_left, letter_width
from pagefleet.paper.ink import Ink
from pagefleet.results import Block, Box, TextLine

Marks = NDArray[np.int32]

# Where a line may break: at a space, or after any character of a script that has none.
_PIECE = re.compile(r"[\u0e00-\u0eff\u2e80-\u9fff\uff00-\uffef]|[^\s\u0e00-\u0eff\u2e80-\u9fff\uff00-\uffef]+")
_SLACK = 3  # A model's box is on a coarse grid.
_MOST_PIECES = 5000


def with_lines(block: Block, ink: Ink) -> Block:
    pieces = [piece.span() for piece in _PIECE.finditer(block.text)]
    if block.lines or block.bbox is None or not 0 < len(pieces) <= _MOST_PIECES:
        return block
    rows = _rows(_marks_in(block.bbox, ink))
    if not 0 < len(rows) <= len(pieces):
        return block
    runs = [_runs_of_ink(row) for row in rows]
    reach = np.cumsum([0, *map(_width, block.text)])
    breaks = _line_breaks(reach[[0, *(end for _, end in pieces)]], np.array([np.diff(run).sum() for run in runs]))
    texts = [block.text[pieces[first][0] : pieces[last - 1][1]] for first, last in pairwise(breaks)]
    lines = [_line(text, row, run, ink.scale) for text, row, run in zip(texts, rows, runs, strict=True)]
    return block.model_copy(update={"lines": lines})


def _width(character: str) -> float:
    """A space has no ink."""
    return 0 if character.isspace() else letter_width(character)


def _marks_in(box: Box, ink: Ink) -> Marks:
    """Without rules, frames and specks."""
    centres = (ink.marks[:, :2] + ink.marks[:, 2:]) / 2
    low, high = np.reshape(box, (2, 2)) * ink.scale
    inside = ((centres >= low - _SLACK) & (centres <= high + _SLACK)).all(axis=1) & ink.printed
    marks, thickness = ink.marks[inside], ink.sizes[inside, 0]
    if not len(marks):
        return ink.marks[:0]
    heights = marks[:, 3] - marks[:, 1]
    usual = np.percentile(heights, 60)
    return np.asarray(marks[(heights >= 0.5 * usual) & (heights <= 3 * usual) & (thickness >= 0.15 * usual)])


def _rows(marks: Marks) -> list[Marks]:
    """Parted where the marks' middles leave a gap, once the slope that is left in the page is taken out."""
    if not len(marks):
        return []
    xs, ys = (marks[:, 0] + marks[:, 2]) / 2, (marks[:, 1] + marks[:, 3]) / 2
    height = float(np.median(marks[:, 3] - marks[:, 1]))
    levels = max((ys - slope * xs for slope in sorted(np.linspace(-0.036, 0.036, 19), key=abs)), key=_crowding)
    levels = levels - levels.min()
    weights = np.bincount(levels.astype(np.intp), marks[:, 2] - marks[:, 0])
    spread = max(1, round(height / 2))
    profile = np.convolve(weights, np.bartlett(2 * spread + 1))[spread:-spread]
    middles: list[int] = []
    for level in np.argsort(-profile)[: np.count_nonzero(profile)].tolist():
        is_peak = profile[level] >= profile[max(0, level - spread) : level + spread + 1].max()
        if is_peak and all(abs(level - middle) > 0.9 * height for middle in middles):
            middles.append(level)
    nearest = np.abs(levels[:, None] - np.sort(middles)).argmin(axis=1)
    rows = [marks[nearest == index] for index in np.unique(nearest)]
    return [row for row in rows if (row[:, 2] - row[:, 0]).sum() >= height] or rows


def _crowding(levels: NDArray[np.float64]) -> float:
    return float(np.square(np.convolve(np.bincount((levels - levels.min()).astype(np.intp)), np.ones(4))).sum())


def _runs_of_ink(row: Marks) -> Marks:
    """From left to right, the start and end of what are mostly words."""
    row = row[np.argsort(row[:, 0])]
    ends = np.maximum.accumulate(row[:, 2])
    apart = np.flatnonzero(row[1:, 0] - ends[:-1] > 0.15 * np.median(row[:, 3] - row[:, 1]))
    return np.column_stack([row[np.r_[0, apart + 1], 0], ends[np.r_[apart, -1]]])


def _line_breaks(reach: NDArray[np.float64], inks: NDArray[np.int64]) -> list[int]:
    """The piece that each line starts with, such that the lines' text fits their ink best; then the end."""
    count = len(reach) - 1
    wanted = inks * reach[-1] / inks.sum()
    longest = min(count, 10 + int(2 * count * inks.max() / inks.sum()))
    starts = np.arange(count + 1)[:, None] - np.arange(1, longest + 1)
    lengths = np.where(starts >= 0, reach[:, None] - reach[np.maximum(starts, 0)], np.inf)
    costs, choices = np.r_[0, np.full(count, np.inf)], []
    for length in wanted:
        totals = costs[np.maximum(starts, 0)] + np.square(lengths - length)
        choices.append(totals.argmin(axis=1))
        costs = totals.min(axis=1)
    breaks = [count]
    for choice in reversed(choices):
        breaks.append(int(starts[breaks[-1], choice[breaks[-1]]]))
    return breaks[::-1]


def _line(text: str, row: Marks, runs: Marks, scale: float) -> TextLine:
    words = text.split()
    order = -1 if is_right_to_left(text) else 1
    spans = runs if len(runs) == len(words) else _share_out(runs, [sum(map(_width, word)) for word in words[::order]])
    top, bottom = int(row[:, 1].min()), int(row[:, 3].max())
    boxes = []
    for left, right in spans[::order].tolist():
        near = row[(row[:, 0] < right + 3 * (bottom - top)) & (row[:, 2] > left - 3 * (bottom - top))]
        boxes.append(_scaled((left, near[:, 1].min(), right, near[:, 3].max()), scale))
    return TextLine(text=" ".join(words), bbox=_scaled((runs[0, 0], top, runs[-1, 1], bottom), scale), words=boxes)


def _share_out(runs: Marks, widths: list[float]) -> NDArray[np.float64]:
    """Each word takes its share of the ink, and begins or ends at a gap if one is near."""
    inked = np.r_[0, np.cumsum(runs[:, 1] - runs[:, 0])]
    edges = np.r_[0, np.cumsum(widths)] * inked[-1] / sum(widths)
    nearest = inked[np.abs(edges[:, None] - inked).argmin(axis=1)]
    room = 0.45 * np.minimum(np.r_[np.diff(edges), np.inf], np.r_[np.inf, np.diff(edges)])
    edges = np.where(np.abs(nearest - edges) <= room, nearest, edges)
    along = np.column_stack([inked[:-1], inked[1:] - 1e-3]).ravel()
    return np.column_stack([np.interp(ends, along, runs.ravel()) for ends in (edges[:-1], edges[1:] - 2e-3)])


def _scaled(box: tuple[float, float, float, float], scale: float) -> Box:
    x0, y0, x1, y1 = (round(float(edge) / scale) for edge in box)
    return x0, y0, x1, y1
