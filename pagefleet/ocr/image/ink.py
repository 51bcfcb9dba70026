"""Ink analysis: a page's connected components. They are the check on a model, which may invent text or skip it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

Components = NDArray[np.int32]
"""The bounding boxes of connected components: one row of x0, y0, x1, y1 for each."""

# These thresholds were set by inspection, not measured. The synthetic pages in tests/unit/test_ink.py and
# test_blank.py are the cases that they must get right.

# In pixels at the working size, where a 10-point letter on A4 is about 9 high.
_WORKING_LONG_SIDE, _MIN_WORKING_SHORT_SIDE = 1600, 900  # The second keeps a long receipt legible.
_MAX_WORKING_PIXELS = 24_000_000  # For a large sheet of small print.
_BAND_ROWS = 512  # Work that needs many bytes for each pixel is done in bands.
_BACKGROUND_STEP, _BACKGROUND_KERNEL = 4, 9  # The background is a median over 9 by 9 samples, 4 pixels apart.
_MIN_COMPONENT_SIDE, _MAX_LETTER_HEIGHT = 6, 60
_MIN_WORD_THICKNESS, _MAX_WORD_THICKNESS = 4, 3 * _MAX_LETTER_HEIGHT
_WORD_GAP, _CELL_GAP = 21, 200
_BOX_PADDING = 10
_NEAR_PRINT_KERNEL, _MIN_FAINT_PIXELS = 15, 300

# Contrast with the background, in grey levels. The threshold rises with the noise, between these limits.
_MIN_THRESHOLD, _MAX_THRESHOLD = 20, 45
_FAINT_CONTRAST, _MIN_GREYED_PAPER = 45, 140
FAINT_PRINT_THRESHOLD = 7  # A component this faint counts only if it can be recognised.

_NOISE_FACTOR, _PRINT_NOISE_FACTOR = 9, 13.5  # Ink, and print, have this many times the contrast of the noise.
_FAINT_RATIO, _NOISE_RATIO = 0.3, 0.7  # Of the print's contrast: the most that show-through and noise can have.
_MIN_BACKGROUND_RATIO = 0.7  # Of the page's background level. Anything darker is a photo or a border.
_MAX_WORD_ASPECT = 12  # Length over thickness. Anything longer is a rule.
_MAX_CHARACTERS_PER_LETTER = 30  # Characters of text for each printed letter that the ink suggests.

# What makes a run of components a line of print. A whole word is often one component.
_MIN_LINE_COMPONENTS, _MIN_SMALL_LINE_COMPONENTS, _MIN_TABLE_ROWS = 3, 5, 3
_MIN_LINE_ASPECT = 8  # Length over height.
_MAX_LENGTH_PER_INK = 1.5  # Wide gaps do not count towards that length.
_MIN_LINE_FILL, _MAX_LINE_FILL = 0.5, 1.3  # The components' total width over the line's length.
_MAX_LINE_SCATTER = 0.25  # The deviation from a straight line, in line heights.


@dataclass(frozen=True)
class Ink:
    components: Components
    """At the working size, which is `scale` times the page's size."""
    sizes: NDArray[np.float32]
    """Each component's thickness and length, whatever its direction."""
    areas: NDArray[np.int32]
    """Each component's count of pixels."""
    contrasts: NDArray[np.uint8]
    """Each component's greatest contrast with the background."""
    is_print: NDArray[np.bool_]
    """Whether each component looks like the page's print: not inside a dark area, and not show-through."""
    scale: float
    coverage: float
    """The fraction of the page's pixels that are ink."""
    max_letter_height: float | None = None
    """Set if the page has so much small print that it must be read at that size, whatever else it has."""
    large_print: "Ink | None" = None
    """Set if the working size was enlarged for small print: the ink that is then too large to count as letters."""

    @cached_property
    def letter_height(self) -> float:
        """Roughly the x-height, in page pixels. Components are weighted by length, since one is often a word."""
        thickness, length = self.sizes.T
        like_word = self.is_print & (thickness >= _MIN_WORD_THICKNESS) & (thickness <= _MAX_WORD_THICKNESS)
        like_word &= length <= _MAX_WORD_ASPECT * thickness
        if not like_word.any():
            return 2 * _MIN_COMPONENT_SIDE / self.scale
        typical = _weighted_median(thickness[like_word], length[like_word]) / self.scale
        return min(typical, self.max_letter_height or typical)

    @property
    def extent(self) -> Box:
        return self._page_box(self.components) if len(self.components) else (0, 0, 1, 1)

    def could_hold(self, box: Box, characters: int) -> bool:
        """Whether the box has enough ink for that much text.

        The limit is generous, since faint print leaves few components and a formula takes many characters to write.
        """
        x0, y0, x1, y1 = self._padded(box)
        lefts, tops, rights, bottoms = self.components.T
        inside = (lefts < x1) & (rights > x0) & (tops < y1) & (bottoms > y0)
        letters = float(np.maximum(1, (rights - lefts)[inside] / _MIN_COMPONENT_SIDE).sum())
        return characters <= _MAX_CHARACTERS_PER_LETTER * letters

    def has_print(self, box: Box) -> bool:
        return bool(_centred_in(self.components[self.is_print], [edge * self.scale for edge in box]).any())

    def lines_outside(self, boxes: Sequence[Box]) -> list[Box]:
        """The lines of print that lie in none of the boxes. Rules, specks and photos are not lines."""
        components = self._outside(boxes)
        lines = [run for run in _runs(components, _WORD_GAP) if _is_line_of_print(run, _MIN_LINE_FILL)]
        # A table row is short words far apart. One such row could be specks or margin notes, but several are not.
        rows = [run for run in _runs(components, _CELL_GAP) if _is_line_of_print(run, 0)]
        found = [self._page_box(run) for run in lines or (rows if len(rows) >= _MIN_TABLE_ROWS else [])]
        return found + (self.large_print.lines_outside(boxes) if self.large_print else [])

    def with_large_print(self, coarse: "Ink") -> "Ink":
        """`coarse` is the same page's ink at a smaller working size."""
        is_large = heights_of(coarse.components) / coarse.scale > _MAX_LETTER_HEIGHT / self.scale / 2
        return replace(self, large_print=replace(coarse, is_print=coarse.is_print & is_large))

    def words_outside(self, boxes: Sequence[Box]) -> list[Box]:
        """Every run of print that lies in none of the boxes and could be text, down to a single digit."""
        components = self._outside(boxes)
        runs = _runs(components[heights_of(components) >= _MIN_COMPONENT_SIDE], _WORD_GAP, min_components=1)
        horizontal = [run for run in runs if np.ptp(run[:, 1::2]) <= 2 * heights_of(run).max()]
        return [self._page_box(run) for run in horizontal]

    def _outside(self, boxes: Sequence[Box]) -> Components:
        components = self.components[self.is_print & (heights_of(self.components) <= _MAX_LETTER_HEIGHT)]
        for box in boxes:
            components = components[~_centred_in(components, self._padded(box))]
        return components

    def _padded(self, box: Box) -> tuple[float, float, float, float]:
        x0, y0, x1, y1 = (edge * self.scale for edge in box)
        return x0 - _BOX_PADDING, y0 - _BOX_PADDING, x1 + _BOX_PADDING, y1 + _BOX_PADDING

    def _page_box(self, run: Components) -> Box:
        return self.to_page([*run[:, :2].min(axis=0), *run[:, 2:].max(axis=0)])

    def to_page(self, box: Sequence[float]) -> Box:
        """Convert a box from the working size to page pixels."""
        x0, y0, x1, y1 = (round(float(edge) / self.scale) for edge in box)
        return x0, y0, x1, y1


