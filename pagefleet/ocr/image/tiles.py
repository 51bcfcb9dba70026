"""Cutting a large page into tiles for a model that scales its input down, by recursive XY-cut.

The cuts follow the gutters and the gaps between lines, so the tiles do not overlap, and they come in reading order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pagefleet.documents.render import background_colour
from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.image.rendered_page import RenderedPage, reasons_at
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason

Mask = NDArray[np.bool_]

# These thresholds were set by inspection, on the drawn sheets of devstack/samples/sheets.py.

_SMALL_PRINT_HEIGHT = 13  # In pixels at a working size that was enlarged for it.
_CELLS = 5  # The page is drawn on a grid with this many cells to a letter's height.
# In cells. An A4 page of 10-point print is about 130 letters high, and an A3 page of 8-point print about 230.
_MAX_SIDE, _MAX_TILE_HEIGHT = 260 * _CELLS, 160 * _CELLS
_MAX_OVERHANG, _MIN_LARGE_PRINT = 40 * _CELLS, 2 * _CELLS
_AREA_PER_PIECE = 50 * _CELLS**2  # At least, in a huge letter. Prose has a word in every fifth of that.
_MAX_TEXT_AREA = 4000 * _CELLS**2  # About 6,000 characters, which fit every model's reply.
_MIN_COLUMN_WIDTH, _MIN_COLUMN_HEIGHT = 16 * _CELLS, 10 * _CELLS  # A narrower column belongs to a table.
_SECTION_GAP, _MIN_RULE_LENGTH, _MAX_SPECK_SIDE = 5 * _CELLS, 12 * _CELLS, 1.3 * _CELLS
_MIN_GUTTER, _MAX_LETTER_SIDE, _MARGIN, _ASCENDER = _CELLS, 100 * _CELLS, 2 * _CELLS, 0.2 * _CELLS

_MAX_ASPECT = 2
_MAX_FRAME_FILL, _MIN_RULE_ASPECT = 0.12, 25
_WORD_SPACE = 0.45  # On each side of a component, as a fraction of its height.
_MAX_IN_GUTTER = 0.1  # Of the ink in the fullest column of cells.
_MAX_CROSSED = 0.25  # Of the ink in a typical row. A cut through more is not between two lines.
_SKEWS = sorted(np.radians(np.linspace(-2.5, 2.5, 101)), key=abs)  # What orientation leaves uncorrected.


@dataclass(frozen=True)
class Tile:
    box: Box
    outline: list[tuple[int, int]]
    """Its own part of the box, in page pixels. On a skewed page, the box's corners belong to other tiles."""
    has_text: bool
    """If not, it has only isolated marks, which may be a page number or dust."""
    splits_text: bool
    """It was cut from its neighbour across lines of text, or across the rows of a table."""

    def crop(self, page: Image.Image) -> Image.Image:
        piece, (left, top) = page.crop(self.box), self.box[:2]
        others = Image.new("1", piece.size, 1)
        ImageDraw.Draw(others).polygon([(x - left, y - top) for x, y in self.outline], 0)
        piece.paste(background_colour(piece), mask=others)
        return piece


def plan_tiles(page: RenderedPage) -> list[Tile]:
    """No tiles if the page can be read in one piece."""
    # The smallest print sets the tiles' size, even if most of the page is large print.
    smallest = _SMALL_PRINT_HEIGHT / page.ink.scale if page.ink.large_print else page.ink.letter_height
    cell = min(smallest, page.ink.letter_height) / _CELLS
    short, long = sorted((page.width, page.height))
    # Noise can make an ordinary page's letters seem small.
    is_large = long > _MAX_SIDE * cell and (page.ink.large_print is not None or long > _MAX_ASPECT * short)
    if not is_large or not page.ink.lines_outside([]):
        return []
    grid = _Grid(page, cell)
    return list(grid.cut((0, 0, grid.width, grid.height)))


def split_text_warning(tiles: list[Tile], page: RenderedPage) -> list[Reason]:
    message = (
        "The page is too large to read in one piece, and had to be cut across its lines or the rows of a table, "
        "{where}. Check the text and its order there, or redo the page with paddle."
    )
    return reasons_at("split_by_tiles", message, [tile.box for tile in tiles if tile.splits_text], page)


