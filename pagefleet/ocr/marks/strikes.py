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

# In heights of the line's box.
_MIDDLE = 1 / 3  # The stroke is looked for in this band, which leaves out the serifs on the baseline.
_MIN_RUN = 0.55  # The stroke is made of level runs of ink at least this long.
_MIN_LENGTH = 0.8
_LONGER_THAN_LETTERS = 2  # Letters do not line up by chance for so long.
_LONGER_THAN_TWO_LETTERS = 1.5
_MAX_THICKNESS = 0.17
_MAX_WOBBLE, _MAX_WOBBLE_PIXELS = 0.008, 0.45  # Letters that have run together do not make a straight line.
_REACH = 0.12  # How far above and below the stroke the letters are looked for.
_POSITION_SLACK = 0.12  # The recogniser's position for a character may be at its very edge.
_MAX_OVERSHOOT = 1.5  # A stroke that goes further beyond the line may be a rule.
# As fractions of the stroke's length.
_MIN_BARE = 0.2  # Where no letter touches it.
_MIN_CROSSED = 0.15  # Where there are letters above it, and the same below it.
_MAX_ENCLOSED = 0.75  # Where there are both. The bars of "ee" have more.
_MIN_BALANCE = 0.4  # The ratio of the ink above and below. An underline has nearly all of it on one side.
_MIN_EVENNESS = 0.72  # Of its usual darkness. Where two letters merely touch, the ink is thinner.
_FULL_WEIGHT = 300  # Darkness times pixels. A thicker stroke may vary more, as it does in a black and white scan.
_MIN_PIXELS, _LONGER_THAN_SMALL_LETTERS = 27, 75  # In pixels, since the bars of small figures can line up exactly.
_MIN_CROSSINGS = 3
_MIN_PART = 5  # Letters of a word that is only partly struck.
_MIN_LETTER, _JOINED_LETTERS = 0.7, 2  # The height of a letter, and the width of several, in letter heights.
_MIN_JOINED, _MAX_JOINED_SHARE = 50, 0.08  # Components of joined letters that make a page clogged.
_SEARCH_ROWS = 48  # A taller line is searched in coarser steps.


@dataclass(frozen=True)
class _Stroke:
    start: int
    end: int
    bare: NDArray[np.bool_]
    """Its pixels that are not also a letter's."""


def read_strikes(page: Page, lines: list[FoundLine]) -> list[FoundLine]:
    widths, heights = (page.boxes[:, 2:] - page.boxes[:, :2]).T / page.letter_height
    letters = widths[heights >= _MIN_LETTER]
    is_clogged = np.count_nonzero(letters >= _JOINED_LETTERS) > max(_MIN_JOINED, _MAX_JOINED_SHARE * len(letters))
    wide = page.boxes[widths >= _MIN_LENGTH]

    def read(line: FoundLine) -> FoundLine:
        # An ideograph's own strokes can look like a short strike.
        min_length = _LONGER_THAN_LETTERS if EAST_ASIAN.search(line.text) else _MIN_LENGTH
        # A strike joins its letters into one wide component, and most lines have none.
        x0, y0, x1, y1 = box_around(line.quad)
        near = wide[((wide[:, :2] < (x1, y1)) & (wide[:, 2:] > (x0, y0))).all(axis=1)]
        may_be_struck = (near[:, 2] - near[:, 0] >= min_length * rotated_box(line.quad).height).any()
        return _with_strikes(page, line, min_length, bool(is_clogged)) if may_be_struck else line

    return [read(line) for line in lines]


def _with_strikes(page: Page, line: FoundLine, min_length: float, is_clogged: bool) -> FoundLine:
    box = rotated_box(line.quad)
    if not is_level(box) or not re.search(r"\w", line.text):
        return line
    margin = round(_MAX_OVERSHOOT * box.height)
    darkness = replace(box, length=box.length + 2 * margin).crop(page.darkness)
    strokes = list(_strokes(darkness, min_length))
    if not strokes:
        return line
    if any(stroke.start == 0 or stroke.end == darkness.shape[1] for stroke in strokes):
        page.unclear.append(box_around(line.quad))
        return line
    read = _best_reading(darkness[:, margin:-margin], np.any([one.bare for one in strokes], axis=0)[:, margin:-margin])
    slack = _POSITION_SLACK * box.height
    spans = [((one.start - margin - slack) / box.length, (one.end - margin + slack) / box.length) for one in strokes]
    struck = _struck_characters(read, spans)
    words = [struck[word.start() : word.end()] for word in re.finditer(r"\w+", read.text)]
    if not any(map(any, words)):
        if any(stroke.end - stroke.start >= _LONGER_THAN_TWO_LETTERS * box.height for stroke in strokes):
            page.unclear.append(box_around(line.quad))
        return line
    if is_clogged and all(stroke.end - stroke.start < _LONGER_THAN_LETTERS * box.height for stroke in strokes):
        page.unclear.append(box_around(line.quad))  # It may be only letters that have run together.
        return line
    # The stroke may have faded there, or a new word may follow the old one without a space.
    if any(any(word) and not all(word) for word in words) and not EAST_ASIAN.search(read.text):
        page.unclear.append(box_around(line.quad))
    return _marked(found_line(read, box), struck)


