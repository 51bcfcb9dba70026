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
    width,
)
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_MIN_SIDE = 3
_MIN_CURVE, _MIN_CURVE_RISE = 2.5, 1
_PART_GAP, _LABEL_GAP, _MAX_LABEL_REACH = 1.5, 1.2, 4
_ALIGNED, _CELL_ALIGNMENT = 0.5, 0.3
_MAX_TICK_DISTANCE, _MAX_CAPTION_GAP = 1.5, 2.5

_MIN_BARS, _MIN_TICKS = 3, 3
_MAX_CHARACTER_ASPECT = 2
_MIN_BAR_RATIO = 1.2  # The longest bar over the shortest.
_MAX_TEXT_ON_FILL, _MAX_TEXT_IN_PICTURE = 0.08, 0.25  # As fractions of the area.
_MAX_PROSE_LINES, _LONG_LINE = 4, 10
_MIN_CELLS, _MIN_CELL_FRACTION = 6, 0.7
_MAX_TINT_RANGE = 25  # In grey levels, without the darkest and the lightest pixels.
_NOISE_PERCENTILE, _TEXT_PERCENTILE = 2, 15
_LABEL_ROUNDS = 3  # The ticks, the axis title and the legend.

_TICK = re.compile(r"[$€£]?([-−]?\d{1,9}(?:\.\d+)?) ?[%kKmM]?[ -]*")
_FIGURE_CAPTION = re.compile(r"(Fig(\.|ure|ura)|FIG(\.|URE)|Abb(\.|ildung)) ?\w?\d[\d.-]*([.:]|$| [–—A-Z])")
_CAPTION = re.compile(r"(fig|abb|tab|chart|graph|plate|source|note)\w*\.? ?(\w?\d|:)", re.IGNORECASE)


def find_pictures(graphics: Graphics, lines: list[Line]) -> list[Region]:
    # Handwriting has curves as a drawing has, so a long line counts as text even if it was read badly.
    unit, text = graphics.line_height, [line for line in lines if is_legible(line) or len(line.text) >= _LONG_LINE]
    fills = [fill for fill in graphics.shapes(graphics.fills, 0.5) if not graphics.touches_edge(fill.box)]
    charts = [*_bar_groups(fills, text, unit), *_plot_areas(graphics, text)]
    seeds = [seed for seed in (*charts, *_artwork(graphics, fills, text)) if not _is_over_prose(seed, text, unit)]
    captions = [line.bbox for line in text if _FIGURE_CAPTION.match(line.text)]
    if not seeds and not captions:
        return []
    drawn = graphics.shapes(graphics.fills | graphics.rules | cv2.dilate(graphics.strokes, np.ones((3, 3))), 1)
    parts = [shape.box for shape in drawn if not graphics.touches_edge(shape.box)]
    seeds += [part for part in parts if any(_is_above(part, caption, unit) for caption in captions)]
    boxes = [_grown(seed, parts, text, unit) for seed in clusters(seeds, 0, 0) if _has_room(seed, text, unit)]
    large = [box for box in clusters(boxes, 0, 0) if min(width(box), height(box)) >= _MIN_SIDE * unit]
    labelled = [_with_labels(box, lines, unit) for box in large if _has_room(box, text, unit)]
    return [
        Region(
            "Figure" if any(is_mostly_in(chart, box) for chart in charts) else "Picture",
            box,
            [line for line in lines if is_mostly_in(line.bbox, box)],
        )
        for box in clusters(labelled, 0, 0)
    ]


def is_piece_of_drawing(line: Line) -> bool:
    """The detector takes a wedge or a legend's swatch for a character, which then cannot be read."""
    return not is_legible(line) and len(line.text) <= 1 and line.width < _MAX_CHARACTER_ASPECT * line.height


def _is_over_prose(box: Box, text: list[Line], unit: float) -> bool:
    """A pen's loop, a stamp or a watermark, which lines of the page's text run through."""
    return any(
        is_prose(line) and is_near(line.bbox, box, -unit, -line.height / 2) and not is_mostly_in(line.bbox, box)
        for line in text
    )


