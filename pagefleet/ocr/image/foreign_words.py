"""Finding words in a script that the recogniser lacks, such as a Russian name in an English letter.

The recogniser reads the letters that look Latin and skips the others, often with full confidence. So such a word has
more strokes in print than the letters that were read for it, or it is spelt as no word is.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

import cv2
import numpy as np
from PIL import Image

from pagefleet.ocr.image.rendered_page import RenderedPage, reasons_at
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.text.layout.lines import box_around

# These thresholds were chosen on names drawn in six fonts, and on the real scans of docs/performance.md.

_HEIGHT, _MARGIN, _BUSIEST_ROWS = 40, 6, 8  # In pixels of a line's crop. Strokes are counted in its busiest rows.
# Beyond those of the letters that were read, and a tolerance that is a fraction of them.
_MANY_EXTRA_STROKES, _STROKE_TOLERANCE = 4, 0.15
_CONFIDENT, _DOUBTFUL, _MIN_LINE_SCORE = 0.97, 0.8, 0.5
_MAX_LINE_HEIGHT = 1.5  # Of the page's median. A higher line with doubtful letters may be a signature or a logo.
_MIN_LETTERS, _MIN_SIGNS = 4, 3  # Worn print has one or two signs of a foreign word too.

# The strokes that a horizontal line through a character crosses. Any other character has two.
_STROKES = {
    character: strokes
    for strokes, characters in {0: ".,'\"‘’“”_`", 1: "cfijlrtzIJLTFE17-–—:;!?()[]/|", 3: "mNæœ", 4: "wMW%@&"}.items()
    for character in characters
}
_MATHS_OR_EAST_ASIAN = re.compile(r"[=<>+^{}±×÷\u2070-\u209f\u2190-\u2201\u2203-\u220e\u2210-\U0002ffff]")
# The Cyrillic ve, en and te are read as capitals, ze and be as digits, and pe and de as Greek letters or symbols.
_MISSPELT = re.compile(r"[a-zà-ž][BHT](?![a-z]{3})|[^\W\d_][36][a-z]|[a-zà-ž]{2}[Α-ω∂]|[Α-ω∏][a-zà-ž]{2}")


@dataclass(frozen=True)
class _Word:
    text: str
    doubtful: str
    """The letters that were read with low confidence."""
    box: Box
    printed_strokes: int

    @cached_property
    def extra_strokes(self) -> float:
        read = sum(_STROKES.get(unicodedata.normalize("NFD", character)[0], 2) for character in self.text)
        return self.printed_strokes - (1 + _STROKE_TOLERANCE) * read if any(map(str.isalnum, self.text)) else 0

    def is_foreign(self, alphabet: set[str]) -> bool:
        """`alphabet` holds the letters that were read with confidence anywhere on the page."""
        if self.extra_strokes >= _MANY_EXTRA_STROKES:
            return True
        if not self.doubtful or sum(map(str.isalpha, self.text)) < _MIN_LETTERS:
            return False
        strange_letters = sum(not letter.isascii() and letter not in alphabet for letter in self.doubtful)
        signs = min(2, max(0, int(self.extra_strokes))) + strange_letters + (len(self.doubtful) > 1)
        return signs >= _MIN_SIGNS or bool(_MISSPELT.search(self.text))


def foreign_word_warnings(image: Image.Image, page: RenderedPage, lines: Sequence[FoundLine]) -> list[Reason]:
    message = (
        "Some words have letters that were not read, {where}. They may be in a script that this engine lacks, such as "
        "Cyrillic. Check them, or redo the page with another model."
    )
    return reasons_at("letters_unread", message, find_foreign_words(np.asarray(image.convert("L")), lines), page)


def find_foreign_words(grey: Pixels, lines: Sequence[FoundLine]) -> list[Box]:
    lines = [line for line in lines if line.words and line.score >= _MIN_LINE_SCORE]
    if not lines:
        return []
    max_height = _MAX_LINE_HEIGHT * median(map(_height, lines))
    scored = (pair for line in lines for pair in zip(line.text, line.scores, strict=True))
    alphabet = {letter for letter, score in scored if score >= _CONFIDENT}
    found = []
    for words in (_words(grey, line) for line in lines if _is_plain_text(line, max_height)):
        pairs = [pair for pair in pairwise(words) if _share_a_skipped_word(*pair)]
        found += [word.box for word in words if word.is_foreign(alphabet) or any(word in pair for pair in pairs)]
    return found


def _share_a_skipped_word(one: _Word, other: _Word) -> bool:
    """The strokes of a word that was skipped whole are counted with its two neighbours."""
    extras = one.extra_strokes, other.extra_strokes
    return min(extras) >= 1 and sum(extras) >= _MANY_EXTRA_STROKES


def _height(line: FoundLine) -> float:
    return max(1.0, float(np.hypot(*np.subtract(line.quad[3], line.quad[0]))))


def _is_plain_text(line: FoundLine, max_height: float) -> bool:
    # A foreign letter may be taken for a symbol, but seldom with confidence.
    if any(line.scores[sign.start()] >= _DOUBTFUL for sign in _MATHS_OR_EAST_ASIAN.finditer(line.text)):
        return False
    if min(line.scores) < _DOUBTFUL:
        return _height(line) <= max_height and any(map(str.isalpha, line.text))
    # Capitals and digits may stand in the boxes of a form, whose sides are strokes too.
    return any(map(str.islower, line.text))


def _words(grey: Pixels, line: FoundLine) -> list[_Word]:
    origin, right, _, below = np.array(line.quad, np.float64)
    along, spelt = right - origin, list(re.finditer(r"\S+", line.text))
    length = round(_HEIGHT * float(np.hypot(*along)) / _height(line))
    if length < _HEIGHT or len(spelt) != len(line.words):
        return []
    matrix = np.column_stack([along / length, (below - origin) / _HEIGHT, origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(grey, matrix, (length, _HEIGHT), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    ink = cv2.threshold(cv2.blur(crop, (1, 3)), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1][_MARGIN:-_MARGIN]
    spans = (np.array([word[:2] for word in line.words]) - origin) @ along / (along @ along) * length
    # Ink between two words goes with the nearer one.
    edges = np.r_[0, (spans[:-1, 1] + spans[1:, 0]) / 2].astype(np.intp).clip(0, length - 2)
    by_row = np.add.reduceat(ink[:, 1:] > ink[:, :-1], edges, axis=1, dtype=np.int32)
    strokes = np.sort(by_row, axis=0)[-_BUSIEST_ROWS].tolist()
    scored = zip(line.text, line.scores, strict=True)
    doubtful = "".join(letter if letter.isalpha() and score < _DOUBTFUL else " " for letter, score in scored)
    return [
        _Word(word[0], doubtful[word.start() : word.end()].replace(" ", ""), box_around(quad), printed)
        for word, quad, printed in zip(spelt, line.words, strokes, strict=True)
    ]
