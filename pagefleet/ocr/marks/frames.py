"""Finding small rectangular and round frames: tick boxes, round buttons, and the boxes of single characters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.marks.page import INK, Page, ink_of, opened, overlap, padded
from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box

# In letter heights.
_MIN_SIDE, _MAX_SIDE = 0.95, 4.5
_MAX_COMPONENT = 9  # A tick may run well out of its box.
_MIN_HOLE_SIDE = 0.55
_MAX_STROKE = 0.45
# Ratios.
_MAX_ASPECT, _MAX_ROUND_ASPECT = 1.7, 1.1
_MIN_SIDE_COVER = 0.85  # Of each side of a rectangle. The letters D and B fall short.
_MIN_FILL = 0.94
_MAX_FRAME_STROKE = 0.12  # Of its side.
_MIN_CIRCLE_MATCH = 0.9  # Intersection over union.
_MIN_TWIN_COVER, _MAX_TWIN_SURROUND = 0.85, 0.15
_ROW_TOLERANCE = 0.5  # Of a frame's side. It allows for skew.
_SAME_SIZE = 0.12
_MIN_PIXELS = 5  # A smaller frame has no stroke to measure. It is a letter's bowl in very coarse print.


@dataclass(frozen=True)
class Frame:
    box: Box
    is_round: bool

    @property
    def width(self) -> int:
        return self.box[2] - self.box[0]

    @property
    def height(self) -> int:
        return self.box[3] - self.box[1]

    def is_like(self, other: "Frame") -> bool:
        difference = max(abs(self.width - other.width), abs(self.height - other.height))
        return self.is_round == other.is_round and difference <= max(2, _SAME_SIZE * self.height)

    def lines_up_with(self, other: "Frame") -> bool:
        return min(abs(self.box[0] - other.box[0]), abs(self.box[1] - other.box[1])) <= _ROW_TOLERANCE * self.height


def find_frames(page: Page) -> list[Frame]:
    sides = (page.boxes[:, 2:] - page.boxes[:, :2]) / page.letter_height
    hollow = page.hole_areas >= (_MIN_HOLE_SIDE * page.letter_height) ** 2
    fits = (sides.min(axis=1) >= _MIN_SIDE) & (sides[:, 1] <= _MAX_COMPONENT)
    shapes = (
        frame for index in np.flatnonzero(hollow & fits).tolist() for frame in _frames_in(page, page.outlines[index])
    )
    return [
        frame for frame in shapes if min(frame.width, frame.height) >= _MIN_PIXELS and _is_thinly_drawn(page, frame)
    ]


def _is_thinly_drawn(page: Page, frame: Frame) -> bool:
    """A letter's stems are thicker than its bars, or thick all round. The other two sides may have a shadow."""
    darkness = page.within(frame.box)
    ink = darkness >= max(INK, darkness.max() // 2)
    # A ring is measured near its axes, where it is level or upright.
    inset = min(frame.width, frame.height) * 2 // 5 if frame.is_round else 2
    top, left = _thickness(ink[:, inset:-inset]), _thickness(ink.T[:, inset:-inset])
    return bool(abs(top - left) <= 1 and max(top, left) <= 1 + _MAX_FRAME_STROKE * min(frame.width, frame.height))


def _thickness(ink: NDArray[np.bool_]) -> float:
    """Of the first stroke from the top, where nothing joins it."""
    past_it = np.logical_or.accumulate(np.logical_or.accumulate(ink) & ~ink)
    return float(np.percentile((ink & ~past_it).sum(axis=0), 30))


def _frames_in(page: Page, outline: NDArray[np.int32]) -> Iterator[Frame]:
    """With its holes filled, a frame is a solid shape. An opening then removes the strokes that run out of it."""
    left, top, width, height = cv2.boundingRect(outline)
    filled = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline], (1,), offset=(-left, -top))
    stroke = _MAX_STROKE * page.letter_height
    for shape in cv2.findContours(opened(filled, stroke, stroke), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(shape)
        short, long = sorted((width, height))
        if short < _MIN_SIDE * page.letter_height or long > min(_MAX_SIDE * page.letter_height, _MAX_ASPECT * short):
            continue
        solid, x, y = filled[y : y + height, x : x + width], left + x, top + y
        # Discs come first: in small print, the letter O is a square within a pixel.
        if _is_disc(solid):
            if long <= _MAX_ROUND_ASPECT * short:
                yield Frame((x, y, x + width, y + height), is_round=True)
        elif edges := _rectangle_in(solid):
            yield Frame((x + edges[0], y + edges[1], x + edges[2], y + edges[3]), is_round=False)


def _rectangle_in(solid: Pixels) -> Box | None:
    """Where a tick crosses a side it leaves a bump, so the sides are where most rows and columns end."""
    rows, columns = (np.flatnonzero(solid.mean(axis=axis) > 0.5) for axis in (1, 0))
    if min(len(rows), len(columns)) < 4:
        return None
    inner = solid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    sides = inner[:2].any(axis=0), inner[-2:].any(axis=0), inner[:, :2].any(axis=1), inner[:, -2:].any(axis=1)
    corners = inner[:3, :3], inner[:3, -3:], inner[-3:, :3], inner[-3:, -3:]
    has_straight_sides = min(side.mean() for side in sides) >= _MIN_SIDE_COVER and inner.mean() >= _MIN_FILL
    is_square = has_straight_sides and all(corner.any() for corner in corners)
    return (int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1) if is_square else None


def _is_disc(solid: Pixels) -> bool:
    disc = depths(*solid.shape, is_round=True) > 0
    return bool((disc & (solid > 0)).sum() >= _MIN_CIRCLE_MATCH * (disc | (solid > 0)).sum())


def depths(height: int, width: int, *, is_round: bool, margin: int = 0) -> NDArray[np.float64]:
    """How far each pixel lies inside a frame's outer edge. It is negative in the margin around the frame."""
    ys, xs = (np.abs(np.arange(-margin, side + margin) + 0.5 - side / 2) for side in (height, width))
    if is_round:
        return np.asarray((1 - np.hypot(ys[:, None] / height, xs / width) * 2) * min(height, width) / 2)
    return np.asarray(np.minimum(height / 2 - ys[:, None], width / 2 - xs))


def find_twins(page: Page, known: Sequence[Frame]) -> list[Frame]:
    """Frames of the same size as known ones, and in line with them, that are broken, filled in or scribbled over."""
    found, models = list(known), list[Frame]()
    for frame in known:
        if not any(frame.is_like(model) for model in models):
            models.append(frame)
    for model in models:
        for twin in _matches(page, model, [frame for frame in known if frame.is_like(model)]):
            if not any(overlap(twin.box, frame.box) for frame in found):
                found.append(twin)
    return found[len(known) :]


def _matches(page: Page, model: Frame, peers: list[Frame]) -> Iterator[Frame]:
    margin = max(4, model.height // 5)
    depth = depths(model.height, model.width, is_round=model.is_round, margin=margin)
    edge, surround = (depth > 1) & (depth <= 2), (depth <= 2 - margin) & (depth > -margin)
    ys, xs = np.indices(depth.shape) / np.array(depth.shape)[:, None, None] - 0.5
    sides = [edge & side for side in (ys <= -abs(xs), ys >= abs(xs), xs <= -abs(ys), xs >= abs(ys))]
    reach = margin + round(_ROW_TOLERANCE * model.height)
    height, width = page.darkness.shape
    rows = {(0, y0, width, y1) for _, y0, _, y1 in (padded(peer.box, reach) for peer in peers)}
    columns = {(x0, 0, x1, height) for x0, _, x1, _ in (padded(peer.box, reach) for peer in peers)}
    for strip in _merged(sorted(rows)) + _merged(sorted(columns)):
        ink = ink_of(page.within(strip))
        if ink.shape[0] < depth.shape[0] or ink.shape[1] < depth.shape[1]:
            continue
        thick = cv2.dilate(ink, np.ones((3, 3), np.uint8))
        fit = (_cover(thick, edge) + _cover(ink, edge) / 4) - _cover(ink, surround)
        ys, xs = np.nonzero((fit >= _MIN_TWIN_COVER) & (fit >= cv2.dilate(fit, np.ones((5, 5), np.uint8))))
        for y, x in sorted(zip(ys.tolist(), xs.tolist(), strict=True), key=lambda point: -fit[point]):
            window = np.s_[y : y + depth.shape[0], x : x + depth.shape[1]]
            is_clear = ink[window][surround].mean() <= _MAX_TWIN_SURROUND
            if is_clear and all(thick[window][side].mean() >= _MIN_TWIN_COVER for side in sides):
                left, top = max(0, strip[0]) + x + margin, max(0, strip[1]) + y + margin
                yield Frame((left, top, left + model.width, top + model.height), model.is_round)


def _cover(ink: Pixels, template: NDArray[np.bool_]) -> Pixels:
    return np.asarray(cv2.matchTemplate(ink, template.view(np.uint8), cv2.TM_CCORR) / template.sum())


def _merged(strips: list[Box]) -> list[Box]:
    merged = strips[:1]
    for strip in strips[1:]:
        if overlap(merged[-1], strip):
            merged[-1] = (*merged[-1][:2], *strip[2:])
        else:
            merged.append(strip)
    return merged


def inside_of(page: Page, frame: Frame) -> tuple[Pixels, NDArray[np.bool_]]:
    """The darkness within a frame's own stroke, and which of those pixels are within it."""
    darkness = page.within(frame.box)
    depth, ink = depths(frame.height, frame.width, is_round=frame.is_round), ink_of(darkness)
    limit = max(3, min(frame.width, frame.height) // 4)
    stroke = next((step for step in range(1, limit) if ink[(depth > step) & (depth <= step + 1)].mean() < 0.5), limit)
    inside = depth > stroke + 1.5
    return np.where(inside, darkness, 0).astype(np.uint8), inside