def _is_above(part: Box, caption: Box, unit: float) -> bool:
    """A diagram of boxes and straight lines is told from a form only by its caption."""
    return part[3] < caption[3] and height(part) > unit and is_near(part, caption, 0, _MAX_CAPTION_GAP * unit)


def _artwork(graphics: Graphics, fills: list[Shape], text: list[Line]) -> Iterator[Box]:
    """Curves and large fills. A table has only straight rules, and its shading has text on it."""
    unit = graphics.line_height
    for stroke in graphics.stroke_shapes:
        shorter, longer = sorted((width(stroke.box), height(stroke.box)))
        if longer >= _MIN_CURVE * unit and shorter >= _MIN_CURVE_RISE * unit and not graphics.touches_edge(stroke.box):
            yield stroke.box
    for fill in fills:
        is_large = min(width(fill.box), height(fill.box)) >= _MIN_SIDE * unit
        if (
            is_large
            and _text_area(fill.box, text) < _MAX_TEXT_ON_FILL * fill.area
            and not _is_tint(graphics, fill, text)
        ):
            yield fill.box


def _is_tint(graphics: Graphics, fill: Shape, text: list[Line]) -> bool:
    """A rectangle of one colour is a shaded cell, a form's field or a redaction."""
    if not fill.is_rectangle:
        return False
    border = round(graphics.line_height / 2)
    inside = (fill.box[0] + border, fill.box[1] + border, fill.box[2] - border, fill.box[3] - border)
    outliers = _TEXT_PERCENTILE if _text_area(fill.box, text) else _NOISE_PERCENTILE
    darker, lighter = np.percentile(
        graphics.pixels[graphics.window(inside)][::3, ::3], (outliers, 100 - outliers), (0, 1)
    )
    return bool(np.max(lighter - darker) < _MAX_TINT_RANGE)


def _bar_groups(fills: list[Shape], text: list[Line], unit: float) -> Iterator[Box]:
    """Rectangles of one thickness and several lengths, which start from one base."""
    bars = [fill.box for fill in fills if fill.is_rectangle]
    for base, thickness, length in ((3, width, height), (0, height, width)):
        for group in _aligned(bars, base, _ALIGNED * unit):
            usual = np.median([thickness(bar) for bar in group])
            group = [bar for bar in group if abs(thickness(bar) - usual) < _ALIGNED * unit]
            lengths = {round(length(bar) / (_ALIGNED * unit)) for bar in group}
            if len(lengths) < _MIN_BARS or max(lengths) < _MIN_BAR_RATIO * min(lengths):
                continue
            # Redacted lines are like horizontal bars, but have no figures beside them.
            box = enclose(group)
            near = [line for line in text if is_near(line.bbox, box, _MIN_SIDE * unit, _MIN_SIDE * unit)]
            if length is height or sum(_value(line) is not None for line in near) >= _MIN_TICKS:
                yield box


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
    scales = _scales(text, unit)
    rules = graphics.shapes(cv2.dilate(graphics.rules | graphics.fills, np.ones((5, 5))), _MIN_SIDE) if scales else []
    for scale in clusters(scales, 0, 0):
        beside = [
            rule.box
            for rule in rules
            if rule.box[0] > scale[0] and is_near(rule.box, scale, _MAX_TICK_DISTANCE * unit, 0)
        ]
        if beside and _text_area(enclose(beside), text) < _MAX_TEXT_IN_PICTURE / 2 * area(enclose(beside)):
            yield enclose([scale, *beside])


def _scales(text: list[Line], unit: float) -> list[Box]:
    values = {line.bbox: value for line in text if (value := _value(line)) is not None}
    return [
        enclose(ticks)
        for column in _aligned(list(values), 2, _ALIGNED * unit)
        for ticks in _even_runs(sorted(column, key=lambda box: box[1]), values, unit)
    ]


def _value(line: Line) -> float | None:
    tick = _TICK.fullmatch(line.text.replace(",", ""))
    return float(tick[1].replace("−", "-")) if tick else None