class _Grid:
    """The page's ink, deskewed, with the words of a line joined. Its boxes are in cells."""

    def __init__(self, page: RenderedPage, cell: float) -> None:
        self._size, self._cell = (page.width, page.height), cell
        boxes, is_rule = (
            page.ink.components / page.ink.scale / cell,
            _are_rules(page.ink, cell * _CELLS * page.ink.scale),
        )
        self._turn = _deskewing(boxes)
        corners = np.array([(0, 0), (page.width, 0), (0, page.height), self._size]) / cell @ self._turn
        self._origin = corners.min(axis=0)
        self.width, self.height = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
        words = self._draw(_as_words(boxes[~is_rule])) | self._draw(_huge_letters(page.ink, boxes, cell))
        _, labels, stats, _ = cv2.connectedComponentsWithStats(
            cv2.dilate(words.view(np.uint8), np.ones((1, _MIN_GUTTER)))
        )
        is_text = np.asarray((stats[:, 2:4] - (_MIN_GUTTER, 0) > _MAX_SPECK_SIDE).any(axis=1))
        self._text = words & is_text[np.asarray(labels, np.int32)]
        """What a cut must avoid. It may cross a speck, a rule, a frame or a table's grid."""
        # The strokes of a huge letter look like rules.
        is_short = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < _MAX_LETTER_SIDE
        self._marks = words | self._draw(boxes[is_rule & is_short])
        """What the tiles must cover."""

    def _draw(self, boxes: NDArray[np.float64]) -> Mask:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ self._turn - self._origin
        halves = np.maximum(1, (boxes[:, 2:] - boxes[:, :2]) / 2)
        mask = np.zeros((self.height, self.width), np.bool_)
        for x0, y0, x1, y1 in np.hstack([centres - halves, centres + halves]).round().clip(0).astype(int).tolist():
            mask[y0:y1, x0:x1] = True
        return mask

    def cut(self, box: Box, *, splits_text: bool = False) -> Iterator[Tile]:
        if (marked := _extent(self._marks, box)) is None:
            return
        inked = _extent(self._text, box)
        if inked is None or (self._fits(inked) and np.abs(np.subtract(marked, inked)).max() < _MAX_OVERHANG):
            yield self._tile(box, marked, has_text=inked is not None, splits_text=splits_text)
            return
        x0, y0, x1, y1 = inked
        if self._fits(inked):
            # Distant specks would make the tile large, and its print small.
            side = int(np.abs(np.subtract(marked, inked)).argmax())
            is_vertical, is_clean = side % 2 == 0, True
            at = (-_MARGIN, -_MARGIN, x1 - x0 + _MARGIN, y1 - y0 + _MARGIN)[side]
        else:
            is_vertical, at, is_clean = _choose_cut(self._text[y0:y1, x0:x1])
        left, top, right, bottom = box
        if is_vertical:
            parts = (left, top, x0 + at, bottom), (x0 + at, top, right, bottom)
        else:
            parts = (left, top, right, y0 + at), (left, y0 + at, right, bottom)
        for part in parts:
            yield from self.cut(part, splits_text=splits_text or not is_clean)

    def _fits(self, box: Box) -> bool:
        x0, y0, x1, y1 = box
        text = self._text[y0:y1, x0:x1]
        if y1 - y0 > _MAX_TILE_HEIGHT:
            return False
        # Large print stays legible in a wider tile.
        line_height = _line_height(text)
        enlargement = max(1.0, line_height / _MIN_LARGE_PRINT) if y1 - y0 < 4 * line_height else 1.0
        return x1 - x0 <= _MAX_SIDE * enlargement and int(text.sum()) <= _MAX_TEXT_AREA * enlargement**2

    def _tile(self, limits: Box, marked: Box, *, has_text: bool, splits_text: bool) -> Tile:
        x0, y0 = np.maximum(limits[:2], np.subtract(marked[:2], _MARGIN))
        x1, y1 = np.minimum(limits[2:], np.add(marked[2:], _MARGIN))
        corners = (np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)]) + self._origin) @ self._turn.T * self._cell
        outline = corners.round().astype(int)
        left, top = np.clip(outline.min(axis=0), 0, np.subtract(self._size, 1)).tolist()
        right, bottom = np.clip(outline.max(axis=0), (left + 1, top + 1), self._size).tolist()
        return Tile((left, top, right, bottom), [(x, y) for x, y in outline.tolist()], has_text, splits_text)