def _best_reading(darkness: Pixels, bare: NDArray[np.bool_]) -> Recognised:
    """The stroke hides the spaces, so it is erased between letters. Inside one, it may be the bar of an e."""
    between_letters = bare & ~(ink_of(darkness) & ~bare)[len(bare) // 5 : -len(bare) // 5].any(axis=0)
    reads = [recognise(255 - np.where(erased, 0, darkness).astype(np.uint8)) for erased in (between_letters, bare)]
    return max(reads, key=lambda read: read.score)


def _strokes(darkness: Pixels, min_length: float) -> Iterator[_Stroke]:
    ink, height, edge = ink_of(darkness), len(darkness), round(len(darkness) * (1 - _MIDDLE) / 2)
    # A slanting hairline is a staircase, whose steps are too short unless it is thickened.
    thick = cv2.dilate(ink, np.ones((2, 1), np.uint8))
    spans = spans_of(opened(thick[edge : height - edge], _MIN_RUN * height, 1).sum(axis=0) > 0)
    while spans:
        left, right = spans.pop()
        if right - left < min_length * height:
            continue
        start, course = _longest_straight_run(thick[:, left:right])
        start, end = left + start, left + start + len(course)
        if end - start >= max(min_length * height, _MIN_PIXELS):
            spans += [(left, start), (end, right)]  # A stroke by hand bends.
            if (bare := _bare_part(darkness[:, start:end], course)) is not None:
                yield _Stroke(start, end, np.pad(bare, ((0, 0), (start, ink.shape[1] - end))))


def _longest_straight_run(ink: Pixels) -> tuple[int, NDArray[np.int64]]:
    """Its first column, and its row in each column from there. Of equals, it is the middle one."""
    height, width = ink.shape
    step = max(1, round(height / _SEARCH_ROWS))
    rises, columns = step * np.arange(-(height // 4 // step), height // 4 // step + 1), np.arange(width)
    slants = np.rint(rises[:, None] * (columns / width - 0.5)).astype(np.int64)
    courses = (np.arange(height // 4, height - height // 4, step)[:, None, None] + slants).reshape(-1, width)
    lengths = columns - np.maximum.accumulate(np.where(ink[courses, columns], -1, columns), axis=1)
    longest = np.flatnonzero(lengths.max(axis=1) >= lengths.max() - 1)
    best = longest[len(longest) // 2]
    end = int(lengths[best].argmax()) + 1
    start = end - int(lengths[best].max())
    return start, courses[best, start:end]


def _bare_part(darkness: Pixels, course: NDArray[np.int64]) -> NDArray[np.bool_] | None:
    """None unless the run is a stroke of even thickness through the middle of letters."""
    ink, height, rows = ink_of(darkness) > 0, len(darkness), np.arange(len(darkness))[:, None]
    course = course - ~ink[course, np.arange(len(course))]
    top = np.where(~ink & (rows < course), rows, -1).max(axis=0) + 1
    bottom = np.where(~ink & (rows > course), rows, height).min(axis=0)
    thickness = np.percentile(bottom - top, 10)
    bare = bottom - top <= thickness + 1
    if thickness > _MAX_THICKNESS * height or bare.mean() < _MIN_BARE or len(spans_of(~bare)) < _MIN_CROSSINGS:
        return None
    columns, middles = np.arange(len(course)), (top + bottom - 1) / 2
    axis = np.polyval(np.polyfit(columns[bare], middles[bare], 1), columns)
    near, reach = thickness / 2 + 1, max(2, _REACH * height)
    above, below = (ink & (off >= near) & (off < near + reach) for off in (axis - rows, rows - axis))
    less, more = sorted(side.sum() / reach / len(course) for side in (above, below))
    is_straight = np.abs(middles - axis)[bare].mean() <= max(_MAX_WOBBLE_PIXELS, _MAX_WOBBLE * height)
    is_central = less >= max(_MIN_CROSSED, _MIN_BALANCE * more)
    is_inside_letters = np.mean(above.any(axis=0) & below.any(axis=0)) > _MAX_ENCLOSED
    weights = (darkness * (abs(rows - axis) <= near)).sum(axis=0)
    is_even = np.percentile(weights[2:-2], 3) >= _MIN_EVENNESS * min(_FULL_WEIGHT, np.median(weights[bare]))
    is_short = len(course) < max(_LONGER_THAN_LETTERS * height, _LONGER_THAN_SMALL_LETTERS)
    may_be_letters = is_short and (is_inside_letters or not is_even)
    if may_be_letters or not (is_straight and is_central):
        return None
    return np.asarray(bare & (abs(rows - axis) < near + 1))


def _struck_characters(read: Recognised, spans: list[tuple[float, float]]) -> list[bool]:
    struck = [any(start <= centre <= end for start, end in spans) for centre in read.centres]
    for word in re.finditer(r"\w[\w.,]+\w", read.text):
        covered = max((end - start for start, end in spans_of(np.array(struck[slice(*word.span())]))), default=0)
        # A stroke by hand may miss a word's last letter or touch the next word. The bars of "ee" or "tt" may meet.
        is_whole = covered >= max(3, len(word[0]) - 1)
        if is_whole or (covered < _MIN_PART and not EAST_ASIAN.search(word[0])):
            struck[word.start() : word.end()] = [is_whole] * len(word[0])
    return struck


def _marked(line: FoundLine, struck: list[bool]) -> FoundLine:
    text, scores = line.text, list(line.scores)
    for start, end in reversed(spans_of(np.array(struck))):
        if words := re.search(r"\S(.*\S)?", text[start:end]):
            for at in (start + words.end(), start + words.start()):
                text, scores[at:at] = f"{text[:at]}~~{text[at:]}", [line.score] * 2
    return replace(line, text=text, scores=scores)