def _even_runs(column: list[Box], values: dict[Box, float], unit: float) -> Iterator[list[Box]]:
    for ticks in (column[start : start + _MIN_TICKS] for start in range(len(column) - _MIN_TICKS + 1)):
        steps = {round(values[upper] - values[lower], 6) for upper, lower in pairwise(ticks)}
        distances = [(lower[1] + lower[3] - upper[1] - upper[3]) / 2 for upper, lower in pairwise(ticks)]
        if len(steps) == 1 and min(steps) > 0 and max(distances) - min(distances) < _ALIGNED * unit:
            yield ticks


def _grown(box: Box, parts: list[Box], text: list[Line], unit: float) -> Box:
    """Add the axes, frames and panels near a box, unless they would bring a table or prose with them."""
    captions = [line.bbox for line in text if _CAPTION.match(line.text)]
    while near := [part for part in parts if is_near(part, box, _PART_GAP * unit, _PART_GAP * unit)]:
        parts = [part for part in parts if part not in near]
        for part in near:
            larger = enclose([box, part])
            is_separator = min(width(part), height(part)) < unit and area(larger) > 1.5 * area(box)
            takes_caption = any(is_mostly_in(caption, larger) for caption in captions)
            if larger != box and not (is_separator or takes_caption) and _has_room(larger, text, unit):
                box = larger
    return box


def _has_room(box: Box, text: list[Line], unit: float) -> bool:
    """Whether a box has as little text in it as a picture has."""
    near = [line for line in text if is_near(line.bbox, box, 0, _MAX_CAPTION_GAP * unit)]
    prose = sum(is_near(line.bbox, box, -1, -1) and is_prose(line) for line in near)
    if prose > _MAX_PROSE_LINES or _text_area(box, near) > _MAX_TEXT_IN_PICTURE * area(box):
        return False
    is_captioned = any(_FIGURE_CAPTION.match(line.text) and _is_above(box, line.bbox, unit) for line in near)
    return is_captioned or not _is_table([line for line in near if is_mostly_in(line.bbox, box)], unit)


def _is_table(lines: list[Line], unit: float) -> bool:
    """Whether most of the lines are cells, which have a neighbour in their row and are aligned with two others."""
    scales = _scales(lines, unit)
    lines = [line for line in lines if not any(is_mostly_in(line.bbox, scale) for scale in scales)]
    if len(lines) < _MIN_CELLS:
        return False
    edges = np.array([(line.left, line.right, line.left / 2 + line.right / 2, line.middle) for line in lines])
    in_line = np.abs(edges[:, None] - edges) < _CELL_ALIGNMENT * unit
    in_column = in_line[..., :3].sum(axis=1).max(axis=1) >= 3
    cells = int(np.count_nonzero(in_column & ((in_line[..., 3] & in_column).sum(axis=1) >= 2)))
    return cells >= max(_MIN_CELLS, _MIN_CELL_FRACTION * len(lines))


def _text_area(box: Box, text: list[Line]) -> float:
    return sum(line.area for line in text if is_mostly_in(line.bbox, box))


def _is_body_text(line: Line) -> bool:
    return (is_prose(line) or bool(_CAPTION.match(line.text))) and not line.vertical


def _with_labels(box: Box, lines: list[Line], unit: float) -> Box:
    reach = _LABEL_ROUNDS * _MAX_LABEL_REACH * unit
    lines = [line for line in lines if is_near(line.bbox, box, reach, reach)]
    prose = [line for line in lines if _is_body_text(line)]
    # The short last line of a paragraph is not a label.
    labels = [line for line in lines if not any(is_near(line.bbox, other.bbox, 0, unit / 4) for other in prose)]
    for _ in range(_LABEL_ROUNDS):
        near = [line.bbox for line in labels if is_near(line.bbox, box, _LABEL_GAP * unit, _LABEL_GAP * unit)]
        larger = enclose([box, *near])
        added = [line for line in lines if is_mostly_in(line.bbox, larger) and not is_mostly_in(line.bbox, box)]
        if any(map(_is_body_text, added)):
            break
        box = larger
    return box
