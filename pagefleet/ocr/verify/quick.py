"""The quick check. It recognises a few words here and there, and compares the length of the text between them with
that of the ink. Only lines whose length looks wrong are recognised in full, and then a few that hold digits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import LineReader
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.ocr.verify.alignment import Gap
from pagefleet.ocr.verify.comparison import Comparison
from pagefleet.ocr.verify.ink_lines import ink_lines
from pagefleet.ocr.verify.second_reader import unread_print
from pagefleet.schemas.results import Block
from pagefleet.text.letters import letter_width

# These were chosen on the tuning half of `make bench-verify`.
_LINES_PER_PROBE = 6
_PROBE_LENGTH = 8  # In line heights, which is about four words.
_MIN_MISMATCH, _MISMATCH_PER_ROOT = 6, 0.8  # In letters, and per square root of the passage's letters.
_DIGITS_LENGTH = 30  # In line heights: how much print is recognised just because it holds digits.
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class _Passage:
    """Lines that have not been recognised, and the reply's text at their place."""

    lines: list[int]
    ink: float
    """In pixels of length."""
    text: str
    letters: float
    """The text's width, where a typical letter is 1."""


class QuickReading:
    def __init__(self, pixels: Pixels, page: RenderedPage, blocks: Sequence[Block]) -> None:
        self._pixels, self._page, self._blocks, self._reader = pixels, page, blocks, LineReader()
        self._lines = ink_lines(pixels, page.ink, blocks)
        self._parts = [[_unread(line.box)] for line in self._lines]
        self._read_share = [0.0] * len(self._lines)
        self._undetected = unread_print([part for [part] in self._parts], page.ink)
        self.comparison = self._compare()
        for passage in self._passages():
            self._read(passage.lines[_LINES_PER_PROBE // 2 : -1 : _LINES_PER_PROBE], _PROBE_LENGTH)
        self.comparison = self._compare()
        for _ in range(_MAX_ROUNDS):
            if not (doubtful := list(self._doubtful_lines())):
                break
            self._read(doubtful)
            self.comparison = self._compare()
        if not self.comparison.findings and (with_digits := self._lines_with_digits()):
            self._read(with_digits)
            self.comparison = self._compare()

    @property
    def lines(self) -> list[FoundLine]:
        """What was not recognised has no text."""
        return [part for parts in self._parts for part in parts] + self._undetected

    def _compare(self) -> Comparison:
        return Comparison(self.lines, self._blocks, self._page)

    def _read(self, numbers: Sequence[int], length: float | None = None) -> None:
        """Whole lines, or their first words up to that many line heights."""
        for number in numbers:
            box = self._lines[number].box
            share = length * box.height / box.length if length else 1
            share = share if share < 2 / 3 else 1
            read = self._reader.read(box.part(0, share).crop(self._pixels))
            spans = [(start * share, end * share) for start, end in read.word_spans()]
            words = [box.corners(*span) for span in spans]
            if share == 1:
                self._parts[number] = [FoundLine(read.text, read.scores, box.corners(), words)]
                self._read_share[number] = 1
            elif len(spans) > 1:  # The last word may have been cut in two, so it is left with the rest of the line.
                text, end = read.text.rpartition(" ")[0], (spans[-2][1] + spans[-1][0]) / 2
                probe = FoundLine(text, read.scores[: len(text)], box.corners(0, end), words[:-1])
                self._parts[number], self._read_share[number] = [probe, _unread(box.part(end, 1))], end

    def _passages(self) -> list[_Passage]:
        owners = [number for number, parts in enumerate(self._parts) for _ in parts]

        def passage(gap: Gap) -> _Passage:
            printed, reply = self.comparison.alignment.words_of(gap)
            lines = (word.line for word in printed if not word.key and (reply or not word.is_optional))
            unread = [owners[line] for line in lines if line < len(owners) and self._read_share[owners[line]] < 1]
            ink = sum(self._lines[number].length_after(self._read_share[number]) for number in unread)
            written, seen = (sum(map(letter_width, "".join(word.text for word in words))) for words in (reply, printed))
            return _Passage(unread, ink, " ".join(word.key for word in reply), written - seen)

        return [one for one in map(passage, self.comparison.alignment.gaps) if one.lines]

    def _doubtful_lines(self) -> Iterator[int]:
        """The lines to recognise next."""
        passages = self._passages()
        pitches = [one.ink / one.letters for one in passages if one.letters > 0 and one.ink for _ in one.lines]
        for passage in passages:
            expected = passage.ink / median(pitches) if pitches else 0
            tolerance = max(_MIN_MISMATCH, _MISMATCH_PER_ROOT * expected**0.5)
            if not passage.text or abs(passage.letters - expected) > tolerance:
                yield from passage.lines
            elif len(passage.lines) > 2 * _LINES_PER_PROBE or 2 * len(passage.lines) > len(pitches) > _LINES_PER_PROBE:
                # It is too long for one line to show, or it has set the pitch by which it is judged.
                yield from passage.lines[len(passage.lines) // 3 :: len(passage.lines) // 3 + 1]

    def _lines_with_digits(self) -> list[int]:
        chosen, left = [], float(_DIGITS_LENGTH)
        for passage in self._passages():
            total, start = sum(self._lines[number].box.length for number in passage.lines), 0.0
            for number in passage.lines:
                box = self._lines[number].box
                end = start + len(passage.text) * box.length / total
                if left > 0 and any(map(str.isdigit, passage.text[round(start) : round(end)])):
                    chosen.append(number)
                    left -= box.length / box.height
                start = end
        return chosen


def _unread(box: RotatedBox) -> FoundLine:
    return FoundLine("", [], box.corners(), [])
