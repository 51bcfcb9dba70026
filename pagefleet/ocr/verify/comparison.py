"""Comparing a model's blocks with the second reader's lines: where they disagree, and how much could be judged."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.alignment import Alignment, Gap
from pagefleet.ocr.verify.differences import CONFIDENT, codes_for
from pagefleet.ocr.verify.omissible import omissible_lines
from pagefleet.ocr.verify.order import misplaced_words
from pagefleet.ocr.verify.printed import arrange
from pagefleet.ocr.verify.words import PrintedWord, ReplyWord, Word, letters_in, reply_words
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.layout.lines import enclose

_MAX_LETTERS_PER_HEIGHT = 4  # How many letters the narrowest type fits into a length of one line height.
_DECIMAL_POINT = re.compile(r"[.,](?!\d{3}\b)")


@dataclass(frozen=True)
class Finding:
    code: str
    place: Box
    model_text: str
    page_text: str
    block: int | None
    letters: int
    """How many letters are wrong or missing."""


class Comparison:
    def __init__(self, found: Sequence[FoundLine], blocks: Sequence[Block], page: RenderedPage) -> None:
        self.blocks, self._whole_page = blocks, (0, 0, page.width, page.height)
        self.printed = arrange(found, blocks, page.height)
        self.alignment = Alignment(self.printed.words, reply_words(blocks))
        self._omissible = omissible_lines(self.alignment, self.printed.lines, blocks, page.height)
        self.findings: list[Finding] = []
        self.unjudged = Counter[int]()
        """The letters of each block that the second reader could not judge."""
        self.minor_letters = 0
        """Letters that differ, but too few together or with too little confidence to be a disagreement."""
        for word in self.alignment.reply:
            self.unjudged[word.block] += 0 if word.is_checkable else len(word.key)
        for gap in self.alignment.gaps:
            self._judge(gap)
        self.findings += self._lost_decimal_points()
        for printed, reply in misplaced_words(self.alignment, self.printed.lines, blocks):
            self.findings.append(self._finding("text_out_of_order", printed, reply, letters_in(printed)))
        self.findings.sort(key=lambda finding: -finding.letters)

    @property
    def letters(self) -> int:
        """An estimate of the page's text: the reply, and the print that it lacks."""
        missing = sum(finding.letters for finding in self.findings if finding.code == "text_missing")
        return letters_in(self.alignment.reply) + missing

    @property
    def disputed_letters(self) -> int:
        return sum(finding.letters for finding in self.findings)

    @property
    def coverage(self) -> float:
        return 1 - self.unjudged.total() / self.letters if self.letters else 0.0

    def _judge(self, gap: Gap) -> None:
        printed, reply = self.alignment.words_of(gap)
        printed = [replace(word, is_optional=True) if word.line in self._omissible else word for word in printed]
        around = self.alignment.printed_around(gap)
        room = self._room_in([*printed, *around])
        is_inside_a_line = len(around) == 2 and len({word.line for word in [*printed, *around]}) == 1
        is_lost_number = not reply and self._is_lost_number(printed, around)
        codes = codes_for(printed, reply, room, is_enclosed=is_inside_a_line or is_lost_number)
        required = [word for word in printed if reply or not word.is_optional]
        seen, written = ("".join(word.key for word in words) for words in (required, reply))
        distance = Levenshtein.distance(seen, written)
        for code in codes:
            self.findings.append(self._finding(code, required, reply, round(distance / len(codes)), around))
        if codes or not distance:
            return
        is_judged = not room and all(word.is_checkable for word in reply)
        self.minor_letters += distance if is_judged else 0
        if not is_judged or any(min(word.scores) < CONFIDENT for word in printed):
            for word in reply:
                self.unjudged[word.block] += len(word.key) if word.is_checkable else 0

    def _is_lost_number(self, printed: list[PrintedWord], around: list[PrintedWord]) -> bool:
        """Whether it is a table's cell or a line's last word. At a line's start, it may be a list's own numbering."""
        blocks = {self.alignment.reply_word_for(word).block for word in around}
        if len(blocks) != 1 or not all(word.key.isdigit() for word in printed):
            return False
        return self.blocks[blocks.pop()].label == "Table" or (printed[0].start > 0 and letters_in(printed) > 1)

    def _room_in(self, words: list[PrintedWord]) -> float:
        """How many letters the illegible ones of their lines could hold."""
        lines = (self.printed.lines[number] for number in {word.line for word in words} & self.printed.illegible)
        sides = (sorted((max(1, line.height), line.width)) for line in lines)
        return sum(_MAX_LETTERS_PER_HEIGHT * length / max(1, height) for height, length in sides)

    def _lost_decimal_points(self) -> Iterator[Finding]:
        """Words are matched without their punctuation, but 1.50 is not 150."""
        for one, other in self.alignment.reply_for.items():
            printed, reply = self.alignment.printed[one], self.alignment.reply[other]
            has_lost_one = reply.text.isdigit() and _DECIMAL_POINT.search(printed.text)
            if has_lost_one and reply.is_checkable and min(printed.scores) >= CONFIDENT:
                yield self._finding("number_differs", [printed], [reply], 1)

    def _finding(
        self,
        code: str,
        printed: Sequence[PrintedWord],
        reply: Sequence[ReplyWord],
        letters: int,
        around: Sequence[PrintedWord] = (),
    ) -> Finding:
        block = reply[0].block if reply else self._block_of(printed, around)
        in_block = [word for word in around if self.blocks[block or 0].bbox is None or word.block == block]
        boxes = [word.box for word in printed or in_block] if block is not None else [word.box for word in printed]
        place = enclose(boxes) if boxes else self.blocks[block or 0].bbox or self._beside(around)
        return Finding(code, place, _quoted(reply), _quoted(printed), block, letters)

    def _beside(self, around: Sequence[PrintedWord]) -> Box:
        return enclose([word.box for word in around]) if around else self._whole_page

    def _block_of(self, missing: Sequence[PrintedWord], around: Sequence[PrintedWord]) -> int | None:
        """The block that missing print belongs in: the one that it is printed in, or whose words surround it."""
        blocks = {word.block for word in missing}
        if blocks == {None} and len(around) == 2:
            blocks = {self.alignment.reply_word_for(word).block for word in around}
        return blocks.pop() if len(blocks) == 1 else None


def _quoted(words: Sequence[Word]) -> str:
    runs = [list(run) for _, run in groupby((word for word in words if word.key), lambda word: word.source)]
    return " ".join(" ".join(run[0].source[run[0].start : run[-1].end].split()) or run[0].text for run in runs)