def widths_of(components: Components) -> NDArray[np.int32]:
    return components[:, 2] - components[:, 0]


def heights_of(components: Components) -> NDArray[np.int32]:
    return components[:, 3] - components[:, 1]


def _centres(components: Components) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    return (components[:, 0] + components[:, 2]) // 2, (components[:, 1] + components[:, 3]) // 2


def _centred_in(components: Components, box: Sequence[float]) -> NDArray[np.bool_]:
    (x0, y0, x1, y1), (xs, ys) = box, _centres(components)
    return (xs >= x0) & (xs <= x1) & (ys >= y0) & (ys <= y1)


def _weighted_median(values: NDArray[np.float32], weights: NDArray[np.float32]) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(running, running[-1] / 2)])


def _sizes(labels: NDArray[np.int32], areas: NDArray[np.int32]) -> NDArray[np.float32]:
    """The sides of the rectangle that has the same second moments as each component."""
    sums = np.zeros((5, len(areas)))
    for top in range(0, len(labels), _BAND_ROWS):
        band = labels[top : top + _BAND_ROWS].ravel()
        points = np.flatnonzero(band >= 0)
        label, (ys, xs) = band[points], np.divmod(points + top * labels.shape[1], labels.shape[1])
        sums += [np.bincount(label, term, len(areas)) for term in (xs, ys, xs * xs, ys * ys, xs * ys)]
    x, y, xx, yy, xy = sums / areas
    across, down = xx - x * x, yy - y * y
    middle, spread = (across + down) / 2, np.hypot((across - down) / 2, xy - x * y)
    return np.asarray(np.sqrt(12 * np.column_stack([middle - spread, middle + spread]) + 1), np.float32)


