"""Detecting a wrong ToUnicode map from each font's letter frequencies. That works for three scripts only."""

import re
import unicodedata
from collections import defaultdict

from pagefleet.documents import PassedOver
from pagefleet.documents.text_layer.words import Word

_MIN_LETTERS, _MIN_LETTERS_PER_FONT = 40, 25
_VOWELS = set("aeiouyаеиоуыэюяіαεηιουω")
_COMMON = _VOWELS | set("nrstlнтрслντσρ")
_URL = re.compile(r"https?://|www\.")
_CHECKED_SCRIPTS = ("LATIN", "CYRILLIC", "GREEK")


def why_not_language(words: list[Word]) -> PassedOver | None:
    by_font = defaultdict[bytes, list[str]](list)
    for word in words:
        if not _URL.search(text := "".join(glyph.text for glyph in word.glyphs)):
            by_font[word.glyphs[0].run.font] += re.findall(r"[^\W\d_]+", text)
    letters = "".join(word for group in by_font.values() for word in group)
    if len(letters) < _MIN_LETTERS:
        return "too_little_text"
    if not all(unicodedata.name(letter, "").startswith(_CHECKED_SCRIPTS) for letter in set(letters)):
        return "unchecked_script"
    groups = (group for group in by_font.values() if sum(map(len, group)) >= _MIN_LETTERS_PER_FONT)
    return None if all(map(_is_language, groups)) else "garbled_text"


def _is_language(words: list[str]) -> bool:
    plain = [unicodedata.normalize("NFD", letter)[0] for letter in "".join(words).lower()]
    jumbled = sum(not (word.islower() or word.isupper() or word.istitle()) for word in words)
    accented = sum("\xc0" <= letter <= "\xff" for word in words for letter in word)
    vowels, common = (sum(letter in among for letter in plain) / len(plain) for among in (_VOWELS, _COMMON))
    return 0.28 <= vowels <= 0.6 and common >= 0.55 and jumbled <= 1 + 0.08 * len(words) and accented < 0.3 * len(plain)
