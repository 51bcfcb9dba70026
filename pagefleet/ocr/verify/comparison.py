"""Comparing a model's blocks with the second reader's lines: where they disagree, and how much could be judged."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

from rapidfuzz.distance import Levenshtein

from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.alignment import Alignment, Gap
from pagefleet.ocr.verify.differences import CONFIDENT, codes_for, differ_in_decimal_point
from pagefleet.ocr.verify.omissible import is_list_number, omissible_lines
from pagefleet.ocr.verify.order import misplaced_words
from pagefleet.ocr.verify.printed import arrange
from pagefleet.ocr.verify.words import PrintedWord, ReplyWord, Word, letters_in, reply_words
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.layout.lines import enclose, is_list_marker, typical_height

_MAX_LETTERS_PER_HEIGHT = 4  # How many letters the narrowest type fits into a length of one line height.
_MIN_WORD_LETTERS = 3  # Shorter print can be missed both as a line and as ink.
# A line with a lower confidence, or fewer letters, may be an ornament or show through from the other side.
_LOOKS_LIKE_TEXT, _MIN_DOUBTFUL_LETTERS = 0.7, 20
_TEXT_HEIGHTS = 0.6, 1.4  # As multiples of a typical line's height.
_MAX_SPACE = 0.8  # In line heights. A number that is further from the text is in the margin.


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
        self.left_out_letters = 0
        """Printed letters that the reply may lack, and does."""
        self._unjudged_print = 0
        """An estimate of the letters in illegible print that the reply has no text for."""
        for word in self.alignment.reply:
            self.unjudged[word.block] += 0 if word.is_checkable else len(word.key)
        for gap in self.alignment.gaps:
            self._judge(gap)
        self.findings += self._wrong_decimal_points()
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
        return (self.letters - self.unjudged.total()) / max(1, self.letters + self._unjudged_print)

    def _judge(self, gap: Gap) -> None:
        printed, reply = self.alignment.words_of(gap)
        around = self.alignment.printed_around(gap)
        printed = [replace(word, is_optional=True) if self._is_omissible(word, around) else word for word in printed]
        room = self._room_in(printed, around)
        codes = codes_for(printed, reply, room, is_enclosed=self._is_enclosed(printed, reply, around))
        if not codes and self._lacks_a_doubtful_line(printed, reply, around):
            codes = ["text_missing"]
        required = [word for word in printed if reply or not word.is_optional]
        seen, written = ("".join(word.key for word in words) for words in (required, reply))
        distance = Levenshtein.distance(seen, written)
        self.left_out_letters += letters_in(printed) - len(seen)
        if not (reply or codes):
            self._unjudged_print += self._illegible_letters(required)
        for code in codes:
            self.findings.append(self._finding(code, required, reply, round(distance / len(codes)), around))
        # Where print is missing beside illegible lines, the rest of the reply has still not been judged.
        if not distance or (codes and not (room and codes == ["text_missing"])):
            return
        is_judged = not room and all(word.is_checkable for word in reply)
        self.minor_letters += distance if is_judged else 0
        if not is_judged or any(min(word.scores) < CONFIDENT for word in printed):
            for word in reply:
                self.unjudged[word.block] += len(word.key) if word.is_checkable else 0

    def _is_omissible(self, word: PrintedWord, around: list[PrintedWord]) -> bool:
        if word.line in self._omissible:
            return True
        return is_list_number(word) and any("<ol" in self.blocks[index].html for index in self._blocks_of(around))

    def _blocks_of(self, matched: Sequence[PrintedWord]) -> set[int]:
        return {self.alignment.reply_word_for(word).block for word in matched}

    def _is_enclosed(self, printed: list[PrintedWord], reply: list[ReplyWord], around: list[PrintedWord]) -> bool:
        if len(around) == 2 and len({word.line for word in [*printed, *around]}) == 1:
            return True
        if len(blocks := self._blocks_of(around)) != 1 or (printed and reply):
            return False
        is_in_table = self.blocks[blocks.pop()].label == "Table"
        if reply:
            return (is_in_table or len(around) == 2) and letters_in(reply) >= _MIN_WORD_LETTERS
        is_number = all(word.key.isdigit() for word in printed)
        is_last_on_line = printed[0].start > 0 and letters_in(printed) > 1
        return (is_number and (is_in_table or is_last_on_line)) or self._is_in_a_sentence(printed, around)

    def _is_in_a_sentence(self, printed: list[PrintedWord], around: list[PrintedWord]) -> bool:
        """Whether print at a line's start or end is part of running text, unlike a list's or a line's number."""
        if len(around) != 2 or len({word.line for word in printed}) != 1:
            return False
        before, after = map(self.alignment.reply_word_for, around)
        if before.end > after.start or "\n" in before.source[before.end : after.start]:
            return False
        if printed[0].line == around[0].line:
            space = printed[0].box[0] - around[0].box[2]
        elif printed[0].line == around[1].line and not is_list_marker(printed[0].source.split()[0]):
            space = around[1].box[0] - printed[-1].box[2]
        else:
            return False
        return space < _MAX_SPACE * self.printed.lines[printed[0].line].height

    def _lacks_a_doubtful_line(
        self, printed: list[PrintedWord], reply: list[ReplyWord], around: list[PrintedWord]
    ) -> bool:
        """A line's letters may be in doubt, but not that it is printed inside a paragraph that has no text for it."""
        if len(blocks := self._blocks_of(around)) != 1 or letters_in(reply) >= _MIN_DOUBTFUL_LETTERS:
            return False
        text = [
            word
            for word in printed
            if word.line in self.printed.illegible and self.printed.lines[word.line].score >= _LOOKS_LIKE_TEXT
            if not word.is_optional and (word.block in blocks or len(around) == 2)
        ]
        lacking = letters_in(text) - letters_in(reply)
        return lacking >= _MIN_DOUBTFUL_LETTERS and lacking - self._spare_letters >= _MIN_DOUBTFUL_LETTERS

    @cached_property
    def _spare_letters(self) -> int:
        """Text of the reply that has no print at its place. It could be the reading of any doubtful line."""
        gaps = map(self.alignment.words_of, self.alignment.gaps)
        return sum(max(0, letters_in(reply) - letters_in(printed)) for printed, reply in gaps)

    def _room_in(self, printed: list[PrintedWord], around: list[PrintedWord]) -> float:
        """How many letters the illegible ones of their lines could hold."""
        room = 0.0
        for number in {word.line for word in [*printed, *around]} & self.printed.illegible:
            line = self.printed.lines[number]
            height, length = sorted((max(1, line.height), line.width))
            room += _MAX_LETTERS_PER_HEIGHT * max(1, length - self._agreed_lengths[number]) / max(1, height)
        return room

    def _illegible_letters(self, printed: list[PrintedWord]) -> int:
        """Only lines as high as the page's text count. Others are rules, ornaments and watermarks."""
        lines, (least, most) = self.printed.lines, _TEXT_HEIGHTS
        text = [word for word in printed if least < lines[word.line].height / self._text_height < most]
        return round(self._room_in(text, []) / 2)  # Usual type is twice as wide as the narrowest.

    @cached_property
    def _text_height(self) -> float:
        return max(1, typical_height(self.printed.lines))

    @cached_property
    def _agreed_lengths(self) -> Counter[int]:
        """How much of each line is taken by runs of words that both readers agree on. One alone may be chance."""
        lengths, matches = Counter[int](), self.alignment.reply_for
        for (one, word), (other, following) in pairwise(enumerate(self.alignment.printed)):
            if one in matches and matches.get(other) == matches[one] + 1 and word.line == following.line:
                lengths[word.line] += following.box[2] - word.box[2]
        return lengths

    def _wrong_decimal_points(self) -> Iterator[Finding]:
        for one, other in self.alignment.reply_for.items():
            printed, reply = self.alignment.printed[one], self.alignment.reply[other]
            if differ_in_decimal_point(printed, reply):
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
            blocks = {*self._blocks_of(around)}
        return blocks.pop() if len(blocks) == 1 else None


def _quoted(words: Sequence[Word]) -> str:
    runs = [list(run) for _, run in groupby((word for word in words if word.key), lambda word: word.source)]
    return " ".join(" ".join(run[0].source[run[0].start : run[-1].end].split()) or run[0].text for run in runs)
