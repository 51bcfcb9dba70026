"""Character and word error between a true text and a reading, apart from what transcribers disagree on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple, dataclass
from typing import NamedTuple, Self

from rapidfuzz.distance import Levenshtein

_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛`´ʼ′", "'")
    | dict.fromkeys("“”„‟″", '"')
    | dict.fromkeys("‐‑⸗", "-")
    | dict.fromkeys("‒–―−", "—")
    | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff\x1a", "")
)
# Transcribers mark a line-end hyphen with ¬, and models often leave a space where the line broke.
_BROKEN_WORD = re.compile(r"(?<!\w)(\w+)[-¬\xad]\s+(?=(\w+))")
_COMPOUND = re.compile(r"(?<!\w)(?=(\w+-\w+))")
_UNSPACED_SCRIPT = "[\u0e00-\u0eff\u2e80-\u9fff]"
_SPACING = (
    (re.compile(" ?[-—](?: ?[-—])* ?"), "-"),
    (re.compile("« ?| ?»"), '"'),
    (re.compile(rf" (?=[,.;:!?)\]])|(?<=[(\[¿¡]) |(?<={_UNSPACED_SCRIPT}) | (?={_UNSPACED_SCRIPT})"), ""),
)


@dataclass(frozen=True)
class Errors:
    """The edits that turn a reading into the true text, and that text's length."""

    character_errors: int = 0
    characters: int = 0
    word_errors: int = 0
    words: int = 0
    unordered_word_errors: int = 0
    """Counted on bags of words, so that another reading order costs nothing."""

    @classmethod
    def between(cls, truth: str, reading: str) -> Self:
        """Takes normalised texts."""
        true_words, read_words = truth.split(), reading.split()
        word_errors = Levenshtein.distance(true_words, read_words)
        unordered = max(len(true_words), len(read_words)) - (Counter(true_words) & Counter(read_words)).total()
        return cls(Levenshtein.distance(truth, reading), len(truth), word_errors, len(true_words), unordered)

    @classmethod
    def total(cls, pages: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, pages), strict=True)))

    @property
    def cer(self) -> float:
        return _rate(self.character_errors, self.characters)

    @property
    def wer(self) -> float:
        return _rate(self.word_errors, self.words)

    @property
    def unordered_wer(self) -> float:
        return _rate(self.unordered_word_errors, self.words)

    def as_json(self) -> dict[str, float]:
        return {"cer": self.cer, "wer": self.wer, "unordered_wer": self.unordered_wer, **asdict(self)}


def _rate(errors: int, length: int) -> float:
    """Text on a page that is truly blank is wholly wrong."""
    return errors / length if length else float(errors > 0)


def normalised(truth: str, reading: str) -> tuple[str, str]:
    """A hyphen at a line's end is dropped, unless the other text shows that the word has one."""
    truth, reading = (unicodedata.normalize("NFKC", text.translate(_PLAIN)) for text in (truth, reading))
    return _respaced(_dehyphenated(truth, reading)), _respaced(_dehyphenated(reading, truth))


def _dehyphenated(text: str, other: str) -> str:
    compounds = set(_COMPOUND.findall(other))
    joined = _BROKEN_WORD.sub(lambda word: word[1] + "-" * (f"{word[1]}-{word[2]}" in compounds), text)
    return joined.replace("\xad", "")


def _respaced(text: str) -> str:
    text = " ".join(text.split())
    for pattern, replacement in _SPACING:
        text = pattern.sub(replacement, text)
    return text


class Passage(NamedTuple):
    truth: str
    reading: str

    @property
    def differs(self) -> bool:
        return self.truth != self.reading


def passages(truth: str, reading: str) -> Iterator[Passage]:
    """Both normalised texts, in runs of whole words that are in turn the same and different."""
    true_words, read_words = truth.split(), reading.split()
    true_at = read_at = 0
    for true_start, read_start, size in Levenshtein.editops(true_words, read_words).as_matching_blocks():
        if true_start > true_at or read_start > read_at:
            yield Passage(" ".join(true_words[true_at:true_start]), " ".join(read_words[read_at:read_start]))
        true_at, read_at = true_start + size, read_start + size
        if same := " ".join(true_words[true_start:true_at]):
            yield Passage(same, same)
