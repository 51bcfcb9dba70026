"""Tick boxes and round buttons. The recogniser drops most of them, and cannot tell which are marked."""

import re

import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.frames import Frame, find_twins, inside_of
from pagefleet.ocr.marks.page import (
    EAST_ASIAN,
    LINE_HEIGHT,
    Page,
    ink_of,
    is_east_asian,
    offset,
    opened,
    overlap,
    padded,
    rotated_box,
    upright_box,
)
from pagefleet.ocr.marks.splicing import Mark, spliced
from pagefleet.ocr.ppocr.recognition import recognise
from pagefleet.text.layout.lines import box_around

EMPTY, MARKED = "☐", "☒"

_MAX_EMPTY_INK, _MIN_MARKED_INK = 0.025, 0.07  # As fractions of the inside. Between them, it may be a speck or a mark.
_MAX_ASPECT = 1.35
_MIN_CLEARANCE = 0.2  # Of a frame's width, on both sides. The letters of a word are closer.
_MAX_TICK_END = 0.35  # Of a frame's height.
# Of the height of a line's box. A small letter does not reach the first, nor a capital O the second.
_MIN_HEIGHT, _LARGER_THAN_LETTERS = 0.45, 0.8
_MAX_TICK = 3  # The longest side of a box and its tick together, in sides of the box.
_BOXES_AS_IDEOGRAPHS = {"口", "区", "回"}
_CLOSED_LETTERS = "OoÓÖQDB08"
_SURE = 0.9
_LIKE_A_MARK = "xXvV"


def read_tick_boxes(page: Page, lines: list[FoundLine], frames: list[Frame]) -> list[FoundLine]:
    east_asian = is_east_asian(lines)

    def is_option(frame: Frame, *, is_plainly_a_box: bool) -> bool:
        if max(frame.width, frame.height) > _MAX_ASPECT * min(frame.width, frame.height):
            return False
        if _is_a_letter(page, frame, lines, east_asian) or _clear_sides(page, frame) < (1 if is_plainly_a_box else 2):
            return False
        line_height = min(_label_height(page, frame, lines), LINE_HEIGHT * page.letter_height)
        return 0 < line_height <= frame.height / _MIN_HEIGHT and not _holds_a_character(page, frame)

    frames = [frame for frame in frames if is_option(frame, is_plainly_a_box=not frame.is_round)]
    frames += [twin for twin in find_twins(page, frames) if is_option(twin, is_plainly_a_box=False)]
    inks = {frame: _inked_share(page, frame) for frame in frames}
    marks = []
    for frame in (frame for frame in frames if not frame.is_round or _is_one_of_several(page, frame, inks, lines)):
        if _MAX_EMPTY_INK < inks[frame] < _MIN_MARKED_INK:
            page.unclear.append(frame.box)
        marks.append(Mark(MARKED if inks[frame] >= _MIN_MARKED_INK else EMPTY, upright_box(frame.box)))
        _erase(page, frame)
    lines = spliced(page, lines, marks)
    if not east_asian:
        # The recogniser has seen a box that was not found here, and cannot be trusted to say whether it is marked.
        words = (word for line in lines for word in zip(line.text.split(), line.words, strict=True))
        missed = (Frame(box_around(quad), is_round=False) for word, quad in words if word in _BOXES_AS_IDEOGRAPHS)
        page.unclear += [frame.box for frame in missed if _label_height(page, frame, lines)]
    return lines


def _label_height(page: Page, frame: Frame, lines: list[FoundLine]) -> float:
    """The height of the nearest text in the frame's row. Without any, it is part of a picture, and this is 0."""
    box = upright_box(frame.box)
    labels = (rotated_box(line.quad) for line in lines if re.search(r"\w\w", line.text))
    row = [(abs(label.x - box.x) - label.length / 2, label.height) for label in labels if page.shares_row(label, box)]
    return min(row)[1] if row else 0