def _runs(components: Components, gap: int, min_components: int = _MIN_LINE_COMPONENTS) -> list[Components]:
    """Group horizontal neighbours that are at most `gap` apart, or a little more than their own height."""
    if len(components) < min_components:
        return []
    # Only the middle third of each component is filled in, so that neighbouring lines stay apart.
    canvas = np.zeros((components[:, 3].max() + 1, components[:, 2].max() + 1), np.uint8)
    for x0, y0, x1, y1 in components.tolist():
        inset = (y1 - y0) // 3
        canvas[y0 + inset : y1 - inset, x0 : x1 + max(gap, y1 - y0 + inset)] = 1
    _, labels = cv2.connectedComponents(canvas)
    xs, ys = _centres(components)
    runs = labels[ys, xs]
    counts, by_run = np.bincount(runs), components[np.argsort(runs, kind="stable")]
    ends = np.cumsum(counts)
    return [by_run[ends[run] - counts[run] : ends[run]] for run in np.flatnonzero(counts >= min_components)]


def lines_among(components: Components, gap: int) -> list[Components]:
    """The lines of print that those components form, however small."""
    return [
        run
        for run in _runs(components, gap, _MIN_SMALL_LINE_COMPONENTS)
        if _is_line_of_print(run, _MIN_LINE_FILL, min_height=0)
    ]


def _is_line_of_print(run: Components, min_fill: float, min_height: int = _MIN_COMPONENT_SIDE) -> bool:
    height, inked = float(np.median(heights_of(run))), int(widths_of(run).sum())
    length = int(run[:, 2].max() - run[:, 0].min())
    long_enough = min(length, _MAX_LENGTH_PER_INK * inked) >= _MIN_LINE_ASPECT * height
    # Letters stand side by side along a straight line, whereas a photo's components overlap.
    side_by_side = min_fill * length < inked < _MAX_LINE_FILL * length
    if height < min_height or not (long_enough and side_by_side):
        return False
    xs, ys = _centres(run)
    return float(np.std(ys - np.polyval(np.polyfit(xs, ys, 1), xs))) < _MAX_LINE_SCATTER * height


