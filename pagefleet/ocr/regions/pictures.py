"""Finding photos, drawings and charts, with the labels that are printed in and around them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from pagefleet.ocr.regions.graphics import Graphics, Shape
from pagefleet.ocr.regions.region import (
    Region,
    area,
    clusters,
    height,
    is_legible,
    is_mostly_in,
    is_near,
    is_prose,
    lines_outside,
    width,
)
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_MIN_SIDE = 3
_MIN_CURVE, _MIN_CURVE_RISE = 2.5, 1
_PART_GAP, _LABEL_GAP = 1.5, 1.2
_ALIGNED = 0.5
_MAX_TICK_DISTANCE = 1.5

_MIN_BARS, _MIN_TICKS = 3, 3
_MIN_BAR_RATIO = 1.2  # The longest bar over the shortest.
_MIN_RECTANGLE_FILL = 0.85
_MAX_TEXT_ON_FILL, _MAX_TEXT_IN_PICTURE = 0.08, 0.25  # As fractions of the area.
_MAX_PROSE_LINES = 4
_LABEL_ROUNDS = 3  # The ticks, the axis title and the legend.

_TICK = re.compile(r"[$€£]?([-−]?\d{1,9}(?:\.\d+)?) ?[%kKmM]?[ -]*")
_CAPTION = re.compile(r"(fig|abb|tab|chart|graph|plate|source|note)\w*\.? ?(\w?\d|:)", re.IGNORECASE)


def find_pictures(graphics: Graphics, lines: list[Line]) -> list[Region]:
    unit, text = graphics.line_height, [line for line in lines if is_legible(line)]
    fills = [fill for fill in graphics.shapes(graphics.fills, 0.5) if not graphics.touches_edge(fill.box)]
    charts = [*_bar_groups(fills, text, unit), *_plot_areas(graphics, text)]
    seeds = [*charts, *_artwork(graphics, fills, text)]
    if not seeds:
        return []
    drawn = graphics.shapes(graphics.fills | graphics.rules | cv2.dilate(graphics.strokes, np.ones((3, 3))), 1)
    parts = [shape.box for shape in drawn if not graphics.touches_edge(shape.box)]
    boxes = [_grown(seed, parts, text, unit) for seed in clusters(seeds, 0, 0) if _has_room(seed, text)]
    regions: list[Region] = []
    for box in clusters(boxes, 0, 0):
        if min(width(box), height(box)) >= _MIN_SIDE * unit and _has_room(box, text):
            is_chart = any(is_mostly_in(chart, box) for chart in charts)
            regions.append(_with_labels("Figure" if is_chart else "Picture", box, lines_outside(regions, lines), unit))
    return regions


def _artwork(graphics: Graphics, fills: list[Shape], text: list[Line]) -> Iterator[Box]:
    """Curves and large fills. A table has only straight rules, and its shading has text on it."""
    unit = graphics.line_height
    for stroke in graphics.stroke_shapes:
        shorter, longer = sorted((width(stroke.box), height(stroke.box)))
        if longer >= _MIN_CURVE * unit and shorter >= _MIN_CURVE_RISE * unit and not graphics.touches_edge(stroke.box):
            yield stroke.box
    for fill in fills:
        is_large = min(width(fill.box), height(fill.box)) >= _MIN_SIDE * unit
        if is_large and _text_area(fill.box, text) < _MAX_TEXT_ON_FILL * fill.area:
            yield fill.box


def _bar_groups(fills: list[Shape], text: list[Line], unit: float) -> Iterator[Box]:
    """Rectangles of one thickness and several lengths, which start from one base."""
    bars = [fill.box for fill in fills if fill.area >= _MIN_RECTANGLE_FILL * area(fill.box)]
    for base, thickness, length in ((3, width, height), (0, height, width)):
        for group in _aligned(bars, base, _ALIGNED * unit):
            usual = np.median([thickness(bar) for bar in group])
            group = [bar for bar in group if abs(thickness(bar) - usual) < _ALIGNED * unit]
            lengths = {round(length(bar) / (_ALIGNED * unit)) for bar in group}
            if len(lengths) >= _MIN_BARS and max(lengths) > _MIN_BAR_RATIO * min(lengths):
                yield enclose(group)


def _aligned(boxes: list[Box], edge: int, tolerance: float) -> list[list[Box]]:
    """Each box is compared with the one before it, so that a group can follow the page's skew."""
    groups: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[edge]):
        if not groups or box[edge] - groups[-1][-1][edge] > tolerance:
            groups.append([])
        groups[-1].append(box)
    return groups


