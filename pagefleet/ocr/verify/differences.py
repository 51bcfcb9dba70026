"""Deciding whether a gap between the two readings is a disagreement. Only a confident difference is.

The thresholds were chosen on the tuning half of `make bench-verify`. docs/verification.md has the other half's rates.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from pagefleet.ocr.verify.words import PrintedWord, ReplyWord, Word, letters_in

CONFIDENT = 0.9
"""The second reader's confidence from which a character counts."""
# In letters.
_MIN_MISSING, _MIN_MISSING_ENCLOSED = 3, 2
_MIN_EXTRA, _MIN_EXTRA_ENCLOSED = 6, 2
_MIN_CHANGED, _MIN_CHANGED_SHARE = 2, 0.3
_PASSAGE = 20  # From this length, a replaced text is reported as one that is missing and one that is not printed.
_MIN_PROSE_WORDS, _MIN_PROSE_WORDS_IF_SHORT, _MIN_PROSE_WORD_LETTERS = 6, 3, 4
_LOOKALIKES = str.maketrans("1ij0f5v", "lllossu")
_LOOKALIKE_PAIRS = {"ll": "u", "rn": "m", "cl": "d"}
_MAX_SMALL_NUMBER = 4
_NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "non", "dis")
_SEPARATOR = re.compile(r"[.,]")
_DECIMAL_POINT = re.compile(r"(?<=^0)[.,]|[.,](?!\d{3}\b)")  # Any other point or comma may separate thousands.


@dataclass
class _Edits:
    """How many characters differ where the second reader is confident."""

    missing: int = 0
    extra: int = 0
    changed: int = 0
    changed_digits: int = 0
    added_or_lost_digits: int = 0

    @property
    def total(self) -> int:
        return self.missing + self.extra + self.changed


def codes_for(
    printed: Sequence[PrintedWord], reply: Sequence[ReplyWord], room: float, *, is_enclosed: bool
) -> list[str]:
    """`room` is how many letters of the reply could be in print that the second reader could not read.

    A gap `is_enclosed` if agreed text shows that it is neither a speck nor a line that the detector cut short.
    """
    if not all(word.is_checkable for word in reply):
        surplus = letters_in([word for word in reply if word.is_checkable]) - letters_in(printed) - room
        return (
            ["text_missing"] if _has_unwritten_prose(printed, reply) else ["text_not_on_page"] * (surplus >= _PASSAGE)
        )
    edits, lengths = _edits(printed, reply), (letters_in(printed), letters_in(reply))
    if _look_alike(printed, reply) or _are_small_numbers(printed, reply):
        return []
    if room:
        is_too_long = lengths[1] - lengths[0] - room >= _MIN_EXTRA
        # The edits may pair a missing line with the reply's text for an illegible one.
        missing = max(edits.missing, letters_in(_unwritten_words(printed, reply)))
        is_too_short = missing >= (_PASSAGE if reply else _MIN_MISSING)
        return ["text_not_on_page"] if is_too_long else ["text_missing"] if is_too_short else []
    if max(lengths) >= _PASSAGE and edits.total >= _PASSAGE / 2:
        sides = {"text_missing": edits.missing, "text_not_on_page": edits.extra}
        return [code for code, count in sides.items() if count + edits.changed >= _PASSAGE / 2] or ["word_differs"]
    has_numbers = [any(word.key.isdigit() for word in words) for words in (printed, reply)]
    if edits.changed_digits or (edits.added_or_lost_digits and (all(has_numbers) or is_enclosed)):
        return ["number_differs"]
    if not reply:
        minimum = _MIN_MISSING_ENCLOSED if is_enclosed else _MIN_MISSING
        return ["text_missing"] if edits.missing >= minimum else []
    if not printed:
        minimum = _MIN_EXTRA_ENCLOSED if is_enclosed else _MIN_EXTRA
        return ["text_not_on_page"] if edits.extra >= minimum else []
    least = _MIN_CHANGED if _is_negated(printed, reply) else max(_MIN_CHANGED, _MIN_CHANGED_SHARE * max(lengths))
    return ["word_differs"] if edits.total >= least else []


