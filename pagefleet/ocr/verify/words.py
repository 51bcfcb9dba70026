"""The two sequences of words that verification compares: the model's reply, and what the second reader sees printed."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.markup import html_to_text

_IDEOGRAPHS = r"\u3040-\u9fff"
WORD = re.compile(rf"[№{_IDEOGRAPHS}]|\d+(?:[.,]\d+)*|(?:[^\W\d_{_IDEOGRAPHS}]|[\u0300-\u036f])+")
"""A number, a run of letters or one ideograph. Spaces and punctuation are not compared."""
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "一": ""})
"""The ideograph for one cannot be told from a dash."""
_KNOWN_SCRIPTS = ("LATIN", "DIGIT", "CJK", "HIRAGANA", "KATAKANA", "FULLWIDTH", "COMBINING", "MASCULINE", "FEMININE")
_MATHS_ELEMENT = re.compile(r"<math\b[^<>]*>.*?(?:</math>|\Z)", re.DOTALL)
_RAISED_NUMBER = re.compile(r"<sup>\s*\d{1,3}(?:[,–-] ?\d{1,3})*\s*</sup>")
# Digits straight after a capital belong to a code or an amount, as in USD25.
_FOOTNOTE_MARK = r"[^\W\d_]{3}(?:[.,;:)”’*]+|(?<![A-Z]))(\d\d?(?:[,–-]\d\d?)*)(?!\d)"
_AMOUNT = re.compile(r"[^\d]*(?:[$£€¥] ?\d[\d., ]*|\d[\d., ]*[$£€¥]|\d{1,3}(?:[.,]\d{3})+[.,]\d\d)")
_FRACTION = r"(?<![\d/])(\d[/⁄]\d\d?)(?![\d/])"
_SMALL_NUMBER = re.compile(f"{_FOOTNOTE_MARK}|{_FRACTION}")
# A dollar sign before a number starts an amount, and a row of underscores is a form's blank.
_LATEX = re.compile(r"\$(?=[^$\n]{0,300}?(?:[\\^=]|(?<!_)_(?!_)))[^$\n]{1,600}\$(?! ?\d)|\\[A-Za-z]+\S*")


@dataclass(frozen=True, eq=False)
class Word:
    key: str
    """What is compared: its letters and digits, without case, accents or ligatures."""
    source: str
    """The text of its block or its line."""
    start: int
    end: int
    block: int | None
    """The index of the reply's block that it is in, or that it is printed in."""

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def is_small_number(self) -> bool:
        """Whether it looks like a footnote's mark or part of a fraction, which the second reader often misses."""
        return self.key.isdigit() and self.start in _small_numbers_in(self.source)


@dataclass(frozen=True, eq=False)
class ReplyWord(Word):
    block: int
    is_checkable: bool
    """False for maths, and for a script that the second reader does not know."""
    is_raised: bool

    @property
    def is_small_number(self) -> bool:
        return self.is_raised or super().is_small_number


@dataclass(frozen=True, eq=False)
class PrintedWord(Word):
    """Print that was not recognised has an empty key."""

    box: Box
    line: int
    scores: Sequence[float]
    """The confidence of each character of the key."""
    is_optional: bool
    """A model may leave it out by design, as it may a running header."""


@cache
def key_of(character: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", character).casefold())).translate(_PLAIN_LETTERS)


def reply_words(blocks: Sequence[Block]) -> list[ReplyWord]:
    words = []
    for index, block in enumerate(blocks):
        in_maths = {position for start, end in _maths_spans(block) for position in range(start, end)}
        # A footnote's mark is not part of the number before it, so the text is cut at each.
        cuts = [0, *(edge for span in _spans_of(_RAISED_NUMBER, block) for edge in span), len(block.text)]
        for part, span in enumerate(pairwise(cuts)):
            for word in WORD.finditer(block.text, *span):
                is_checkable = word.start() not in in_maths and all(map(_is_known, word[0]))
                if key := "".join(map(key_of, word[0])):
                    words.append(ReplyWord(key, block.text, *word.span(), index, is_checkable, part % 2 == 1))
    return words


def is_an_amount(line: str) -> bool:
    """Whether it is a sum of money, with or without a label. At the foot of a page, that is a total and no footer."""
    return bool(_AMOUNT.fullmatch(line))


def letters_in(words: Sequence[Word]) -> int:
    return sum(len(word.key) for word in words)


@cache
def _is_known(character: str) -> bool:
    return character in ".,№" or unicodedata.name(character, "").startswith(_KNOWN_SCRIPTS)


def _maths_spans(block: Block) -> Iterator[tuple[int, int]]:
    if block.label == "Equation":
        yield 0, len(block.text)
    yield from (formula.span() for formula in _LATEX.finditer(block.text))
    yield from _spans_of(_MATHS_ELEMENT, block)


def _spans_of(elements: re.Pattern[str], block: Block) -> Iterator[tuple[int, int]]:
    """Where those elements of the block's HTML are in its text."""
    html_end = text_end = 0
    for element in elements.finditer(block.html):
        # The text before it tells a formula such as "x" from the same letter in a word.
        for word in html_to_text(block.html[html_end : element.start()]).split():
            text_end = max(text_end, block.text.find(word, text_end) + len(word))
        html_end, text = element.end(), html_to_text(element[0])
        if (start := block.text.find(text, text_end)) >= 0:
            yield start, (text_end := start + len(text))


@lru_cache(maxsize=16)
def _small_numbers_in(text: str) -> set[int]:
    """The positions of their characters."""
    spans = (number.span(number.lastindex or 0) for number in _SMALL_NUMBER.finditer(text))
    return {position for span in spans for position in range(*span)}
