"""Finding rubber stamps and seals that stand clear of the page's own text."""

import re
from statistics import median

import cv2
import numpy as np

from pagefleet.ocr.regions.graphics import Graphics, Shape
from pagefleet.ocr.regions.region import (
    LineIndex,
    Region,
    area,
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
_MIN_RING, _MAX_SIDE = 3.5, 16
_LINE_GAP, _CENTRED, _CLEARANCE = 1.1, 1, 3

_MAX_LINES, _MAX_HEADLINE_WORDS = 8, 3
_MIN_TILT = 0.04  # The slope against the rest of the page.
_MAX_FRAME_AREA = 5  # As a multiple of the area that its lines take.
_RING_WIDTH, _MIN_RING_DRAWN, _MAX_RING_INKED, _MAX_RING_ASPECT = 0.06, 0.85, 0.35, 1.6

_HEADLINE = re.compile(
    r"\b(RECEIVED|FILED|ENTERED|PAID|APPROVED|REJECTED|CANCELL?ED|VOID|COPY|DRAFT|CONFIDENTIAL|CERTIFIED|URGENT"
    r"|EINGEGANGEN|BEZAHLT|KOPIE|REÇU|PAYÉ|COPIE|RECIBIDO|PAGADO|COPIA|RICEVUTO|PAGATO)\b(?!:)"
)
_DATE = re.compile(r"\d.{0,12}(19|20)\d\d\b|\b\d{1,2}[./-]\d{1,2}[./-]\d\d\b|\b\d{4}-\d\d-\d\d\b")


def find_stamps(graphics: Graphics, lines: list[Line]) -> list[Region]:
    unit = graphics.line_height
    headlines = [
        line for line in lines if _HEADLINE.search(line.text) and len(line.text.split()) <= _MAX_HEADLINE_WORDS
    ]
    if not headlines and not any(min(width(shape.box), height(shape.box)) > unit for shape in graphics.stroke_shapes):
        return []
    outlines = [
        shape
        for shape in graphics.shapes(graphics.ink, _MIN_RING)
        if max(width(shape.box), height(shape.box)) <= _MAX_SIDE * unit
    ]
    regions: list[Region] = []
    index = LineIndex(lines)
    for ring in sorted((shape.box for shape in outlines if _is_ring(shape, unit)), key=area, reverse=True):
        inside = lines_outside(regions, index.inside(ring))
        if any(line.text[:1].isalpha() for line in inside) and not any(map(is_prose, index.near(ring, -unit))):
            regions.append(Region("Stamp", ring, inside))
    for headline in headlines:
        free = lines_outside(regions, lines)
        if headline in free and (stamp := _stamp_around(headline, free, outlines, unit)):
            regions.append(stamp)
    return regions


def _is_ring(shape: Shape, unit: float) -> bool:
    shorter, longer = sorted((width(shape.box), height(shape.box)))
    if shorter < _MIN_RING * unit or longer > _MAX_RING_ASPECT * shorter or shape.mask.mean() > _MAX_RING_INKED:
        return False
    rows, columns = shape.mask.shape
    thickened = cv2.dilate(shape.mask, np.ones((round(_RING_WIDTH * rows) | 1,) * 2))
    angles = np.linspace(0, 2 * np.pi, 90)
    ys, xs = ((1 + np.sin(angles)) * (rows - 1) / 2).astype(int), ((1 + np.cos(angles)) * (columns - 1) / 2).astype(int)
    return bool(thickened[ys, xs].mean() >= _MIN_RING_DRAWN)


def _stamp_around(headline: Line, lines: list[Line], outlines: list[Shape], unit: float) -> Region | None:
    """A heading or a table's cell can have the same word, so a stamp must also be tilted, framed or dated."""
    usual = median(_slope(line) for line in lines if is_legible(line) or line is headline)
    is_tilted = abs(_slope(headline) - usual) > _MIN_TILT
    alike = [line for line in lines if not is_tilted or abs(_slope(line) - usual) > _MIN_TILT]
    stack = _stack(headline, alike, unit)
    box = enclose([line.bbox for line in stack])
    if len(stack) > _MAX_LINES or width(box) > _MAX_SIDE * unit:
        return None
    frames = [
        shape.box
        for shape in outlines
        if is_mostly_in(box, shape.box) and area(box) < area(shape.box) < _MAX_FRAME_AREA * area(box)
    ]
    has_neighbour = any(
        line not in stack
        and is_legible(line)
        and is_near(line.bbox, headline.bbox, _CLEARANCE * unit, -line.height / 2)
        for line in lines
    )
    if is_tilted or (frames and not has_neighbour):
        return Region("Stamp", enclose([box, *frames]), stack)
    stack = [line for line in stack if line.middle >= headline.middle]
    is_dated = sum(bool(_DATE.search(line.text)) for line in stack) == 1 and len(headline.text.split()) == 1
    return Region("Stamp", enclose([line.bbox for line in stack]), stack) if is_dated and not has_neighbour else None


def _slope(line: Line) -> float:
    """A tilted line's bounding box is taller than the line."""
    return (height(line.bbox) - line.height) / max(1, line.width)


def _stack(headline: Line, lines: list[Line], unit: float) -> list[Line]:
    """The short lines that are centred above and below one."""
    centred = [
        line
        for line in lines
        if abs(_centre(line.bbox) - _centre(headline.bbox)) < (_CENTRED + 3 * _slope(headline)) * unit
        if line is not headline and line.text and not is_prose(line)
    ]
    stack = [headline]
    for member in stack:
        near = [line for line in centred if is_near(line.bbox, member.bbox, 0, _LINE_GAP * unit)]
        centred = [line for line in centred if line not in near]
        stack += near
    return stack


def _centre(box: Box) -> float:
    return (box[0] + box[2]) / 2
