"""Line and word boxes for a block that has only its own box, found by aligning its text with the ink inside it."""

import re
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Components, Ink, heights_of, widths_of
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.letters import is_right_to_left, letter_width

Spans = NDArray[np.int32]
"""The left and right edge of each run of ink in a row. Most runs are words."""

_UNSPACED = r"\u0e00-\u0eff\u2e80-\u9fff\uff00-\uffef"
# A line may break at a space, after any character of a script that has none, or with a hyphen inside a long word.
_PIECE = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]{{2}}(?=[^\W\d{_UNSPACED}]{{3}})|[^\s{_UNSPACED}]+")
_INSIDE_A_WORD = re.compile(rf"(?<=[^\s{_UNSPACED}])[^\s{_UNSPACED}]+")

# These thresholds were set by inspection, not measured. They affect only line and word boxes, never text or status.

# In multiples of the median component height.
_MIN_HEIGHT, _MAX_HEIGHT, _MIN_THICKNESS = 0.45, 5, 0.15  # Anything else is a speck, a frame or a rule.
_MAX_SINGLE_LINE_HEIGHT = 1.7
_MIN_PEAK, _MIN_LINE_PITCH = 0.3, 0.9  # Of the projection profile's peaks.
_HALF_ROW_HEIGHT, _MIN_ROW_INK = 0.8, 1.5
_MIN_WORD_GAP = 0.15

_SLOPES = sorted(np.linspace(-0.036, 0.036, 19), key=abs)  # Up to the 2 degrees of skew that are left uncorrected.
_HYPHEN_COST, _WORD_COUNT_COST = 2, 3  # For comparison, a line whose width is two letters off costs 4.
_MAX_SNAP = 0.45  # How far a word's edge may move to a gap, as a fraction of the word's width.
_BOX_PADDING = 3  # In pixels at the ink's working size. A model's box is on a coarse grid.
_MAX_PIECES = 8000


def with_lines(block: Block, ink: Ink) -> Block:
    text, cuts = block.text, [0, *(piece.end() for piece in _PIECE.finditer(block.text))]
    if block.lines or block.bbox is None or not 1 < len(cuts) <= _MAX_PIECES:
        return block
    rows = _rows(_letters_in(block.bbox, ink))
    if not 0 < len(rows) < len(cuts):
        return block
    runs = [_runs_of_ink(row) for row in rows]
    offsets = np.cumsum([0, *map(_width, text)])
    hyphenates = np.array([bool(_INSIDE_A_WORD.match(text, cut)) for cut in cuts])
    words = np.searchsorted([word.start() for word in re.finditer(r"\S+", text)], cuts)
    breaks = _line_breaks(offsets[cuts], words, hyphenates, runs)
    lines = [
        _line(text, cuts[first], cuts[last], row, run, ink)
        for (first, last), row, run in zip(pairwise(breaks), rows, runs, strict=True)
    ]
    return block.model_copy(update={"lines": [line for line in lines if line.text]})


def _width(character: str) -> float:
    """A space has no ink."""
    return 0 if character.isspace() else letter_width(character)


def _letters_in(box: Box, ink: Ink) -> Components:
    """The components in the box, without rules, frames and specks."""
    centres = (ink.components[:, :2] + ink.components[:, 2:]) / 2
    low, high = np.reshape(box, (2, 2)) * ink.scale
    inside = ((centres >= low - _BOX_PADDING) & (centres <= high + _BOX_PADDING)).all(axis=1) & ink.is_print
    if not inside.any():
        return ink.components[:0]
    heights, thickness = heights_of(ink.components[inside]), ink.sizes[inside, 0]
    median = np.median(heights)
    letter_high = (heights >= _MIN_HEIGHT * median) & (heights <= _MAX_HEIGHT * median)
    return np.asarray(ink.components[inside][letter_high & (thickness >= _MIN_THICKNESS * median)])


def _rows(letters: Components) -> list[Components]:
    """Group letters around the peaks of their projection profile, after removing the page's remaining skew."""
    if not len(letters):
        return []
    xs, ys = (letters[:, 0] + letters[:, 2]) / 2, (letters[:, 1] + letters[:, 3]) / 2
    height = float(np.median(heights_of(letters)))
    levels = max((ys - slope * xs for slope in _SLOPES), key=_profile_sharpness)
    levels, halves = levels - levels.min(), heights_of(letters) / 2
    # Where a descender touches the next line, one component belongs to both lines.
    is_double = halves > _MAX_SINGLE_LINE_HEIGHT * height / 2
    weights = np.bincount(levels.astype(np.intp), widths_of(letters) * np.where(is_double, 0.01, 1))
    spread = max(1, round(height / 2))
    profile = np.convolve(weights, np.bartlett(2 * spread + 1))[spread:-spread]
    middles: list[int] = []
    for level in np.argsort(-profile)[: np.count_nonzero(profile)].tolist():
        is_maximum = profile[level] >= profile[max(0, level - spread) : level + spread + 1].max()
        is_peak = is_maximum and profile[level] > _MIN_PEAK * height
        if is_peak and all(abs(level - middle) > _MIN_LINE_PITCH * height for middle in middles):
            middles.append(level)
    offsets = np.sort(middles or [0]) - levels[:, None]
    belongs = np.abs(offsets) == np.abs(offsets).min(axis=1, keepdims=True)
    belongs |= is_double[:, None] & (np.abs(offsets) < halves[:, None] - height / 4)
    rows = []
    for member, offset in zip(belongs.T, offsets.T, strict=True):
        row, middle = letters[member], (ys + offset)[member, None]
        row[:, 1::2] = np.clip(row[:, 1::2], middle - _HALF_ROW_HEIGHT * height, middle + _HALF_ROW_HEIGHT * height)
        rows += [row] * bool(len(row))
    return [row for row in rows if widths_of(row).sum() >= _MIN_ROW_INK * height] or rows


