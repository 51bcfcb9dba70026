"""Levelling the rows of a curled or tilted photograph, where a line's slope depends on its place on the page.

The lines' slopes give the page's shape roughly. The blank middle of a receipt has no lines to measure, so the shape is
then tilted until the most lines are level with a neighbour.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, pvariance

from pagefleet.text.layout.lines import Line, typical_height

_MIN_LINES, _MIN_FIGURES = 6, 3
_MAX_SLOPE = 0.4  # A steeper line was printed at an angle.
_MIN_SLOPE_RANGE = 0.035  # Two degrees. The slopes of short words vary by less on a flat page.
_MIN_EXPLAINED_VARIANCE = 0.6
_TILTS = [step / 40 for step in range(-16, 17)]  # As fractions of the range of the slopes.
_LEVEL, _NOT_LEVEL = 0.15, 0.4  # In line heights.
_MIN_LEAD = 0.7  # In pairs of level lines.

_Shifts = list[float]


def straighten(lines: list[Line]) -> list[Line]:
    if not (candidates := _candidates(lines)):
        return lines
    shifts = zip(lines, candidates[0][1], strict=True)
    return [replace(line, top=line.top - shift, bottom=line.bottom - shift) for line, shift in shifts]


def rows_are_ambiguous(lines: list[Line]) -> bool:
    """Whether the page is curled and has figures, which pair up about as well when they slip by a row."""
    has_figures = (
        sum(sum(map(str.isdigit, line.text)) > sum(map(str.isalpha, line.text)) for line in lines) >= _MIN_FIGURES
    )
    if not has_figures or not (candidates := _candidates(lines)):
        return False
    (best_score, best), height = candidates[0], typical_height(lines)
    slips = (
        [a - b for a, b in zip(best, other, strict=True)]
        for score, other in candidates
        if best_score - score < _MIN_LEAD
    )
    return any(max(slip) - min(slip) > 2 * _NOT_LEVEL * height for slip in slips)


def _candidates(lines: list[Line]) -> list[tuple[float, _Shifts]]:
    """The ways to level the page, each with its score, best first. A flat page has none."""
    measured = [line for line in lines if line.slope is not None and abs(line.slope) < _MAX_SLOPE]
    if len(measured) < _MIN_LINES or not (shape := _fit_shape(measured)):
        return []
    drop, slope_range = shape
    height, centre = typical_height(lines), fmean(line.centre for line in measured)
    tilted = [
        (abs(tilt), [drop(line) + tilt * slope_range * (line.centre - centre) for line in lines]) for tilt in _TILTS
    ]
    flat = (max(_TILTS), [0.0] * len(lines))
    scored = [(_level_pairs(lines, shifts, height) - 2 * doubt, shifts) for doubt, shifts in [*tilted, flat]]
    return sorted(scored, key=lambda candidate: -candidate[0])


def _fit_shape(lines: list[Line]) -> tuple[Callable[[Line], float], float] | None:
    """How far a line has dropped, and the range of the slopes, by least squares of slope = a + bx + cy + dxy."""
    x0, y0 = fmean(line.centre for line in lines), fmean(line.middle for line in lines)
    points = [(line.centre - x0, line.middle - y0) for line in lines]
    terms = list(zip(*((1.0, x, y, x * y) for x, y in points), strict=True))
    slopes = [line.slope or 0.0 for line in lines]
    weights, residuals = [0.0] * len(terms), slopes
    for _ in range(5):  # Coordinate descent, since the Lambda functions have no NumPy.
        for index, term in enumerate(terms):
            step = sum(t * r for t, r in zip(term, residuals, strict=True)) / (sum(t * t for t in term) or 1)
            weights[index] += step
            residuals = [r - step * t for t, r in zip(term, residuals, strict=True)]
    fitted = [slope - residual for slope, residual in zip(slopes, residuals, strict=True)]
    slope_range = max(fitted) - min(fitted)
    if slope_range < _MIN_SLOPE_RANGE or pvariance(fitted) < _MIN_EXPLAINED_VARIANCE * pvariance(slopes):
        return None
    a, b, c, d = weights

    def drop(line: Line) -> float:
        x, y = line.centre - x0, line.middle - y0
        return (a + c * y) * x + (b + d * y) * x * x / 2

    return drop, slope_range


def _level_pairs(lines: list[Line], shifts: _Shifts, height: float) -> float:
    middles = sorted(line.middle - shift for line, shift in zip(lines, shifts, strict=True))
    steps = ((lower - upper) / height for upper, lower in pairwise(middles))
    return sum(min(1, max(0, (_NOT_LEVEL - step) / (_NOT_LEVEL - _LEVEL))) for step in steps)
