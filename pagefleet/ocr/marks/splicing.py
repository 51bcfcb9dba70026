"""Putting a mark's text into the lines, in place of whatever the recogniser made of its ink."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.page import LINE_HEIGHT, Page, ink_of, offset, opened, overlap, rotated_box
from pagefleet.ocr.ppocr.recognition import Recognised, recognise
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import box_around

# In letter heights.
_MAX_LABEL_GAP = 2.5
_MIN_LETTER = 0.25  # Lower ink is a speck or a rule.
_MARGIN = 0.4  # Of paper, before and after the text that is read again.


@dataclass(frozen=True)
class Mark:
    text: str
    box: RotatedBox
    """Its ink has been erased from the page."""
    score: float = 1.0


def spliced(page: Page, lines: list[FoundLine], marks: Sequence[Mark]) -> list[FoundLine]:
    """Each mark joins the line that it stands in or beside. Without one, it becomes a line of its own."""
    if not marks:
        return lines
    lines = without_erased(page, lines, [box_around(mark.box.corners()) for mark in marks])
    boxes = [rotated_box(line.quad) for line in lines]
    guests: dict[int, list[Mark]] = defaultdict(list)
    alone = []
    for mark in (mark for mark in marks if mark.text):
        gaps = [(_gap(box, mark.box), index) for index, box in enumerate(boxes) if page.shares_row(box, mark.box)]
        if gaps and min(gaps)[0] <= _MAX_LABEL_GAP * page.letter_height:
            guests[min(gaps)[1]].append(mark)
        else:
            alone.append(line_of(mark, LINE_HEIGHT * page.letter_height))
    hosts = (_with_marks(page, line, guests[index]) if index in guests else line for index, line in enumerate(lines))
    return [*hosts, *alone]


def without_erased(page: Page, lines: list[FoundLine], erased: Sequence[Box]) -> list[FoundLine]:
    """A line that touches an erased area is read again, or dropped if nothing is left of it."""
    kept = []
    for line in lines:
        around = box_around(line.quad)
        if not any(overlap(around, box) for box in erased):
            kept.append(line)
        elif again := _read_again(page, rotated_box(line.quad)):
            kept.append(again)
    return kept


def line_of(mark: Mark, height: float) -> FoundLine:
    box, count = replace(mark.box, height=height), len(mark.text)
    return found_line(Recognised(mark.text, [mark.score] * count, [(at + 0.5) / count for at in range(count)]), box)


def found_line(read: Recognised, box: RotatedBox) -> FoundLine:
    return FoundLine(read.text, read.scores, box.corners(), [box.corners(*span) for span in read.word_spans()])


def _gap(line: RotatedBox, mark: RotatedBox) -> float:
    return abs(offset(line, mark.x, mark.y)[0]) - (line.length + mark.length) / 2


def _read_again(page: Page, box: RotatedBox) -> FoundLine | None:
    ink = ink_of(box.crop(page.darkness))
    if not opened(ink, 1, _MIN_LETTER * page.letter_height).any():
        return None
    inked, margin = np.flatnonzero(ink.any(axis=0)), _MARGIN * page.letter_height
    box = box.part((inked[0] - margin) / box.length, (inked[-1] + margin) / box.length)
    read = recognise(255 - box.crop(page.darkness))
    return found_line(read, box) if read.text else None


def _with_marks(page: Page, line: FoundLine, marks: list[Mark]) -> FoundLine:
    """The text between two marks is read on its own, since the recogniser may not put a space where one was."""
    box = rotated_box(line.quad)

    def span(mark: Mark) -> tuple[float, float]:
        middle, half = 0.5 + offset(box, mark.box.x, mark.box.y)[0] / box.length, mark.box.length / box.length / 2
        return middle - half, middle + half

    spans = sorted(map(span, marks))
    parts = [line_of(replace(mark, box=box.part(*span(mark))), box.height) for mark in marks]
    cuts = [0.0, *(edge for start, end in spans if 0 < (start + end) / 2 < 1 for edge in (start, end)), 1.0]
    if len(cuts) == 2:
        parts.append(line)
    else:
        pieces = (box.part(start, end) for start, end in zip(cuts[::2], cuts[1::2], strict=True) if start < end)
        parts += filter(None, (_read_again(page, piece) for piece in pieces))
    parts.sort(key=lambda part: float(np.mean(part.quad, axis=0)[0]))
    return FoundLine(
        " ".join(part.text for part in parts),
        [score for part in parts for score in (*part.scores, 1.0)][:-1],
        box.corners(min(0, spans[0][0]), max(1, spans[-1][1])),
        [word for part in parts for word in part.words],
    )
