"""What gives a chart away: a row of bars, or rules beside a scale of numbers."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from pagefleet.ocr.regions.graphics import Graphics, Shape, dilated
from pagefleet.ocr.regions.region import LineIndex, area, clusters, gaps, height, is_near, width
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Line, enclose

# In line heights.
_ALIGNED, _MIN_AXIS = 0.5, 3
_MAX_TICK_DISTANCE, _MAX_VALUE_DISTANCE = 1.5, 3

_MIN_BARS, _MIN_TICKS = 3, 3
_MIN_BAR_RATIO = 1.2  # The longest bar over the shortest.
_MAX_TEXT_IN_PLOT = 0.12  # As a fraction of the area.

_TICK = re.compile(r"[$€£]?([-−]?\d{1,9}(?:\.\d+)?) ?[%kKmM]?[ -]*")


def find_charts(graphics: Graphics, fills: list[Shape], text: LineIndex) -> list[Box]:
    return [*_bar_groups(fills, text, graphics.line_height), *_plot_areas(graphics, text)]


def find_scales(lines: list[Line], unit: float) -> list[Box]:
    """Columns of numbers that fall by equal steps, at equal distances."""
    return _scales({line.bbox: value for line in lines if (value := _value(line)) is not None}, unit)


def _horizontal_scales(lines: list[Line], unit: float) -> list[Box]:
    """Transposed and negated, a row that rises to the right is a column that falls."""
    values = {_transposed(line.bbox): -value for line in lines if (value := _value(line)) is not None}
    return [_transposed(scale) for scale in _scales(values, unit)]


def _transposed(box: Box) -> Box:
    return box[1], box[0], box[3], box[2]


def _scales(values: dict[Box, float], unit: float) -> list[Box]:
    runs = [
        enclose(ticks)
        for column in _aligned(list(values), 2, _ALIGNED * unit)
        for ticks in _even_runs(sorted(column, key=lambda box: box[1]), values, unit)
    ]
    return clusters(runs, 0, 0)


def _bar_groups(fills: list[Shape], text: LineIndex, unit: float) -> Iterator[Box]:
    """Rectangles of one thickness and several lengths, which start from one base."""
    bars = [fill.box for fill in fills if fill.is_rectangle]
    for base, thickness, length in ((3, width, height), (0, height, width)):
        for aligned in _aligned(bars, base, _ALIGNED * unit):
            usual = median(map(thickness, aligned))
            group = [bar for bar in aligned if abs(thickness(bar) - usual) < _ALIGNED * unit]
            lengths = {round(length(bar) / (_ALIGNED * unit)) for bar in group}
            if len(lengths) < _MIN_BARS or max(lengths) < _MIN_BAR_RATIO * min(lengths):
                continue
            # Redacted lines are like horizontal bars, but have no numbers beside them.
            near = text.near(enclose(group), _MAX_VALUE_DISTANCE * unit, _MAX_VALUE_DISTANCE * unit)
            if length is height or sum(_value(line) is not None for line in near) >= _MIN_TICKS:
                yield enclose(group)


def _plot_areas(graphics: Graphics, text: LineIndex) -> Iterator[Box]:
    """The rules to the right of a vertical scale or above a horizontal one, if they enclose little text."""
    unit = graphics.line_height
    vertical, horizontal = find_scales(text.lines, unit), _horizontal_scales(text.lines, unit)
    if not vertical and not horizontal:
        return
    drawn = graphics.shapes(dilated(graphics.rules | graphics.fills, 5), _MIN_AXIS)
    for scale in vertical + horizontal:
        near = [
            one.box for one in drawn if is_near(one.box, scale, _MAX_TICK_DISTANCE * unit, _MAX_TICK_DISTANCE * unit)
        ]
        if scale in vertical:
            beside = [box for box in near if box[0] > scale[0] and gaps(box, scale)[1] <= 0]
        else:
            beside = [box for box in near if box[3] < scale[3] and height(box) >= _MIN_AXIS * unit]
        if beside and sum(line.area for line in text.inside(enclose(beside))) < _MAX_TEXT_IN_PLOT * area(
            enclose(beside)
        ):
            yield enclose([scale, *beside])


def _aligned(boxes: list[Box], edge: int, tolerance: float) -> list[list[Box]]:
    """Each box is compared with the one before it, so that a group can follow the page's skew."""
    groups: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[edge]):
        if not groups or box[edge] - groups[-1][-1][edge] > tolerance:
            groups.append([])
        groups[-1].append(box)
    return groups


def _value(line: Line) -> float | None:
    tick = _TICK.fullmatch(line.text.replace(",", ""))
    return float(tick[1].replace("−", "-")) if tick else None


def _even_runs(column: list[Box], values: dict[Box, float], unit: float) -> Iterator[list[Box]]:
    for ticks in (column[start : start + _MIN_TICKS] for start in range(len(column) - _MIN_TICKS + 1)):
        steps = {round(values[upper] - values[lower], 6) for upper, lower in pairwise(ticks)}
        distances = [(lower[1] + lower[3] - upper[1] - upper[3]) / 2 for upper, lower in pairwise(ticks)]
        if len(steps) == 1 and min(steps) > 0 and max(distances) - min(distances) < _ALIGNED * unit:
            yield ticks
