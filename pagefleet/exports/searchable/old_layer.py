"""Deciding whether a scan's old OCR layer is worth more than a flagged reading, and which of its words may stay."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

from pagefleet.documents.glyphs import Break, Glyph
from pagefleet.documents.visibility import Visibility

_MIN_SHARE = 0.8  # Of the old layer's letters in its main script, for a flagged reading to replace it.
_MIN_CONTRAST, _DARK = 40, 100  # Of 255.


def is_an_ocr_layer(glyphs: list[Glyph], visibility: Visibility) -> bool:
    """A scan may also have a little visible text, such as a Bates number."""
    return 2 * sum(map(visibility.is_hidden, glyphs)) > len(glyphs)


def has_more_text(glyphs: list[Glyph], reading: str) -> bool:
    """An engine may write a script that it does not know as Latin look-alikes, so each script is counted apart."""
    old, new = _letters_by_script("".join(glyph.text for glyph in glyphs)), _letters_by_script(reading)
    return (old & new).total() < _MIN_SHARE * old.total()


def over_print(glyphs: list[Glyph], visibility: Visibility) -> set[Glyph]:
    """The words under which the scan shows print. A box or a patch may have covered the others since they were read."""
    shades = {word: _shades(word, visibility) for word in _words(glyphs)}
    blank = {word for word, (darkest, lightest) in shades.items() if lightest - darkest < _MIN_CONTRAST}
    if 2 * len(blank) > len(shades):  # The layer is not in line with the scan, so bare paper proves nothing.
        blank = {word for word in blank if shades[word][1] < _DARK}
    return {glyph for word in shades.keys() - blank for glyph in word}


def _letters_by_script(text: str) -> Counter[str]:
    return Counter(unicodedata.name(one, "?").split()[0] for one in text if one.isalnum())


def _words(glyphs: list[Glyph]) -> Iterator[tuple[Glyph, ...]]:
    starts = [
        index
        for index, glyph in enumerate(glyphs)
        if not index or glyph.break_before > Break.NONE or glyphs[index - 1].text == "-"
    ]
    for start, end in zip(starts, [*starts[1:], len(glyphs)], strict=True):
        yield tuple(glyphs[start:end])


def _shades(word: tuple[Glyph, ...], visibility: Visibility) -> tuple[int, int]:
    """The darkest and the lightest, away from the word's edges, which a box may just fail to cover."""
    lefts, tops, rights, bottoms = zip(*(glyph.cell for glyph in word), strict=True)
    middle = visibility.pixels((min(lefts), min(tops), max(rights), max(bottoms)), inset=0.25)
    shades = visibility.background.crop(middle).convert("L").tobytes()
    return min(shades, default=0), max(shades, default=0)
