"""Comb fields, which have a box for each character. The detector splits them, and reads their walls as I or 1."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import cv2
import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.frames import Frame, inside_of
from pagefleet.ocr.marks.page import Page, ink_of, offset, opened, overlap, padded, rotated_box, spans_of, upright_box
from pagefleet.ocr.marks.splicing import Mark, spliced
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import Recognised, recognise
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.text.layout.lines import box_around, enclose

# In letter heights.
_MIN_PITCH, _MAX_PITCH = 1.2, 4.5
_MIN_TOOTH, _MAX_TOOTH, _MAX_TOOTH_WIDTH = 0.4, 5, 0.45
_OPEN_CELL_HEIGHT = 2.4  # Where the teeth are too short to say how high the characters reach.
_MIN_STROKE, _MIN_POINT = 0.2, 0.14  # The side of a square of the same area.
# Ratios.
_PITCH_TOLERANCE = 0.1
_MAX_PROSE_PITCH = 0.75  # Of a cell's.
_MAX_CELL_ASPECT = 1.8
_MAX_BOX_GAP = 0.5  # Between separate boxes, in their widths.
_MIN_LID_COVER, _MIN_BARE_FLOOR, _MIN_EVEN_TEETH = 0.9, 0.8, 0.6
_MIN_CLOSED_CELLS, _MIN_OPEN_CELLS = 2, 4
_SURE = 0.8


@dataclass(frozen=True)
class _Comb:
    box: RotatedBox
    cells: list[Pixels]
    """The darkness inside each cell. They are all of one height."""
    is_stacked: bool = False
    """Whether it shares its walls with the row above or below, as a table's row does."""


def read_combs(page: Page, lines: list[FoundLine], frames: list[Frame]) -> tuple[list[FoundLine], list[Frame]]:
    """Also returns the frames that are not part of a comb."""
    marks: list[Mark] = []
    for comb in [*_joined_combs(page), *_rows_of_boxes(page, frames)]:
        around = box_around(comb.box.corners())
        is_new = not any(overlap(padded(around, -page.letter_height / 2), box_around(m.box.corners())) for m in marks)
        if is_new and not _covers_prose(comb, lines) and (mark := _read(page, comb)):
            marks.append(mark)
            cv2.fillPoly(page.darkness, [np.array(comb.box.corners()).round().astype(np.int32)], (0,))
            frames = [frame for frame in frames if not overlap(frame.box, around)]
    return spliced(page, lines, marks), frames


def _covers_prose(comb: _Comb, lines: list[FoundLine]) -> bool:
    """Serifs that run together make a rule with teeth too, but such a word has more letters than cells."""
    around, pitch = box_around(comb.box.corners()), comb.box.length / len(comb.cells)
    for line in (line for line in lines if overlap(box_around(line.quad), around)):
        for word, place in zip(line.text.split(), map(rotated_box, line.words), strict=True):
            along, down = offset(comb.box, place.x, place.y)
            is_inside = abs(along) < comb.box.length / 2 and abs(down) < comb.box.height / 2
            if is_inside and re.search("[a-z]{3}", word) and place.length / len(word) < _MAX_PROSE_PITCH * pitch:
                return True
    return False


def _rows_of_boxes(page: Page, frames: list[Frame]) -> Iterator[_Comb]:
    rows: list[list[Frame]] = []
    for frame in sorted((frame for frame in frames if not frame.is_round), key=lambda frame: frame.box):
        if row := next((row for row in rows if _follows(row[-1], frame)), None):
            row.append(frame)
        else:
            rows.append([frame])
    for row in (row for row in rows if len(row) >= _MIN_CLOSED_CELLS):
        height = min(frame.height for frame in row)
        cells = [inside_of(page, frame)[0][:height] for frame in row]
        yield _Comb(upright_box(padded(enclose([frame.box for frame in row]), 2)), cells)


def _follows(before: Frame, frame: Frame) -> bool:
    is_next = -2 <= frame.box[0] - before.box[2] <= _MAX_BOX_GAP * frame.width
    return is_next and frame.is_like(before) and abs(frame.box[1] - before.box[1]) <= frame.height / 4