def differ_in_decimal_point(printed: PrintedWord, reply: ReplyWord) -> bool:
    """Words are matched without their punctuation, but 1.50 is neither 150 nor 15.0."""
    if not (reply.key.isdigit() and reply.is_checkable and min(printed.scores) >= CONFIDENT):
        return False
    # The second reader misses faint points, so one that only the model has is no disagreement.
    return not _digits_before(_DECIMAL_POINT, printed.text) <= _digits_before(_SEPARATOR, reply.text)


def _digits_before(marks: re.Pattern[str], number: str) -> set[int]:
    return {mark.start() - len(_SEPARATOR.findall(number, 0, mark.start())) for mark in marks.finditer(number)}


def _is_negated(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> bool:
    shorter, longer = sorted(("".join(word.key for word in words) for words in (printed, reply)), key=len)
    return any(longer == prefix + shorter for prefix in _NEGATING_PREFIXES)


def _look_alike(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> bool:
    def shape(words: Sequence[Word]) -> str:
        text = "".join(word.key for word in words if not (isinstance(word, PrintedWord) and word.is_optional))
        for pair, letter in _LOOKALIKE_PAIRS.items():
            text = text.replace(pair, letter)
        return text

    return shape(printed) == shape(reply)


def _are_small_numbers(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> bool:
    """Whether one reader has nothing but a small number where the other has little or nothing."""
    marks = [word for word in reply or printed if word.is_small_number]
    if not marks or (len(marks) == len(printed) == len(reply) and printed[0].text.isdecimal()):
        return False
    seen, written = ("".join(word.key for word in words).strip("0123456789") for words in (printed, reply))
    is_short = max(letters_in(printed), letters_in(reply)) <= _MAX_SMALL_NUMBER
    return (is_short and len(marks) == len(reply or printed)) or (bool(seen) and seen == written)


def _edits(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> _Edits:
    seen, written = "".join(word.key for word in printed), "".join(word.key for word in reply)
    scores = [score for word in printed for score in word.scores]
    is_optional = [word.is_optional for word in printed for _ in word.key]
    edits = _Edits()
    for edit in Levenshtein.editops(seen.translate(_LOOKALIKES), written.translate(_LOOKALIKES)):
        kind, at, to = edit.tag, edit.src_pos, edit.dest_pos
        if kind == "insert":
            if min(scores[max(0, at - 1) : at + 1], default=1) >= CONFIDENT:
                edits.extra += 1
                edits.added_or_lost_digits += written[to].isdigit()
        elif scores[at] < CONFIDENT:
            continue
        elif kind == "delete":
            edits.missing += not is_optional[at]
            edits.added_or_lost_digits += seen[at].isdigit() and not is_optional[at]
        else:
            edits.changed += 1
            edits.changed_digits += seen[at].isdigit() and written[to].isdigit()
    return edits


def _has_unwritten_prose(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> bool:
    """Maths and unknown scripts are misread as short or doubtful words, and never as a run of clear ones."""
    clear = [word for word in _unwritten_words(printed, reply) if word.text.islower()]
    # Neither takes fewer letters in the reply than in print.
    is_short = letters_in([word for word in printed if not word.is_optional]) - letters_in(reply) >= _PASSAGE
    return len(clear) >= (_MIN_PROSE_WORDS_IF_SHORT if is_short else _MIN_PROSE_WORDS)


def _unwritten_words(printed: Sequence[PrintedWord], reply: Sequence[ReplyWord]) -> list[PrintedWord]:
    """The clearly printed words that are nowhere in this part of the reply."""
    written = "".join(word.key for word in reply)
    return [
        word
        for word in printed
        if len(word.key) >= _MIN_PROSE_WORD_LETTERS and min(word.scores) >= CONFIDENT
        if word.key not in written and not word.is_optional
    ]
