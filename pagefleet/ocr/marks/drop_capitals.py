"""Drop capitals. The detector misses one, or makes it a line of its own, or gives it to the wrong line."""

import re
from dataclasses import replace

import cv2
import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.page import Page, ink_of, is_level, padded, rotated_box
from pagefleet.ocr.marks.splicing import without_erased
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import recognise
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import box_around

# In letter heights.
_MIN_HEIGHT, _MAX_HEIGHT = 2.8, 18
_MAX_GAP = 3  # Between the capital and the lines beside it.
_MAX_RISE = 2  # Of its top above the first line's.
_MIN_LINE_LENGTH = 10
# Ratios.
_MIN_ASPECT, _MAX_ASPECT = 0.1, 1.7  # Width over height. A rule beside a quotation is thinner than an I.
_CAPITAL_HEIGHT = 0.62  # Of a line's box.
_SURE = 0.8
_ONE_LETTER_WORDS = "AIOEYÀÈÉ"


def read_drop_capitals(page: Page, lines: list[FoundLine]) -> list[FoundLine]:
    widths, heights = (page.boxes[:, 2:] - page.boxes[:, :2]).T
    is_tall = (heights >= _MIN_HEIGHT * page.letter_height) & (heights <= _MAX_HEIGHT * page.letter_height)
    is_letter_shaped = (widths >= _MIN_ASPECT * heights) & (widths <= _MAX_ASPECT * heights)
    for index in np.flatnonzero(is_tall & is_letter_shaped).tolist():
        lines = _with_capital(page, lines, index)
    return lines


def _with_capital(page: Page, lines: list[FoundLine], index: int) -> list[FoundLine]:
    x0, y0, x1, y1 = page.boxes[index].tolist()
    box = x0, y0, x1, y1
    if _ends_a_headline(page, box) or not _first_line_beside(page, lines, box) or not ink_of(page.within(box)).any():
        return lines
    # The first line may reach over the foot of an A or an L, so only the capital's own outline is erased.
    before, shape = page.within(padded(box, 2)).copy(), np.zeros((y1 - y0, x1 - x0), np.uint8)
    capital = page.within(box) * cv2.fillPoly(shape, [page.outlines[index]], (1,), offset=(-x0, -y0))
    page.erase_component(index)
    rest = without_erased(page, lines, [padded(box, -page.letter_height / 2)])
    first = _first_line_beside(page, rest, box)
    # The rest of the word is in lower case or in small capitals. Beside a logo or a number, a new word begins.
    if first and re.match(r"['’]?[^\W\d_]", first.text) and not (first.text[0].isupper() and first.text[1:2].islower()):
        if letter := _letter(page, capital, first):
            return [_joined(letter, box, line, rest) if line is first else line for line in rest]
        if first.text[0].islower() and _is_wrapped(page, rest, box):
            page.unclear.append(box)
    page.within(padded(box, 2))[:] = before
    return lines


def _ends_a_headline(page: Page, capital: Box) -> bool:
    """Whether another large letter stands just before it."""
    (x0, y0, _, y1), (lefts, tops, rights, bottoms) = capital, page.boxes.T
    height = y1 - y0
    is_level_with_it = (np.minimum(bottoms, y1) - np.maximum(tops, y0) > height / 2) & (bottoms - tops < 2 * height)
    return bool((is_level_with_it & (lefts < x0) & (abs(rights - x0) < height / 3)).any())


def _first_line_beside(page: Page, lines: list[FoundLine], capital: Box) -> FoundLine | None:
    """None unless two lines or more begin at the capital, and the first is level with its top."""
    (x0, y0, x1, y1), unit = capital, page.letter_height
    beside = []
    for line in lines:
        (left, top), (right, _), _, (_, bottom) = line.quad
        begins_here = x0 - unit <= left <= x1 + _MAX_GAP * unit and right - x1 >= _MIN_LINE_LENGTH * unit
        if begins_here and y0 <= (top + bottom) / 2 <= y1 and is_level(rotated_box(line.quad)):
            beside.append(((top + bottom) / 2, top, line))
    if len(beside) < 2:
        return None
    _, top, first = min(beside, key=lambda found: found[0])
    return first if top - y0 <= _MAX_RISE * unit else None


def _is_wrapped(page: Page, lines: list[FoundLine], capital: Box) -> bool:
    """Whether the paragraph goes on under the capital."""
    (x0, _, _, y1), reach = capital, 2 * page.letter_height
    return any(abs(left - x0) <= reach and abs(top - y1) <= reach for left, top in (line.quad[0] for line in lines))


def _letter(page: Page, capital: Pixels, first: FoundLine) -> str | None:
    """The capital is scaled down and set before its line, since an I or an O means little on its own."""
    line = rotated_box(first.quad).crop(page.darkness)
    line = line[:, max(0, int(ink_of(line).any(axis=0).argmax()) - 2) : 8 * len(line)]
    profile = ink_of(line).sum(axis=1)
    baseline = int(np.flatnonzero(profile >= profile.max() / 2)[-1]) + 1
    height = min(baseline, round(_CAPITAL_HEIGHT * len(line)))
    size = max(2, round(height * capital.shape[1] / len(capital))), height
    small = cv2.resize(capital, size, interpolation=cv2.INTER_AREA)
    small = np.pad(small, ((baseline - height, len(line) - baseline), (len(line) // 4, 1)))
    read, alone = recognise(255 - np.hstack([small, line])), recognise(255 - np.pad(line, ((0, 0), (4, 0))))
    if len(read.text.replace(" ", "")) <= len(alone.text.replace(" ", "")):
        return None
    if read.text[0] in "Il1|":
        return "I"
    letter = read.text[0].replace("0", "O").upper()
    is_sure = read.scores[0] >= _SURE or recognise(255 - np.pad(small, ((0, 0), (0, 8)))).text.upper() == letter
    return letter if letter.isalpha() and is_sure else None


def _joined(letter: str, capital: Box, first: FoundLine, lines: list[FoundLine]) -> FoundLine:
    box = rotated_box(first.quad)
    start = min(0, (capital[0] - box_around(first.quad)[0]) / box.length)
    if _is_a_word(letter, first, lines):
        prefix, words = f"{letter} ", [box.corners(start, 0), *first.words]
    else:
        (top_left, _, _, bottom_left), (word, *others) = box.corners(start), first.words
        prefix, words = letter, [[top_left, word[1], word[2], bottom_left], *others]
    scores = [first.score] * len(prefix) + first.scores
    return replace(first, text=prefix + first.text, scores=scores, quad=box.corners(start), words=words)


def _is_a_word(letter: str, first: FoundLine, lines: list[FoundLine]) -> bool:
    """There is no dictionary, so the page's own words decide between "A long" and "Along"."""
    words = re.findall(r"\w+", " ".join(line.text for line in lines).lower())
    rest = re.split(r"\W", first.text.lower())[0]
    return (
        letter in _ONE_LETTER_WORDS and len(rest) > 1 and words.count(rest) > 1 and letter.lower() + rest not in words
    )