def _joined_combs(page: Page) -> Iterator[_Comb]:
    """A comb is a rule with evenly spaced teeth standing on it."""
    shortest = _MIN_CLOSED_CELLS * _MIN_PITCH * page.letter_height
    sides = page.boxes[:, 2:] - page.boxes[:, :2]
    for x0, y0, x1, y1 in page.boxes[(sides[:, 0] >= shortest) & (sides[:, 1] >= _MIN_TOOTH * page.letter_height)]:
        # A skewed hairline is a staircase, whose steps are too short for the opening unless it is thickened.
        thick = cv2.dilate(ink_of(page.darkness[y0:y1, x0:x1]), np.ones((2, 1), np.uint8))
        for rule in cv2.findContours(opened(thick, shortest, 1), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            _, _, length, _ = cv2.boundingRect(rule)
            if cv2.contourArea(rule) <= length * _MAX_TOOTH_WIDTH * page.letter_height:
                dx, dy, x, y = cv2.fitLine(rule, cv2.DIST_L2, 0, 0.01, 0.01).ravel().tolist()
                yield from _combs_on(page, RotatedBox(x0 + x, y0 + y, length, 0, np.degrees(np.arctan2(dy, dx))))


def _raised(rule: RotatedBox, low: float, high: float) -> RotatedBox:
    """The band between two heights above a rule."""
    lift, angle = (low + high) / 2, np.radians(rule.angle)
    return replace(rule, x=rule.x + lift * np.sin(angle), y=rule.y - lift * np.cos(angle), height=high - low)


def _combs_on(page: Page, rule: RotatedBox) -> Iterator[_Comb]:
    unit, rule = page.letter_height, replace(rule, length=rule.length + 2 * round(page.letter_height))
    above = _raised(rule, 0, round(_MAX_TOOTH * unit)).crop(page.darkness)[::-1]
    below = ink_of(_raised(rule, -round(unit), 0).crop(page.darkness))
    heights = np.cumprod(cv2.dilate(ink_of(above), np.ones((1, 3), np.uint8))[1:], axis=0).sum(axis=0) + 1
    floor = int(np.median(heights))
    teeth = [span for span in spans_of(heights >= floor + _MIN_TOOTH * unit) if span[1] - span[0] <= unit / 2 + 2]
    for run in _evenly_spaced(teeth, unit):
        (left, _), (_, right) = run[0], run[-1]
        tops = np.array([heights[start:end].max() for start, end in run])
        top = int(np.median(tops))
        # Underlined and struck-out letters stand on a rule too, but they are uneven and leave little of it bare.
        floors = np.concatenate([heights[start:end] for (_, start), (end, _) in pairwise(run)])
        if np.mean(floors <= floor + 2) < _MIN_BARE_FLOOR or np.mean(abs(tops - top) <= 2 + top / 10) < _MIN_EVEN_TEETH:
            continue
        lid = spans_of(ink_of(above[floor + 2 : top + 1, left:right]).mean(axis=1) >= _MIN_LID_COVER)
        goes_down = np.mean([below[:, start:end].any(axis=1).all() for start, end in run[1:-1]]) > 0.5
        goes_up = top >= len(above) or (bool(lid) and top - (floor + 2 + lid[0][1]) > unit / 2)
        is_stacked = bool(goes_down or goes_up)
        if (is_stacked and not lid) or len(run) - 1 < (_MIN_CLOSED_CELLS if lid else _MIN_OPEN_CELLS):
            continue
        ceiling = floor + lid[0][0] if lid else max(top, round(_OPEN_CELL_HEIGHT * unit))
        pitch = (right - left) / (len(run) - 1)
        if ceiling - floor > unit and max(ceiling / pitch, pitch / ceiling) <= _MAX_CELL_ASPECT:
            cells = [above[floor + 1 : ceiling, start + 1 : end - 1][::-1] for (_, start), (end, _) in pairwise(run)]
            box = rule.part((left - 2) / rule.length, (right + 2) / rule.length)
            yield _Comb(_raised(box, -floor - 2, (floor + 2 + lid[0][1] if lid else ceiling) + 2), cells, is_stacked)


def _evenly_spaced(teeth: list[tuple[int, int]], unit: float) -> Iterator[list[tuple[int, int]]]:
    """Runs of teeth at one pitch. A character that touches the rule looks like a tooth too, and is stepped over."""
    centres, first = np.array([(start + end) / 2 for start, end in teeth]), 0
    while first < len(teeth) - _MIN_CLOSED_CELLS:
        steps = centres[first + 1 :] - centres[first]
        runs = [[first]]
        for pitch in steps[(steps >= _MIN_PITCH * unit) & (steps <= _MAX_PITCH * unit)]:
            runs.append(run := [first])
            while (misses := np.abs(centres - centres[run[-1]] - pitch)).min() <= _PITCH_TOLERANCE * pitch:
                run.append(int(misses.argmin()))
        best = max(runs, key=len)
        if len(best) > _MIN_CLOSED_CELLS:
            yield [teeth[index] for index in best]
        first = best[-1] if len(best) > _MIN_CLOSED_CELLS else first + 1


def _read(page: Page, comb: _Comb) -> Mark | None:
    """None if it is not a comb after all, but a table's row or a row of tick boxes."""
    characters = [_character(cell, page.letter_height) for cell in comb.cells]
    runs = groupby(characters, key=lambda character: character.size > 0)
    words = [list(run) for is_filled, run in runs if is_filled]
    # A table's row is filled to its end or here and there. A field is filled from the left, and has room to spare.
    is_field = bool(words) and characters[0].size > 0 and len(words[0]) > 2 and not any(c.size for c in characters[-2:])
    if not words or (comb.is_stacked and not is_field):
        return None
    reads = [_read_word(word) for word in words]
    text, filled = " ".join(read.text for read in reads), sum(map(len, words))
    count = sum(len(read.text) for read in reads)
    scores = [score for read in reads for score in read.scores] or [0.0]
    # A piece of an ornament can look like two or three cells.
    is_legible = len(comb.cells) >= _MIN_OPEN_CELLS or (count == filled and min(scores) >= _SURE)
    if not is_legible or count > filled + 1 or (set(text) <= set("xXvV✓✔√× ") and filled == len(words)):
        return None
    if count != filled or min(scores) < _SURE:
        page.unclear.append(box_around(comb.box.corners()))
    return Mark(text.strip(), comb.box, float(np.mean(scores)))


def _character(cell: Pixels, unit: float) -> Pixels:
    """The cell without the paper to the left and right of its character. An empty cell has no width."""
    if not cell.size:
        return cell[:, :0]
    _, _, stats, _ = cv2.connectedComponentsWithStats(ink_of(cell))
    strokes = [
        (x, x + width)
        for x, y, width, height, area in stats[1:].tolist()
        # A decimal point is as small as a speck, but it is always low in its cell.
        if min(width, height) > 1 and area >= (unit * (_MIN_POINT if 2 * y > len(cell) else _MIN_STROKE)) ** 2
    ]
    return cell[:, max(0, min(strokes)[0] - 1) : max(end for _, end in strokes) + 1] if strokes else cell[:, :0]


def _read_word(characters: list[Pixels]) -> Recognised:
    """The characters are set side by side as in print, so that their neighbours tell I from 1 and O from 0."""
    rows = np.flatnonzero(ink_of(np.hstack(characters)).any(axis=1))
    size = max(rows[-1] - rows[0], len(characters[0]) // 3)
    top, bottom = max(0, rows[0] - size // 3), rows[-1] + size // 3
    reads = []
    for gap in (size // 12, size // 5):
        word = np.hstack([np.pad(character[top:bottom], ((0, 0), (gap, gap))) for character in characters])
        read = recognise(255 - np.pad(word, ((2, 2), (size // 3, size // 3))))
        kept = [index for index, letter in enumerate(read.text) if letter != " "]
        reads.append(Recognised(read.text.replace(" ", ""), [read.scores[index] for index in kept], []))
    return max(reads, key=lambda read: (len(read.text) == len(characters), min(read.scores, default=0)))
