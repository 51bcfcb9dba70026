"""Lines and words for a block that came with only its box, placed by the ink inside that box."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Ink
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.letters import is_right_to_left, letter_width

Marks = NDArray[np.int32]

_UNSPACED = r"\u0e00-\u0eff\u2e80-\u9fff\uff00-\uffef"
# A line may break at a space, after any character of a script that has none, or with a hyphen inside a long word.
_PIECE = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]{{2}}(?=[^\W\d{_UNSPACED}]{{3}})|[^\s{_UNSPACED}]+")
_INSIDE_A_WORD = re.compile(rf"(?<=[^\s{_UNSPACED}])[^\s{_UNSPACED}]+")
_HYPHEN_COST, _WORD_COST = 2, 3  # A line that is two letters off costs 4.
_TALLEST = 1.7  # A mark of one line, for the usual height.
_SLACK = 3  # A model's box is on a coarse grid.
_MOST_PIECES = 8000


def with_lines(block: Block, ink: Ink) -> Block:
    text, cuts = block.text, [0, *(piece.end() for piece in _PIECE.finditer(block.text))]
    if block.lines or block.bbox is None or not 1 < len(cuts) <= _MOST_PIECES:
        return block
    rows = _rows(_marks_in(block.bbox, ink))
    if not 0 < len(rows) < len(cuts):
        return block
    runs = [_runs_of_ink(row) for row in rows]
    reach = np.cumsum([0, *map(_width, text)])
    hyphenates = np.array([bool(_INSIDE_A_WORD.match(text, cut)) for cut in cuts])
    words = np.searchsorted([word.start() for word in re.finditer(r"\S+", text)], cuts)
    breaks = _line_breaks(reach[cuts], words, hyphenates, runs)
    lines = [
        _line(text, cuts[first], cuts[last], row, run, ink.scale)
        for (first, last), row, run in zip(pairwise(breaks), rows, runs, strict=True)
    ]
    return block.model_copy(update={"lines": [line for line in lines if line.text]})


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
    usual = np.median(heights)
    return np.asarray(marks[(heights >= 0.45 * usual) & (heights <= 5 * usual) & (thickness >= 0.15 * usual)])


def _rows(marks: Marks) -> list[Marks]:
    """Parted where the marks' middles leave a gap, once the slope that is left in the page is taken out."""
    if not len(marks):
        return []
    xs, ys = (marks[:, 0] + marks[:, 2]) / 2, (marks[:, 1] + marks[:, 3]) / 2
    height = float(np.median(marks[:, 3] - marks[:, 1]))
    levels = max((ys - slope * xs for slope in sorted(np.linspace(-0.036, 0.036, 19), key=abs)), key=_crowding)
    levels, halves = levels - levels.min(), (marks[:, 3] - marks[:, 1]) / 2
    # Where a descender touches the next line, one mark belongs to both.
    is_double = halves > _TALLEST * height / 2
    weights = np.bincount(levels.astype(np.intp), (marks[:, 2] - marks[:, 0]) * np.where(is_double, 0.01, 1))
    spread = max(1, round(height / 2))
    profile = np.convolve(weights, np.bartlett(2 * spread + 1))[spread:-spread]
    middles: list[int] = []
    for level in np.argsort(-profile)[: np.count_nonzero(profile)].tolist():
        is_peak = profile[level] >= profile[max(0, level - spread) : level + spread + 1].max()
        if is_peak and profile[level] > 0.3 * height and all(abs(level - middle) > 0.9 * height for middle in middles):
            middles.append(level)
    offsets = np.sort(middles or [0]) - levels[:, None]
    belongs = np.abs(offsets) == np.abs(offsets).min(axis=1, keepdims=True)
    belongs |= is_double[:, None] & (np.abs(offsets) < halves[:, None] - height / 4)
    rows = []
    for member, offset in zip(belongs.T, offsets.T, strict=True):
        row, middle = marks[member], (ys + offset)[member, None]
        row[:, 1::2] = np.clip(row[:, 1::2], middle - 0.8 * height, middle + 0.8 * height)
        rows += [row] * bool(len(row))
    return [row for row in rows if (row[:, 2] - row[:, 0]).sum() >= 1.5 * height] or rows


def _crowding(levels: NDArray[np.float64]) -> float:
    return float(np.square(np.convolve(np.bincount((levels - levels.min()).astype(np.intp)), np.ones(4))).sum())


def _runs_of_ink(row: Marks) -> Marks:
    """From left to right, the start and end of what are mostly words."""
    row = row[np.argsort(row[:, 0])]
    ends = np.maximum.accumulate(row[:, 2])
    apart = np.flatnonzero(row[1:, 0] - ends[:-1] > 0.15 * np.median(row[:, 3] - row[:, 1]))
    return np.column_stack([row[np.r_[0, apart + 1], 0], ends[np.r_[apart, -1]]])


def _line_breaks(
    reach: NDArray[np.float64], words: NDArray[np.intp], hyphenates: NDArray[np.bool_], runs: list[Marks]
) -> list[int]:
    """The cut that each line starts at, then the last, such that the lines fit their ink and its gaps best.

    For each place where the text may be cut: the width and the words before it, and whether it is inside a word.
    """
    count, inks = len(reach) - 1, np.array([np.diff(run).sum() for run in runs])
    longest = min(count, 10 + int(2 * count * inks.max() / inks.sum()))
    starts = np.maximum(-1, np.arange(count + 1)[:, None] - np.arange(1, longest + 1))
    widths = np.where(starts >= 0, reach[:, None] - reach[starts] + 0.6 * hyphenates[:, None], np.inf)
    word_counts = words[:, None] - words[starts] + hyphenates[starts]
    costs, choices = np.r_[0, np.full(count, np.inf)], []
    for run, width in zip(runs, inks * reach[-1] / inks.sum(), strict=True):
        totals = costs[starts] + np.square(widths - width) + _WORD_COST * (word_counts != len(run))
        choices.append(totals.argmin(axis=1))
        costs = totals.min(axis=1) + _HYPHEN_COST * hyphenates
    breaks = [count]
    for choice in reversed(choices):
        breaks.append(int(starts[breaks[-1], choice[breaks[-1]]]))
    return breaks[::-1]


def _line(whole: str, start: int, end: int, row: Marks, runs: Marks, scale: float) -> TextLine:
    """A word that was broken stands whole where it begins, so that it can be searched for."""
    text = whole[start:end]
    words = text.split()
    order = -1 if is_right_to_left(text) else 1
    spans = runs if len(runs) == len(words) else _share_out(runs, [sum(map(_width, word)) for word in words[::order]])
    top, bottom = int(row[:, 1].min()), int(row[:, 3].max())
    boxes = []
    for left, right in spans[::order].tolist():
        near = row[(row[:, 0] < right + 3 * (bottom - top)) & (row[:, 2] > left - 3 * (bottom - top))]
        boxes.append(_scaled((left, near[:, 1].min(), right, near[:, 3].max()), scale))
    if rest := _INSIDE_A_WORD.match(whole, end):
        words[-1] += rest[0]
    if _INSIDE_A_WORD.match(whole, start):
        del words[0], boxes[0]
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
