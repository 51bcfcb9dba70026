"""Quiet mistakes, planted in a true transcription. Each is placed at random, and is None if the page cannot have it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from benchmarks.verification.corpus import Paragraph, Scan, TrueLine
from pagefleet.schemas.results import MARGIN_LABELS
from pagefleet.text.layout.lines import enclose

_NEGATION = r"(?<= )(not|non|nicht|no|pas) "
_WHOLE_WORD = r"(?<![\w-])[^\W\d_]{4,}(?![\w¬-])"
_PRICED_ITEM = re.compile(r"(\d+\.?) (.*\D) (\d+)")


@dataclass(frozen=True)
class Spoilt:
    paragraphs: list[Paragraph]
    lines: list[TrueLine]
    """The true lines at the mistake's place."""


Mistake = Callable[[Scan, Scan, Random], Spoilt | None]
"""It is given the page, a page of another book, and a source of chance."""


def _spots(scan: Scan, pattern: str = r"\w", length: int = 1) -> list[tuple[int, int]]:
    """The paragraph and line at which that many matching lines of the body start."""
    spots = [
        (number, row)
        for number, paragraph in enumerate(scan.paragraphs)
        if paragraph.label not in MARGIN_LABELS
        for row in range(len(paragraph.lines) - length + 1)
        if all(re.search(pattern, line.text) for line in paragraph.lines[row : row + length])
    ]
    has_labels = len(scan.paragraphs) > 1 or scan.paragraphs[0].lines[0].box
    last = len(scan.paragraphs[0].lines) - length
    # Without labels, the first and the last line may be a header and a footer.
    return spots if has_labels else [spot for spot in spots if 0 < spot[1] < last]


def _with(scan: Scan, spot: tuple[int, int], length: int, texts: list[str], *, keeps_box: bool = True) -> Spoilt:
    number, row = spot
    paragraph = scan.paragraphs[number]
    old, boxes = paragraph.lines[row : row + length], [line.box for line in paragraph.lines if line.box]
    lines = [*paragraph.lines[:row], *(TrueLine(text, old[0].box) for text in texts), *paragraph.lines[row + length :]]
    changed = replace(paragraph, lines=lines, fixed_box=enclose(boxes) if boxes and keeps_box else None)
    return Spoilt([*scan.paragraphs[:number], changed, *scan.paragraphs[number + 1 :]], old)


def _text_at(scan: Scan, spot: tuple[int, int], offset: int = 0) -> str:
    return scan.paragraphs[spot[0]].lines[spot[1] + offset].text


def _substitution(pattern: str, new: Callable[[str, Scan, Random], str]) -> Mistake:
    def plant(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
        if not (spots := _spots(scan, pattern)):
            return None
        text = _text_at(scan, spot := chance.choice(spots))
        old = chance.choice(list(re.finditer(pattern, text)))
        return _with(scan, spot, 1, [text[: old.start()] + new(old[0], scan, chance) + text[old.end() :]])

    return plant


def _invented(old: str, scan: Scan, chance: Random) -> str:
    """The page's own words in a new order, which is harder to tell from the print than foreign words are."""
    return old + " ".join(chance.choices(re.findall(r"[^\W\d_]+", scan.text), k=chance.randint(6, 14))) + ". "


def _other_word(old: str, scan: Scan, chance: Random) -> str:
    return chance.choice([word[0] for word in re.finditer(_WHOLE_WORD, scan.text) if word[0].lower() != old.lower()])


def _other_of(characters: str) -> Callable[[str, Scan, Random], str]:
    return lambda old, _, chance: chance.choice(characters.replace(old, ""))


def omitted_line(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
    return _with(scan, chance.choice(_spots(scan)), 1, [])


def omitted_last_lines(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
    ends = [
        (number, row) for number, row in _spots(scan, length=2) if 0 < row == len(scan.paragraphs[number].lines) - 2
    ]
    return _with(scan, chance.choice(ends), 2, [], keeps_box=chance.random() < 0.5) if ends else None


def swapped_lines(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
    if not (spots := _spots(scan, length=2)):
        return None
    spot = chance.choice(spots)
    return _with(scan, spot, 2, [_text_at(scan, spot, 1), _text_at(scan, spot)])


def foreign_paragraph(scan: Scan, other: Scan, chance: Random) -> Spoilt | None:
    if not (spots := _spots(scan, length=3)):
        return None
    foreign = other.text.splitlines()
    start = chance.randrange(len(foreign) - 2)
    return _with(scan, chance.choice(spots), 3, foreign[start : start + 3])


def as_table(scan: Scan) -> Scan | None:
    """A price list as one table of number, title and price, with tabs between its cells."""
    lines = [line for paragraph in scan.paragraphs for line in paragraph.lines]
    items = [_PRICED_ITEM.fullmatch(line.text.rstrip(".— ")) for line in lines]
    if 3 * sum(map(bool, items)) < len(lines):
        return None
    rows = [
        replace(line, text="\t".join(item.groups() if item else ("", line.text, "")))
        for line, item in zip(lines, items, strict=True)
    ]
    return replace(scan, paragraphs=[Paragraph("Table", rows)])


def dropped_row(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
    table = as_table(scan)
    return _with(table, chance.choice(_spots(table, r"\t\d+$")), 1, []) if table else None


def moved_cell(scan: Scan, _other: Scan, chance: Random) -> Spoilt | None:
    """A price changes places with the next row's last cell, which may be empty."""
    if not (table := as_table(scan)):
        return None
    pairs = {spot: [_text_at(table, spot, row).rpartition("\t") for row in (0, 1)] for spot in _spots(table, length=2)}
    spot = chance.choice([spot for spot, (upper, lower) in pairs.items() if upper[2] not in ("", lower[2])])
    upper, lower = pairs[spot]
    return _with(table, spot, 2, [f"{upper[0]}\t{lower[2]}", f"{lower[0]}\t{upper[2]}"])


MISTAKES: dict[str, Mistake] = {
    "omitted line": omitted_line,
    "omitted last lines": omitted_last_lines,
    "invented sentence": _substitution(" ", _invented),
    "changed digit": _substitution(r"\d", _other_of("0123456789")),
    "replaced word": _substitution(_WHOLE_WORD, _other_word),
    "dropped negation": _substitution(_NEGATION, lambda *_: ""),
    "another page's lines": foreign_paragraph,
    "swapped lines": swapped_lines,
    "dropped table row": dropped_row,
    "moved cell": moved_cell,
    "changed letter": _substitution(r"(?<=[a-z]{2})[a-z](?=[a-z]{2})", _other_of("abcdefghilmnoprstuv")),
}
