"""Struck-out words. The recogniser reads through the stroke, so they would pass for live text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.page import EAST_ASIAN, Page, ink_of, is_level, opened, rotated_box, spans_of
from pagefleet.ocr.marks.splicing import found_line
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import Recognised, recognise
from pagefleet.text.layout.lines import box_around

# In heights of the line's box, which is about 2.2 letter heights.
_MIN_RUN = 0.55  # The stroke is made of level runs of ink at least this long.
_MIN_LENGTH = 0.8
_MAX_THICKNESS = 0.2
_REACH = 0.09  # How far beyond the stroke a letter must go on, above it and below it.
_MAX_OVERSHOOT = 1.5  # A stroke that goes further beyond the line may be a rule.
# As fractions of the stroke's length.
_MIN_BARE = 0.3  # Where no letter touches it. The bars of letters that have run together are seldom bare.
_MIN_CROSSED = 0.1  # Where letters go on from it, on each side.
_MIN_BALANCE = 0.35  # Of the ink above and below. An underline and a row of serifs have nearly all of it on one side.


@dataclass(frozen=True)
class _Stroke:
    start: int
    end: int
    bare: NDArray[np.bool_]
    """Its pixels that are not also a letter's."""


def read_strikes(page: Page, lines: list[FoundLine]) -> list[FoundLine]:
    return [_with_strikes(page, line) for line in lines]


def _with_strikes(page: Page, line: FoundLine) -> FoundLine:
    box = rotated_box(line.quad)
    if not is_level(box) or not re.search(r"\w", line.text):
        return line
    margin = round(_MAX_OVERSHOOT * box.height)
    darkness = replace(box, length=box.length + 2 * margin).crop(page.darkness)
    # An ideograph's own strokes are as long as a short word.
    strokes = list(_strokes(ink_of(darkness), _MIN_LENGTH * (2 if EAST_ASIAN.search(line.text) else 1)))
    if not strokes:
        return line
    if any(stroke.start == 0 or stroke.end == darkness.shape[1] for stroke in strokes):
        page.unclear.append(box_around(line.quad))
        return line
    cleaned = np.where(np.any([stroke.bare for stroke in strokes], axis=0), 0, darkness).astype(np.uint8)
    # Erasing the stroke brings back the spaces, but it can also take the bar out of an e.
    reads = [recognise(255 - view[:, margin:-margin]) for view in (cleaned, darkness)]
    read = _with_spaces_of(*reads) if reads[1].score > reads[0].score else reads[0]
    spans = [((stroke.start - margin) / box.length, (stroke.end - margin) / box.length) for stroke in strokes]
    struck = _struck_characters(read, spans)
    if not any(is_struck and letter.isalnum() for letter, is_struck in zip(read.text, struck, strict=True)):
        return line
    return _marked(found_line(read, box), struck)


def _with_spaces_of(cleaned: Recognised, read: Recognised) -> Recognised:
    same_letters = cleaned.text.replace(" ", "") == read.text.replace(" ", "")
    return cleaned if same_letters and len(cleaned.text) > len(read.text) else read


def _strokes(ink: Pixels, min_length: float) -> Iterator[_Stroke]:
    height = len(ink)
    runs = opened(ink, _MIN_RUN * height, 1)
    runs[: height // 4] = runs[height - height // 4 :] = 0
    if not runs.any():
        return
    _, labels, stats, _ = cv2.connectedComponentsWithStats(runs)
    for label, (x, _, width, _, area) in enumerate(stats.tolist()):
        if label and width >= min_length * height and area <= _MAX_THICKNESS * height * width:
            stroke, letters = labels[:, x : x + width] == label, ink[:, x : x + width] > 0
            if (bare := _bare_part(stroke, letters)) is not None:
                yield _Stroke(x, x + width, np.pad(bare, ((0, 0), (x, ink.shape[1] - x - width))))


def _bare_part(stroke: NDArray[np.bool_], ink: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """None unless the stroke goes through the middle of letters."""
    height, rows = len(ink), np.arange(len(ink))[:, None]
    top, bottom = stroke.argmax(axis=0), height - stroke[::-1].argmax(axis=0)
    # How far the ink goes on from the stroke, in each column.
    up = top - 1 - np.where(~ink & (rows < top), rows, -1).max(axis=0)
    down = np.where(~ink & (rows >= bottom), rows, height).min(axis=0) - bottom
    reach = max(2, round(_REACH * height))
    bare = (up <= 1) & (down <= 1)
    letters = ~bare | (ink & (rows < top - 1) & (rows >= top - 3 * reach)).any(axis=0)
    extent = int(np.ptp(np.flatnonzero(letters))) + 1 if letters.any() else len(top)
    crossed = min(np.count_nonzero(up >= reach), np.count_nonzero(down >= reach)) / extent
    above = np.count_nonzero(ink & (rows < top - 1) & (rows >= top - 3 * reach))
    below = np.count_nonzero(ink & (rows > bottom) & (rows < bottom + 3 * reach))
    is_central = min(above, below) >= _MIN_BALANCE * max(above, below)
    if bare.mean() < _MIN_BARE or crossed < _MIN_CROSSED or not is_central or len(spans_of(~bare)) < 3:
        return None
    return np.asarray(bare & (rows >= top - 2) & (rows < bottom + 2))


def _struck_characters(read: Recognised, spans: list[tuple[float, float]]) -> list[bool]:
    struck = [any(start <= centre <= end for start, end in spans) for centre in read.centres]
    # A stroke by hand may miss a word's last letter, or touch the first of the next.
    for word in re.finditer(r"\w{3,}", read.text):
        count = sum(struck[word.start() : word.end()])
        if count in (1, len(word[0]) - 1):
            struck[word.start() : word.end()] = [count > 1] * len(word[0])
    return struck


def _marked(line: FoundLine, struck: list[bool]) -> FoundLine:
    text, scores = line.text, list(line.scores)
    for start, end in reversed(spans_of(np.array(struck))):
        if words := re.search(r"\S(.*\S)?", text[start:end]):
            for at in (start + words.end(), start + words.start()):
                text, scores[at:at] = f"{text[:at]}~~{text[at:]}", [line.score] * 2
    return replace(line, text=text, scores=scores)