def _profile_sharpness(levels: NDArray[np.float64]) -> float:
    return float(np.square(np.convolve(np.bincount((levels - levels.min()).astype(np.intp)), np.ones(4))).sum())


def _runs_of_ink(row: Components) -> Spans:
    row = row[np.argsort(row[:, 0])]
    ends = np.maximum.accumulate(row[:, 2])
    apart = np.flatnonzero(row[1:, 0] - ends[:-1] > _MIN_WORD_GAP * np.median(heights_of(row)))
    return np.column_stack([row[np.r_[0, apart + 1], 0], ends[np.r_[apart, -1]]])


def _line_breaks(
    offsets: NDArray[np.float64], words: NDArray[np.intp], hyphenates: NDArray[np.bool_], runs: list[Spans]
) -> list[int]:
    """The cut at which each line starts, then the last cut, chosen by dynamic programming to fit the rows of ink.

    The arrays give, for each possible cut: the width and the word count before it, and whether it is inside a word.
    """
    count, inks = len(offsets) - 1, np.array([np.diff(run).sum() for run in runs])
    longest = min(count, 10 + int(2 * count * inks.max() / inks.sum()))
    starts = np.maximum(-1, np.arange(count + 1)[:, None] - np.arange(1, longest + 1))
    widths = np.where(starts >= 0, offsets[:, None] - offsets[starts] + _width("-") * hyphenates[:, None], np.inf)
    word_counts = words[:, None] - words[starts] + hyphenates[starts]
    costs, choices = np.r_[0, np.full(count, np.inf)], []
    for run, width in zip(runs, inks * offsets[-1] / inks.sum(), strict=True):
        totals = costs[starts] + np.square(widths - width) + _WORD_COUNT_COST * (word_counts != len(run))
        choices.append(totals.argmin(axis=1))
        costs = totals.min(axis=1) + _HYPHEN_COST * hyphenates
    breaks = [count]
    for choice in reversed(choices):
        breaks.append(int(starts[breaks[-1], choice[breaks[-1]]]))
    return breaks[::-1]


def _line(block_text: str, start: int, end: int, row: Components, runs: Spans, ink: Ink) -> TextLine:
    """A hyphenated word is given in full on the line where it begins, so that a search finds it."""
    text = block_text[start:end]
    words = text.split()
    order = -1 if is_right_to_left(text) else 1
    spans = runs if len(runs) == len(words) else _word_spans(runs, [sum(map(_width, word)) for word in words[::order]])
    top, bottom = int(row[:, 1].min()), int(row[:, 3].max())
    boxes = []
    for left, right in spans[::order].tolist():
        near = row[(row[:, 0] < right + 3 * (bottom - top)) & (row[:, 2] > left - 3 * (bottom - top))]
        boxes.append(ink.to_page((left, near[:, 1].min(), right, near[:, 3].max())))
    if rest := _INSIDE_A_WORD.match(block_text, end):
        words[-1] += rest[0]
    if _INSIDE_A_WORD.match(block_text, start):
        del words[0], boxes[0]
    return TextLine(text=" ".join(words), bbox=ink.to_page((runs[0, 0], top, runs[-1, 1], bottom)), words=boxes)


def _word_spans(runs: Spans, widths: list[float]) -> NDArray[np.float64]:
    """Divide the ink among the words in proportion to their widths, snapping each edge to a nearby gap."""
    inked = np.r_[0, np.cumsum(runs[:, 1] - runs[:, 0])]
    edges = np.r_[0, np.cumsum(widths)] * inked[-1] / sum(widths)
    nearest = inked[np.abs(edges[:, None] - inked).argmin(axis=1)]
    tolerance = _MAX_SNAP * np.minimum(np.r_[np.diff(edges), np.inf], np.r_[np.inf, np.diff(edges)])
    edges = np.where(np.abs(nearest - edges) <= tolerance, nearest, edges)
    along = np.column_stack([inked[:-1], inked[1:] - 1e-3]).ravel()
    return np.column_stack([np.interp(ends, along, runs.ravel()) for ends in (edges[:-1], edges[1:] - 2e-3)])
