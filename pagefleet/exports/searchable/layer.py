"""A page's invisible text, as PDF operators."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from pikepdf import Matrix

from pagefleet.exports.searchable.font import DESCENT, BlankFont, advance
from pagefleet.text.letters import is_right_to_left

Word = tuple[str, tuple[float, float, float, float]]
_LEFT_TO_RIGHT_RUN = re.compile(r"[0-9A-Za-z\u0660-\u0669\u06f0-\u06f9]+(?:[.,:/-][0-9\u0660-\u0669\u06f0-\u06f9]+)*")
# In line heights. With less space a viewer joins two words.
_MIN_SPACE, _MAX_DRIFT = 0.2, 2


class _PositionedWord(NamedTuple):
    middle: float
    level: float
    length: float
    height: float
    text: str


class Layer:
    def __init__(self, box: tuple[float, ...], page_rotation: int, size: tuple[int, int], rotation: int) -> None:
        """`box` is the page's visible part. `size` is that of the upright image, after `rotation`."""
        angle = page_rotation + rotation
        width, height = box[2] - box[0], box[3] - box[1]
        cos, sin = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
        scale = (width * cos + height * sin) / size[0], (width * sin + height * cos) / size[1]
        quarter = 90 * round(angle / 90)
        # Text is aligned with the page's axes even if the scan is skewed, because poppler splits slanted words.
        self._deskew = Matrix().translated(-size[0] / 2, -size[1] / 2) @ Matrix().rotated(quarter - angle)
        centre = Matrix().translated((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
        self._to_page = Matrix().scaled(scale[0], -scale[1]) @ Matrix().rotated(quarter) @ centre

    def on_page(self, line: list[Word]) -> tuple[float, float, float, float]:
        """Its left, bottom, right and top in the page's own units."""
        corners = [
            (self._deskew @ self._to_page).transform((x, y)) for _, box in line for x in box[::2] for y in box[1::2]
        ]
        xs, ys = zip(*corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def operators(self, lines: list[list[Word]], font: BlankFont, font_name: str) -> bytes:
        shown = "".join(run for line in lines if line for run in self._line(line, font))
        return f"q BT 3 Tr 0 Tc 0 Tw 0 Ts 100 Tz {font_name} 1 Tf\n{shown}ET Q\n".encode()

    def _line(self, words: list[Word], font: BlankFont) -> Iterator[str]:
        """As few runs of text as its slope allows, since viewers reorder the pieces of a line."""
        angle = _direction(words)
        positioned = sorted(self._position(word, angle) for word in words)
        height = max(1.0, median(word.height for word in positioned))
        drift = abs(positioned[-1].level - positioned[0].level) / height
        size = math.ceil(len(positioned) / max(1, math.ceil(drift / _MAX_DRIFT)))
        for start in range(0, len(positioned), size):
            run = positioned[start : start + size]
            stretch, starts = _fit(run, height)
            shown, end = [], starts[0]
            for word, left in zip(run, starts, strict=True):
                shown.append(f"{1000 * (end - left) / stretch:.0f}<{font.encode(f'{word.text} ')}>")
                end = left + stretch * advance(f"{word.text} ")
            base = sum(word.level for word in run) / len(run) + (0.5 - DESCENT) * height
            matrix = Matrix(stretch, 0, 0, -height, starts[0], base) @ Matrix().rotated(angle) @ self._to_page
            yield f"{' '.join(f'{value:.3f}' for value in matrix.shorthand)} Tm [{''.join(shown)}] TJ\n"

    def _position(self, word: Word, angle: int) -> _PositionedWord:
        text, (x0, y0, x1, y1) = word
        x, y = self._deskew.transform(((x0 + x1) / 2, (y0 + y1) / 2))
        middle, level = {0: (x, y), 90: (y, -x), -90: (-y, x)}[angle]
        length, height = (y1 - y0, x1 - x0) if angle else (x1 - x0, y1 - y0)
        return _PositionedWord(middle, level, length, height, _in_visual_order(text))


def _direction(words: list[Word]) -> int:
    """0, or the degrees clockwise for a line that runs down or up the page."""
    (text, first), (_, last) = words[0], words[-1]
    if len(words) == 1:
        return 90 if len(text) > 2 and first[3] - first[1] > 2 * (first[2] - first[0]) else 0
    across, down = (last[side] + last[side + 2] - first[side] - first[side + 2] for side in (0, 1))
    return 0 if abs(across) >= abs(down) else 90 if down > 0 else -90


def _fit(run: list[_PositionedWord], height: float) -> tuple[float, list[float]]:
    """The letters' scale, and where each word starts: at its own middle, unless it would touch the one before."""
    middles, advances = [word.middle for word in run], [advance(word.text) for word in run]
    ink, space = sum(word.length for word in run), _MIN_SPACE * height
    room = middles[-1] - middles[0] - space * (len(middles) - 1)
    between = sum((one + other) / 2 for one, other in pairwise(advances))
    stretch = max(0.05 * height, min(ink / sum(advances), room / between if between else math.inf))
    starts: list[float] = []
    end = -math.inf
    for middle, width in zip(middles, advances, strict=True):
        starts.append(max(middle - stretch * width / 2, end + space))
        end = starts[-1] + stretch * width
    return stretch, starts


def _in_visual_order(word: str) -> str:
    """In visual order, from left to right. A viewer converts Arabic and Hebrew back to logical order."""
    if not is_right_to_left(word):
        return word
    return _LEFT_TO_RIGHT_RUN.sub(lambda run: run[0][::-1], word)[::-1].translate(str.maketrans("()[]", ")(]["))