def _are_rules(ink: Ink, letter: float) -> Mask:
    """`letter` is a letter's height at the working size."""
    sides, (thickness, length) = ink.components[:, 2:] - ink.components[:, :2], ink.sizes.T
    is_hollow = ink.areas < _MAX_FRAME_FILL * sides.prod(axis=1)
    # A whole line of print may be one component, but it is horizontal and as thick as its letters.
    is_thin = (length > _MIN_RULE_ASPECT * thickness) & ((thickness < 0.7 * letter) | (sides[:, 1] > sides[:, 0]))
    is_piece_of_column_rule = (sides[:, 0] < 0.7 * letter) & (sides[:, 1] > 2 * letter)
    is_long = sides.max(axis=1) / letter * _CELLS >= _MIN_RULE_LENGTH
    return np.asarray(is_long & (is_hollow | is_thin) | is_piece_of_column_rule)


def _as_words(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lowered to open the gaps between lines. A headline's spaces are closed, or they could pass for gutters."""
    heights, (xs, ys) = boxes[:, 3] - boxes[:, 1], ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    sizes = np.zeros(len(boxes))
    # A tall component is either a headline's letter or several lines that touch. Its neighbours tell which.
    for index in np.flatnonzero(heights > 2 * _CELLS).tolist():
        x0, y0, x1, y1 = boxes[index]
        beside = (ys >= y0) & (ys <= y1) & (xs >= x0 - heights[index]) & (xs <= x1 + heights[index])
        sizes[index] = max(0, min(heights[index], np.median(heights[beside])) - _CELLS)
    return np.asarray(boxes + np.outer(sizes, (-_WORD_SPACE, 0, _WORD_SPACE, 0)) + (0, _ASCENDER, 0, -_ASCENDER))


def _huge_letters(ink: Ink, small: NDArray[np.float64], cell: float) -> NDArray[np.float64]:
    """Widened as words are. At the working size for small print, they fall to pieces."""
    if not (coarse := ink.large_print):
        return small[:0]
    boxes = coarse.components / coarse.scale / cell
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    is_solid = ~_are_rules(coarse, cell * _CELLS * coarse.scale)
    xs, ys = ((small[:, :2] + small[:, 2:]) / 2).T
    letters = []
    for x0, y0, x1, y1 in boxes[is_solid & (heights > _MIN_RULE_LENGTH) & (widths < 3 * heights)].tolist():
        # A paragraph of small print may be one component too.
        inside = np.count_nonzero((xs > x0) & (xs < x1) & (ys > y0) & (ys < y1))
        if y1 - y0 < _MAX_LETTER_SIDE and inside * _AREA_PER_PIECE < (x1 - x0) * (y1 - y0):
            letters.append((x0 - _WORD_SPACE * (y1 - y0), y0, x1 + _WORD_SPACE * (y1 - y0), y1))
    return np.array(letters, np.float64).reshape(-1, 4)


def _deskewing(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rotation matrix under which the words' bottoms and left edges line up best."""
    strips = (boxes[:, 0] // _MIN_COLUMN_WIDTH).astype(np.intp)

    def sharpness(turn: NDArray[np.float64]) -> int:
        corners = boxes[:, [0, 3]] @ turn
        xs, ys = (corners - corners.min(axis=0)).astype(np.intp).T
        # Two columns need not share their baselines, so those are compared only within narrow strips.
        counts = np.bincount(xs), np.bincount(ys + strips * (ys.max() + 1))
        return sum(int(np.square(np.convolve(count, (1, 2, 1))).sum()) for count in counts)

    return max((np.array([(np.cos(a), -np.sin(a)), (np.sin(a), np.cos(a))]) for a in _SKEWS), key=sharpness)


def _extent(mask: Mask, box: Box) -> Box | None:
    x0, y0, x1, y1 = box
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask[y0:y1, x0:x1]).view(np.uint8))
    return (x0 + x, y0 + y, x0 + x + width, y0 + y + height) if width else None


def _choose_cut(text: Mask) -> tuple[bool, int, bool]:
    """Whether the cut is vertical, its position, and whether it leaves the lines and the rows of tables whole."""
    height, width = text.shape
    rows, columns = text.sum(axis=1), text.sum(axis=0)
    if sections := [gap for gap in _gaps(rows > 0) if gap[1] - gap[0] >= _SECTION_GAP]:
        return False, _widest_central(sections, height), True
    if height >= _MIN_COLUMN_HEIGHT and (gutters := _gutters(columns)):
        return True, min(((start + end) // 2 for start, end in gutters), key=lambda at: abs(2 * at - width)), True
    if (edge := _edge_of_columns(text)) is not None:
        return False, *_lightest(rows, edge - _SECTION_GAP, edge + _SECTION_GAP)
    if width <= _MAX_SIDE or height > _MAX_TILE_HEIGHT:
        return False, *_lightest(rows, height // 3, 2 * height // 3)
    if _line_height(text) > _MIN_LARGE_PRINT and (gaps := _gaps(rows > 0)):
        return False, _widest_central(gaps, height), True
    if gaps := _gaps(columns > 0):
        # The two ends of a running header are far apart, and belong to no table.
        are_apart = height < _MIN_COLUMN_HEIGHT and max(end - start for start, end in gaps) >= _SECTION_GAP
        return True, _widest_central(gaps, width), are_apart
    return True, _lightest(columns, width // 3, 2 * width // 3)[0], False


def _line_height(text: Mask) -> float:
    """The mean height of the vertical runs of ink."""
    return int(text.sum()) / int((text[1:] > text[:-1]).sum() + text[0].sum())


def _gaps(inked: Mask) -> list[tuple[int, int]]:
    """The start and the end of each empty run that has ink on both sides."""
    positions = np.flatnonzero(inked)
    return [(int(positions[i]) + 1, int(positions[i + 1])) for i in np.flatnonzero(np.diff(positions) > 1)]


def _gutters(profile: NDArray[np.intp]) -> list[tuple[int, int]]:
    """The gaps that have a column of prose on each side."""
    if not (empty := _gaps(profile > 0)):
        return []
    # A few long lines may reach far into a gutter.
    light = [
        (start, end) for start, end in _gaps(profile > _MAX_IN_GUTTER * profile.max()) if end - start >= _MIN_GUTTER
    ]
    gaps = [
        max(inside, key=lambda gap: gap[1] - gap[0])
        for start, end in light
        if (inside := [gap for gap in empty if start <= gap[0] < end])
    ]
    first, last = np.flatnonzero(profile)[[0, -1]].tolist()
    widths = [after[0] - before[1] for before, after in pairwise([(0, first), *gaps, (last, 0)])]
    return [gap for gap, beside in zip(gaps, pairwise(widths), strict=True) if min(beside) >= _MIN_COLUMN_WIDTH]


def _edge_of_columns(text: Mask) -> int | None:
    """The row at which the first set of columns meets a heading or a picture that spans them."""
    for start in range(0, len(text) - _MIN_COLUMN_HEIGHT, _MIN_COLUMN_HEIGHT // 2):
        seed = text[start : start + _MIN_COLUMN_HEIGHT]
        # One or two lines have gaps that mean nothing.
        if len(_gaps(seed.sum(axis=1) > 0)) < 2 and seed.any(axis=1).mean() < 0.8:
            continue
        if gutters := _gutters(seed.sum(axis=0)):
            in_gutter = [text[:, (left + right) // 2] for left, right in gutters]
            runs = [_empty_run(column, start) for column in in_gutter]
            top, bottom = max(runs, key=lambda run: run[1] - run[0])
            if top > 0 or bottom < len(text):
                return top or bottom
    return None


def _empty_run(inked: Mask, inside: int) -> tuple[int, int]:
    edges = np.r_[-1, np.flatnonzero(inked), len(inked)]
    after = np.searchsorted(edges, inside)
    return int(edges[after - 1]) + 1, int(edges[after])


def _widest_central(gaps: list[tuple[int, int]], length: int) -> int:
    """The middle of the gap that is nearest to the centre, among those that are about the widest."""
    widest = max(end - start for start, end in gaps)
    middles = [(start + end) // 2 for start, end in gaps if end - start >= 0.6 * widest]
    return min(middles, key=lambda middle: abs(2 * middle - length))


def _lightest(profile: NDArray[np.intp], start: int, end: int) -> tuple[int, bool]:
    """The position in that range that crosses the least ink, and whether that is next to none."""
    start, end = max(1, start), min(len(profile) - 1, end)
    window = profile[start:end]
    at = start + _widest_central(_gaps(np.r_[True, window > window.min(), True]), len(window) + 2) - 1
    return at, bool(profile[at] <= _MAX_CROSSED * np.median(profile[profile > 0]))