def _plot_areas(graphics: Graphics, text: list[Line]) -> Iterator[Box]:
    """The rules that start at a vertical scale: numbers that fall by equal steps, at equal distances."""
    unit = graphics.line_height
    values = {
        line.bbox: float(tick[1].replace("−", "-"))
        for line in text
        if (tick := _TICK.fullmatch(line.text.replace(",", "")))
    }
    scales = [
        enclose(ticks)
        for column in _aligned(list(values), 2, _ALIGNED * unit)
        for ticks in _even_runs(sorted(column, key=lambda box: box[1]), values, unit)
    ]
    rules = graphics.shapes(cv2.dilate(graphics.rules | graphics.fills, np.ones((5, 5))), _MIN_SIDE) if scales else []
    for scale in clusters(scales, 0, 0):
        beside = [
            rule.box
            for rule in rules
            if rule.box[0] > scale[0] and is_near(rule.box, scale, _MAX_TICK_DISTANCE * unit, 0)
        ]
        if beside and _text_area(enclose(beside), text) < _MAX_TEXT_IN_PICTURE / 2 * area(enclose(beside)):
            yield enclose([scale, *beside])


def _even_runs(column: list[Box], values: dict[Box, float], unit: float) -> Iterator[list[Box]]:
    for ticks in (column[start : start + _MIN_TICKS] for start in range(len(column) - _MIN_TICKS + 1)):
        steps = {round(values[upper] - values[lower], 6) for upper, lower in pairwise(ticks)}
        distances = [(lower[1] + lower[3] - upper[1] - upper[3]) / 2 for upper, lower in pairwise(ticks)]
        if len(steps) == 1 and min(steps) > 0 and max(distances) - min(distances) < _ALIGNED * unit:
            yield ticks


def _grown(box: Box, parts: list[Box], text: list[Line], unit: float) -> Box:
    """Add the axes, frames and panels near a box, unless they would bring a table or prose with them."""
    while near := [part for part in parts if is_near(part, box, _PART_GAP * unit, _PART_GAP * unit)]:
        parts = [part for part in parts if part not in near]
        for part in near:
            larger = enclose([box, part])
            is_separator = min(width(part), height(part)) < unit and area(larger) > 1.5 * area(box)
            takes_caption = any(_CAPTION.match(line.text) and is_mostly_in(line.bbox, larger) for line in text)
            if larger != box and not (is_separator or takes_caption) and _has_room(larger, text):
                box = larger
    return box


def _has_room(box: Box, text: list[Line]) -> bool:
    """Whether a box has as little text in it as a picture has."""
    prose = sum(is_near(line.bbox, box, -1, -1) and is_prose(line) for line in text)
    return prose <= _MAX_PROSE_LINES and _text_area(box, text) <= _MAX_TEXT_IN_PICTURE * area(box)


def _text_area(box: Box, text: list[Line]) -> float:
    return sum(line.area for line in text if is_mostly_in(line.bbox, box))


def _with_labels(label: str, box: Box, lines: list[Line], unit: float) -> Region:
    prose = [line for line in lines if (is_prose(line) or _CAPTION.match(line.text)) and not line.vertical]
    # The short last line of a paragraph is not a label.
    labels = [line for line in lines if not any(is_near(line.bbox, other.bbox, 0, unit / 4) for other in prose)]
    for _ in range(_LABEL_ROUNDS):
        near = [line.bbox for line in labels if is_near(line.bbox, box, _LABEL_GAP * unit, _LABEL_GAP * unit)]
        larger = enclose([box, *near])
        if any(is_mostly_in(line.bbox, larger) and not is_mostly_in(line.bbox, box) for line in prose):
            break
        box = larger
    return Region(label, box, [line for line in lines if is_mostly_in(line.bbox, box)])