@dataclass(frozen=True)
class InkAnalysis:
    """A page's ink, with the images that it was found in. All but `grey` are at the working size."""

    ink: Ink
    grey: Pixels
    background: Pixels
    """The grey level of the paper around each pixel."""
    contrast: Pixels
    labels: NDArray[np.int32]
    """The index of each pixel's component, or -1."""
    noise: float

    @cached_property
    def background_level(self) -> int:
        return int(np.median(self.background[::_BACKGROUND_STEP, ::_BACKGROUND_STEP]))

    @property
    def has_fainter_ink(self) -> bool:
        """Whether there is ink that is fainter than the print, and not next to it."""
        in_print = np.append(self.ink.is_print, False)[self.labels]
        near_print = cv2.dilate(in_print.view(np.uint8), np.ones((_NEAR_PRINT_KERNEL,) * 2))
        threshold = max(FAINT_PRINT_THRESHOLD, _NOISE_FACTOR * self.noise)
        faint = (self.contrast > threshold) & (self.contrast < _FAINT_CONTRAST)
        return int(np.count_nonzero(faint & (near_print == 0))) >= _MIN_FAINT_PIXELS


def analyse_ink(image: Image.Image, min_threshold: int = _MIN_THRESHOLD, min_scale: float = 0.0) -> InkAnalysis:
    """Find the connected components that stand out from the local background, whether that is light or dark.

    `min_scale` enlarges the working size, which otherwise suits an ordinary page.
    """
    grey = np.asarray(image if image.mode == "L" else image.convert("L"))
    usual = max(_WORKING_LONG_SIDE / max(grey.shape), _MIN_WORKING_SHORT_SIDE / min(grey.shape))
    scale = min(1.0, max(usual, min_scale), (_MAX_WORKING_PIXELS / grey.size) ** 0.5)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    smooth = cv2.GaussianBlur(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
    coarse = cv2.medianBlur(np.ascontiguousarray(smooth[::_BACKGROUND_STEP, ::_BACKGROUND_STEP]), _BACKGROUND_KERNEL)
    background = cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)
    contrast = cv2.absdiff(smooth, background)
    noise = float(np.median(contrast[::_BACKGROUND_STEP, ::_BACKGROUND_STEP]))
    if min_scale:
        # Dense small print makes its background grey, and the paper between its lines must not count as light ink.
        contrast[(smooth > background) & (background >= _MIN_GREYED_PAPER)] = 0
    inked = contrast > min(_MAX_THRESHOLD, max(min_threshold, _NOISE_FACTOR * noise))
    _, all_labels, found, _ = cv2.connectedComponentsWithStats(inked.view(np.uint8))
    stats = np.asarray(found, np.int32)
    kept = np.flatnonzero(stats[1:, 2:4].max(axis=1) >= _MIN_COMPONENT_SIDE) + 1
    index_of_label = np.full(len(stats), -1, np.int32)
    index_of_label[kept] = np.arange(len(kept))
    labels, stats = np.asarray(all_labels, np.int32), stats[kept]
    for top in range(0, len(labels), _BAND_ROWS):
        labels[top : top + _BAND_ROWS] = index_of_label[labels[top : top + _BAND_ROWS]]
    components = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
    contrasts, labelled = np.zeros(len(components), np.uint8), labels >= 0
    np.maximum.at(contrasts, labels[labelled], contrast[labelled])
    xs, ys = _centres(components)
    is_print = background[ys, xs] >= _MIN_BACKGROUND_RATIO * float(np.median(coarse))
    if len(components) and min_threshold >= _MIN_THRESHOLD:
        typical = _weighted_median(contrasts.astype(np.float32), (contrasts**2.0 * stats[:, 4]).astype(np.float32))
        is_print &= contrasts >= min(_FAINT_CONTRAST, _FAINT_RATIO * typical)
        # Heavy noise forms components too, but none as dark as the print.
        is_print &= contrasts >= min(_PRINT_NOISE_FACTOR * noise, _NOISE_RATIO * typical)
    areas = stats[:, 4]
    ink = Ink(components, _sizes(labels, areas), areas, contrasts, is_print, scale, coverage=float(labelled.mean()))
    return InkAnalysis(ink, grey, background, contrast, labels, noise)
