"""Finding photos, drawings and charts. Each grows from a seed that no table has, and takes in its labels."""

import re
from collections.abc import Iterator

import numpy as np

from pagefleet.ocr.regions.charts import find_charts, find_scales
from pagefleet.ocr.regions.graphics import Graphics, Shape, dilated
from pagefleet.ocr.regions.region import (
    LineIndex,
    Region,
    are_near,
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
_PART_GAP, _LABEL_GAP, _MAX_CAPTION_GAP = 1.5, 1.2, 2.5
_CELL_ALIGNMENT = 0.3

_MAX_CHARACTER_ASPECT = 2
_MAX_TEXT_ON_FILL, _MAX_TEXT_IN_PICTURE = 0.08, 0.25  # As fractions of the area.
_MAX_SEPARATOR_GROWTH = 1.5  # A rule that enlarges a picture more than this belongs to the page.
_MAX_PROSE_LINES, _LONG_LINE = 4, 10
_MIN_CELLS, _MIN_CELL_FRACTION = 6, 0.7
_MAX_TINT_RANGE = 25  # In grey levels, without the darkest and the lightest pixels.
_NOISE_PERCENTILE, _TEXT_PERCENTILE = 2, 15
_LABEL_ROUNDS = 3  # The ticks, the axis title and the legend.
_MAX_SEEDS, _MAX_ATTEMPTS, _MAX_LABELS = 50, 100, 1000  # These bound the time that a map takes.

_FIGURE_CAPTION = re.compile(r"(Fig(\.|ure|ura)|FIG(\.|URE)|Abb(\.|ildung)) ?\w?\d[\d.-]*([.:]|$| [–—A-Z])")
_CAPTION = re.compile(r"(fig|abb|tab|chart|graph|plate|source|note)\w*\.? ?(\w?\d|:)", re.IGNORECASE)


def find_pictures(graphics: Graphics, lines: list[Line]) -> list[Region]:
    # Handwriting has curves as a drawing has, so a long line counts as text even if it was read badly.
    unit, text = (
        graphics.line_height,
        LineIndex([one for one in lines if is_legible(one) or len(one.text) >= _LONG_LINE]),
    )
    fills = [fill for fill in graphics.shapes(graphics.fills, 0.5) if not graphics.touches_edge(fill.box)]
    charts = find_charts(graphics, fills, text)
    seeds = [seed for seed in (*charts, *_artwork(graphics, fills, text)) if not _is_over_prose(seed, text, unit)]
    captions = [line.bbox for line in text.lines if _FIGURE_CAPTION.match(line.text)]
    if not seeds and not captions:
        return []
    drawn = graphics.shapes(graphics.fills | graphics.rules | dilated(graphics.strokes, 3), 1)
    parts = [shape.box for shape in drawn if not graphics.touches_edge(shape.box)]
    # A diagram of boxes and straight lines is told from a form only by its caption.
    seeds += [part for part in parts if any(_is_above(part, caption, unit) for caption in captions)]
    boxes: list[Box] = []
    for seed in sorted(clusters(seeds, 0, 0), key=area, reverse=True)[:_MAX_SEEDS]:
        if not any(enclose([seed, box]) == box for box in boxes) and _could_be_picture(seed, text, unit):
            boxes.append(_grown(seed, parts, text, unit))
    large = [box for box in clusters(boxes, 0, 0) if min(width(box), height(box)) >= _MIN_SIDE * unit]
    every_line = LineIndex(lines)
    labelled = [_with_labels(box, every_line, unit) for box in large if _could_be_picture(box, text, unit)]
    return [
        Region(
            "Figure" if any(is_mostly_in(chart, box) for chart in charts) else "Picture", box, every_line.inside(box)
        )
        for box in clusters(labelled, 0, 0)
    ]


def is_piece_of_drawing(line: Line) -> bool:
    """The detector takes a wedge or a legend's swatch for a character, which then cannot be read."""
    return not is_legible(line) and len(line.text) <= 1 and line.width < _MAX_CHARACTER_ASPECT * line.height


def _artwork(graphics: Graphics, fills: list[Shape], text: LineIndex) -> Iterator[Box]:
    """Curves and large fills. A table has only straight rules, and its shading is flat or has text on it."""
    unit = graphics.line_height
    for stroke in graphics.stroke_shapes:
        shorter, longer = sorted((width(stroke.box), height(stroke.box)))
        if longer >= _MIN_CURVE * unit and shorter >= _MIN_CURVE_RISE * unit and not graphics.touches_edge(stroke.box):
            yield stroke.box
    for fill in (fill for fill in fills if min(width(fill.box), height(fill.box)) >= _MIN_SIDE * unit):
        text_area = sum(line.area for line in text.inside(fill.box))
        if text_area < _MAX_TEXT_ON_FILL * fill.area and not _is_tint(graphics, fill, has_text=text_area > 0):
            yield fill.box


def _is_tint(graphics: Graphics, fill: Shape, *, has_text: bool) -> bool:
    """A rectangle of one colour is a shaded cell, a form's field or a redaction."""
    if not fill.is_rectangle:
        return False
    (x0, y0, x1, y1), border = fill.box, round(graphics.line_height / 2)
    pixels = graphics.pixels[graphics.window((x0 + border, y0 + border, x1 - border, y1 - border))][::3, ::3]
    outliers = _TEXT_PERCENTILE if has_text else _NOISE_PERCENTILE
    darker, lighter = np.percentile(pixels, (outliers, 100 - outliers), (0, 1))
    return bool(np.max(lighter - darker) < _MAX_TINT_RANGE)


def _is_over_prose(box: Box, text: LineIndex, unit: float) -> bool:
    """A pen's loop, a stamp or a watermark, which lines of the page's text run through."""
    return any(is_prose(line) and not is_mostly_in(line.bbox, box) for line in text.near(box, -unit, -unit / 2))


def _is_above(part: Box, caption: Box, unit: float) -> bool:
    return part[3] < caption[3] and height(part) > unit and is_near(part, caption, 0, _MAX_CAPTION_GAP * unit)


def _grown(box: Box, parts: list[Box], text: LineIndex, unit: float) -> Box:
    """Add the axes, frames and panels near a box, unless they would bring a caption, a table or prose with them."""
    untried = np.array(sorted(parts, key=area, reverse=True), np.int64).reshape(-1, 4)
    for _ in range(_MAX_ATTEMPTS):
        untried = untried[((untried[:, :2] < box[:2]) | (untried[:, 2:] > box[2:])).any(axis=1)]
        near = np.flatnonzero(are_near(untried, box, _PART_GAP * unit, _PART_GAP * unit))
        if not len(near):
            break
        part, untried = untried[near[0]].tolist(), np.delete(untried, near[0], axis=0)
        larger = enclose([box, part])
        is_separator = min(width(part), height(part)) < unit and area(larger) > _MAX_SEPARATOR_GROWTH * area(box)
        takes_caption = any(_CAPTION.match(line.text) for line in text.inside(larger))
        if not (is_separator or takes_caption) and _could_be_picture(larger, text, unit):
            box = larger
    return box


def _could_be_picture(box: Box, text: LineIndex, unit: float) -> bool:
    """Whether a box has little text, which is neither prose nor a table."""
    inside = text.inside(box)
    is_dense = len(inside) > _MAX_LABELS or sum(line.area for line in inside) > _MAX_TEXT_IN_PICTURE * area(box)
    if is_dense or sum(map(is_prose, text.near(box, -1, -1))) > _MAX_PROSE_LINES:
        return False
    near = text.near(box, 0, _MAX_CAPTION_GAP * unit)
    is_captioned = any(_FIGURE_CAPTION.match(line.text) and _is_above(box, line.bbox, unit) for line in near)
    return is_captioned or not _is_table(inside, unit)


def _is_table(lines: list[Line], unit: float) -> bool:
    """Whether most of the lines are cells, which have a neighbour in their row and are aligned with two others."""
    scales = find_scales(lines, unit)
    lines = [line for line in lines if not any(is_mostly_in(line.bbox, scale) for scale in scales)]
    if len(lines) < _MIN_CELLS:
        return False
    edges = np.array([(line.left, line.right, (line.left + line.right) / 2, line.middle) for line in lines])
    in_line = np.abs(edges[:, None] - edges) < _CELL_ALIGNMENT * unit
    in_column = in_line[..., :3].sum(axis=1).max(axis=1) >= 3
    cells = int(np.count_nonzero(in_column & ((in_line[..., 3] & in_column).sum(axis=1) >= 2)))
    return cells >= max(_MIN_CELLS, _MIN_CELL_FRACTION * len(lines))


def _with_labels(box: Box, lines: LineIndex, unit: float) -> Box:
    def is_label(line: Line) -> bool:
        """The short last line of a paragraph is not."""
        return not any(map(_is_body_text, lines.near(line.bbox, 0, unit / 4)))

    for _ in range(_LABEL_ROUNDS):
        near = lines.near(box, _LABEL_GAP * unit, _LABEL_GAP * unit)
        larger = enclose([box, *(line.bbox for line in near if is_label(line))])
        if any(_is_body_text(line) and not is_mostly_in(line.bbox, box) for line in lines.inside(larger)):
            break
        box = larger
    return box


def _is_body_text(line: Line) -> bool:
    return (is_prose(line) or bool(_CAPTION.match(line.text))) and not line.vertical
