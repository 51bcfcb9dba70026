"""Joining glyphs into words, with their accents, superscripts, subscripts and struck-out parts."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from pagefleet.documents.glyphs import Area, Break, Glyph

_SPACING_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_DOTTED = {"ı": "i", "ȷ": "j"}
_RAISED = dict(
    zip("0123456789+-−–=()abcdefghijklmnoprstuvwxyz", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻ", strict=True)
)
_LOWERED = dict(zip("0123456789+-−=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", strict=True))
# These are raised by custom, and people search for them in plain letters: 2nd, 1er, Mme.
_ABBREVIATION_END = re.compile(r"st|nd|rd|th|[eè]re?s?|re|[eè]mes?|es?|mes?|lles?|os?|TM", re.IGNORECASE)
# In ems.
_MIN_SPACE, _MAX_LETTER_GAP = 0.12, 0.6
_MIN_RISE, _MIN_DROP, _MAX_SHIFT = 0.2, 0.08, 0.75
_MAX_SCRIPT_SIZE = 0.9


@dataclass(eq=False)
class Word:
    glyphs: list[Glyph] = field(default_factory=list)
    """Those that can be seen."""
    hidden: list[Glyph] = field(default_factory=list)
    struck: set[Glyph] = field(default_factory=set)

    @cached_property
    def area(self) -> Area:
        lefts, tops, rights, bottoms = zip(*(glyph.cell for glyph in self.glyphs or self.hidden), strict=True)
        return min(lefts), min(tops), max(rights), max(bottoms)

    @cached_property
    def main(self) -> Glyph:
        """The first of its largest glyphs, which stands on the baseline."""
        return max(self.glyphs or self.hidden, key=lambda glyph: round(glyph.run.size, 1))

    def text(self, line: Glyph) -> str:
        """`line` is an ordinary glyph of the word's line, against which a note mark on its own is raised."""
        is_mark = self.main.run.size < _MAX_SCRIPT_SIZE * line.run.size and _shift(self.main, line) > 0
        base, parts = line if is_mark else self.main, []
        for is_struck, part in groupby(self.glyphs, lambda glyph: glyph in self.struck):
            pieces = groupby(part, lambda glyph: _shift(glyph, base))
            text = "".join(_shifted("".join(glyph.text for glyph in piece), shift) for shift, piece in pieces)
            parts.append(f"~~{text}~~" if is_struck else text)
        return "".join(parts)


def with_accents_joined(glyphs: list[Glyph], hidden: set[Glyph]) -> list[Glyph]:
    """TeX draws an accent as a glyph of its own, over or under its letter. This changes the letters' text."""
    letters = [glyph for glyph in glyphs if glyph.text.isalpha() and not _accent(glyph)]
    kept, skipped = [], list[Break]()
    for glyph in glyphs:
        accent = _accent(glyph)
        bearers = (one for one in letters if _bears(one, glyph) and (one in hidden) == (glyph in hidden))
        if accent and (letter := min(bearers, key=lambda one: abs(one.baseline - glyph.baseline), default=None)):
            letter.text = unicodedata.normalize("NFC", _DOTTED.get(letter.text, letter.text) + accent)
            skipped.append(glyph.break_before)
        else:
            if skipped:
                glyph.break_before = Break.SPACE if Break.SPACE in (*skipped, glyph.break_before) else Break.DOUBTFUL
            kept.append(glyph)
            skipped = []
    return kept


def words_of(glyphs: list[Glyph], hidden: set[Glyph], struck: set[Glyph]) -> list[Word]:
    words = [Word()] if glyphs else []
    for before, glyph in pairwise([*glyphs[:1], *glyphs]):
        if before is not glyph and _starts_word(before, glyph):
            words.append(Word())
        (words[-1].hidden if glyph in hidden else words[-1].glyphs).append(glyph)
        if glyph in struck and glyph not in hidden:
            words[-1].struck.add(glyph)
    return words


def _starts_word(before: Glyph, glyph: Glyph) -> bool:
    """pdfium also infers a break at a superscript or an accent, and misses one that is made of character spacing."""
    size = max(before.run.size, glyph.run.size)
    gap = (glyph.cell[0] - before.cell[2]) / size if size else 0
    is_elsewhere = glyph.cell[2] < before.cell[0] or abs(glyph.baseline - before.baseline) > _MAX_SHIFT * size
    is_shifted = abs(glyph.baseline - before.baseline) > _MIN_DROP * size
    is_script = is_shifted and min(before.run.size, glyph.run.size) < _MAX_SCRIPT_SIZE * size
    is_certain = glyph.break_before >= (Break.SPACE if is_script else Break.INFERRED)
    return is_certain or is_elsewhere or gap > (_MIN_SPACE if glyph.break_before else _MAX_LETTER_GAP)


def _accent(glyph: Glyph) -> str | None:
    return glyph.text if unicodedata.combining(glyph.text[0]) else _SPACING_ACCENTS.get(glyph.text)


def _bears(letter: Glyph, accent: Glyph) -> bool:
    is_in_line = abs(letter.baseline - accent.baseline) < _MAX_SHIFT * letter.run.size
    return is_in_line and letter.cell[0] < (accent.ink[0] + accent.ink[2]) / 2 < letter.cell[2]


def _shift(glyph: Glyph, base: Glyph) -> int:
    """1 for a superscript, -1 for a subscript, and otherwise 0."""
    rise, size = base.baseline - glyph.baseline, base.run.size
    if rise > _MIN_RISE * size:
        return 1
    return -1 if -rise > _MIN_DROP * size and glyph.run.size < _MAX_SCRIPT_SIZE * size else 0


def _shifted(text: str, shift: int) -> str:
    """In Unicode's raised or lowered characters, as OCR writes them. Where it has none, as in TeX: x^(K1)."""
    forms = _RAISED if shift > 0 else _LOWERED
    if not shift or not any(map(str.isalnum, text)) or _ABBREVIATION_END.fullmatch(text):
        return text
    if all(character in forms or not character.isalnum() for character in text):
        return "".join(forms.get(character, character) for character in text)
    return f"^({text})" if shift > 0 else f"_({text})" if any(map(str.isdigit, text)) else text
