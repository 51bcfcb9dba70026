"""The quick check. It recognises a few words here and there, and compares the length of the text between them with
that of the print. Only lines whose length looks wrong are recognised in full, and then a few that hold digits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine, missed_by_detector, read_line
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.detection import find_lines
from pagefleet.ocr.ppocr.recognition import LineReader
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.ocr.verify.alignment import Gap
from pagefleet.ocr.verify.comparison import Comparison
from pagefleet.ocr.verify.second_reader import with_unread_print
from pagefleet.schemas.results import Block

# These were chosen on the tuning half of `make bench-verify`.
_LINES_PER_PROBE = 10
_PROBE_LENGTH = 8  # In line heights, which is about four words.
_MIN_MISMATCH, _MISMATCH_PER_ROOT = 8, 1.3  # In characters, and per square root of the passage's characters.
_DIGITS_LENGTH = 30  # In line heights: how much print is recognised just because it holds digits.
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class _Passage:
    """Lines that have not been recognised, and the reply's text at their place."""

    lines: list[int]
    length: float
    text: str


class QuickReading:
    def __init__(self, pixels: Pixels, page: RenderedPage, blocks: Sequence[Block]) -> None:
        self._pixels, self._page, self._blocks, self._reader = pixels, page, blocks, LineReader()
        self._boxes = find_lines(pixels, page.ink.extent, page.ink.letter_height)
        self._parts = {number: [_unread(box)] for number, box in enumerate(self._boxes)}
        self._finished: set[int] = set()
        self._undetected = with_unread_print(self._lines(), page.ink)[len(self._boxes) :]

    def lines(self) -> list[FoundLine]:
        """The lines so far recognised. If the readers disagree anywhere, that is all of them."""
        for passage in self._passages(self._compare()):
            for number in passage.lines[_LINES_PER_PROBE // 2 : -2 : _LINES_PER_PROBE]:
                self._probe(number)
        comparison = self._compare()
        for _ in range(_MAX_ROUNDS):
            if not (doubtful := list(self._lines_of_wrong_length(self._passages(comparison)))):
                break
            self._finish(doubtful)
            comparison = self._compare()
        self._finish(self._lines_with_digits(self._passages(comparison)))
        if not self._compare().findings:
            return self._lines() + self._undetected
        self._finish(range(len(self._boxes)))
        lines = self._lines()
        return with_unread_print(lines + missed_by_detector(self._pixels, self._page.ink, lines), self._page.ink)

    def _lines(self) -> list[FoundLine]:
        return [part for parts in self._parts.values() for part in parts]

    def _compare(self) -> Comparison:
        return Comparison(self._lines() + self._undetected, self._blocks, self._page)

    def _probe(self, number: int) -> None:
        box = self._boxes[number]
        share = _PROBE_LENGTH * box.height / box.length
        if share > 2 / 3:
            self._finish([number])
            return
        read = self._reader.read(box.part(0, share).crop(self._pixels))
        spans = [(start * share, end * share) for start, end in read.word_spans()]
        if len(spans) > 1:  # The last word may have been cut in two, so it is left with the rest of the line.
            text, end = read.text.rpartition(" ")[0], (spans[-2][1] + spans[-1][0]) / 2
            words = [box.corners(*span) for span in spans[:-1]]
            probe = FoundLine(text, read.scores[: len(text)], box.corners(0, end), words)
            self._parts[number] = [probe, _unread(box.part(end, 1))]

    def _finish(self, numbers: Sequence[int]) -> None:
        for number in sorted(set(numbers) - self._finished):
            self._parts[number] = [read_line(self._reader, self._pixels, self._boxes[number])]
        self._finished.update(numbers)

    def _passages(self, comparison: Comparison) -> list[_Passage]:
        box_of_line = dict(enumerate(number for number, parts in self._parts.items() for _ in parts))

        def passage(gap: Gap) -> _Passage:
            printed, reply = comparison.alignment.words_of(gap)
            unread = [word.line for word in printed if not word.key and (reply or not word.is_optional)]
            unread = [line for line in unread if line in box_of_line and box_of_line[line] not in self._finished]
            lines = [comparison.printed.lines[line] for line in unread]
            # The detector pads each end of a line by about half of its height.
            length = sum(max(line.width, line.height) - min(line.width, line.height) / 2 for line in lines)
            seen = sum(len(word.key) + 1 for word in printed if word.key)
            return _Passage([box_of_line[line] for line in unread], length, " ".join(word.key for word in reply)[seen:])

        return [one for one in map(passage, comparison.alignment.gaps) if one.lines]

    def _lines_of_wrong_length(self, passages: list[_Passage]) -> Iterator[int]:
        pitches = [one.length / len(one.text) for one in passages if one.text for _ in one.lines]
        for passage in passages:
            expected = passage.length / median(pitches) if pitches and median(pitches) > 0 else 0
            tolerance = max(_MIN_MISMATCH, _MISMATCH_PER_ROOT * expected**0.5)
            if not passage.text or abs(len(passage.text) - expected) > tolerance:
                yield from passage.lines

    def _lines_with_digits(self, passages: list[_Passage]) -> list[int]:
        chosen, left = [], float(_DIGITS_LENGTH)
        for passage in passages:
            total, start = sum(self._boxes[number].length for number in passage.lines), 0.0
            for number in passage.lines:
                box = self._boxes[number]
                end = start + len(passage.text) * box.length / total
                if left > 0 and any(map(str.isdigit, passage.text[round(start) : round(end)])):
                    chosen.append(number)
                    left -= box.length / box.height
                start = end
        return chosen


def _unread(box: RotatedBox) -> FoundLine:
    return FoundLine("", [], box.corners(), [])