def _is_a_letter(page: Page, frame: Frame, lines: list[FoundLine], east_asian: bool) -> bool:
    """Many ideographs are square, and the O of a widely spaced heading stands as clear as a button."""
    box = upright_box(frame.box)
    for line in (line for line in lines if overlap(box_around(line.quad), frame.box)):
        for word, quad in zip(line.text.split(), line.words, strict=True):
            place = rotated_box(quad)
            position = len(word) * (0.5 + offset(place, box.x, box.y)[0] / max(1, place.length))
            if not (page.shares_row(place, box) and 0 <= position < len(word)):
                continue
            is_letter_sized = frame.height < _LARGER_THAN_LETTERS * place.height
            if word[int(position)] in _CLOSED_LETTERS and is_letter_sized and _has_a_rounded_corner(page, frame):
                return True
            if len(word) > 1:
                if EAST_ASIAN.match(word[int(position)]):
                    return east_asian
                if word.isupper():
                    return position >= 1 and word[int(position)] in "OÓÖQDGC0"
                # Where a box was dropped from between two labels, they are read as one word: "YesNo".
                return len(word) > 2 and word[1:].islower() and is_letter_sized
    return False


def _has_a_rounded_corner(page: Page, frame: Frame) -> bool:
    """In small print, nothing else tells a B from a box with a mark in it. A round button has no corners."""
    ink = ink_of(page.within(frame.box))
    corners = ink[:2, :2], ink[:2, -2:], ink[-2:, :2], ink[-2:, -2:]
    return not frame.is_round and any(corner.sum() < 2 for corner in corners)


def _clear_sides(page: Page, frame: Frame) -> int:
    """The end of a tick may stand beside it, but not a letter's stem, nor the rest of a longer box."""
    x0, y0, x1, y1 = frame.box
    gap = 2 + round(_MIN_CLEARANCE * frame.width)
    sides = [
        ink_of(page.within(side)).sum(axis=1) > 0 for side in ((x0 - gap, y0, x0 - 2, y1), (x1 + 2, y0, x1 + gap, y1))
    ]
    return sum(rows.mean() <= _MAX_TICK_END and not (rows[:3].any() and rows[-3:].any()) for rows in sides)


def _is_one_of_several(page: Page, frame: Frame, inks: dict[Frame, float], lines: list[FoundLine]) -> bool:
    """A ring is a button if another lines up with it, and they cannot all be the letter O or all be bullets."""
    group = [ink >= _MIN_MARKED_INK for other, ink in inks.items() if frame.is_like(other)]
    has_partner = any(other != frame and frame.is_like(other) and frame.lines_up_with(other) for other in inks)
    is_large = frame.height >= _LARGER_THAN_LETTERS * _label_height(page, frame, lines)
    return has_partner and not all(group) and (any(group) or is_large)


def _inked_share(page: Page, frame: Frame) -> float:
    darkness, inside = inside_of(page, frame)
    return float(ink_of(darkness).sum() / max(1, inside.sum()))


def _holds_a_character(page: Page, frame: Frame) -> bool:
    """As a numbered box does, or ©. A cross, a tick and a dot are not characters."""
    darkness, inside = inside_of(page, frame)
    ink = ink_of(darkness)
    is_dot = opened(ink, frame.width / 4, frame.height / 4).sum() > ink.sum() / 2
    if ink.sum() < _MIN_MARKED_INK * inside.sum() or is_dot:
        return False
    read = recognise(255 - np.pad(darkness, ((0, 0), (frame.width // 4,) * 2)))
    return read.score >= _SURE and read.text.isascii() and read.text.isalnum() and read.text not in _LIKE_A_MARK


def _erase(page: Page, frame: Frame) -> None:
    """The ends of a tick that runs out of its box go too, or they would be read as letters."""
    x0, y0, x1, y1 = frame.box
    lefts, tops, rights, bottoms = page.boxes.T
    around = (lefts <= x0 + 2) & (tops <= y0 + 2) & (rights >= x1 - 2) & (bottoms >= y1 - 2)
    is_small = np.maximum(rights - lefts, bottoms - tops) <= _MAX_TICK * frame.height
    for index in np.flatnonzero(around & is_small).tolist():
        page.erase_component(index)
    page.within(padded(frame.box, 2))[:] = 0
