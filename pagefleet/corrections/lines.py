"""Putting corrected words into a block's printed lines, so that the rest keep their bounding boxes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from pagefleet.schemas.base import Box
from pagefleet.schemas.results import TextLine

_HYPHENS = "-‐\u00ad=¬"


@dataclass
class _Word:
    line: int
    printed: str
    box: Box | None
    texts: list[str]
    """What stands here after the correction: nothing, one word or several."""


def lines_with_text(lines: Sequence[TextLine], text: str) -> list[TextLine]:
    """The lines then hold exactly the words of `text`, apart from hyphenation."""
    wanted, words = text.split(), list(_words_of(lines))
    if not words:
        return []
    groups = _dehyphenated(words, set(wanted))
    matcher = SequenceMatcher(None, [whole for whole, _ in groups], wanted, autojunk=False)
    changes = [spans for kind, *spans in matcher.get_opcodes() if kind != "equal"]
    # A table's text goes cell by cell and its lines may not, so a word can be in both and out of order.
    unmatched = defaultdict(list)
    for index in (index for first, last, _, _ in changes for index in range(first, last)):
        unmatched[groups[index][0]].append(index)
    added = [[word for word in wanted[a:b] if not _take(unmatched[word])] for _, _, a, b in changes]
    removed = {index for indexes in unmatched.values() for index in indexes}
    for (first, last, _, _), texts in zip(changes, added, strict=True):
        places = [word for index in range(first, last) if index in removed for word in groups[index][1]]
        for position, word in enumerate(places):
            word.texts = texts[
                -(-position * len(texts) // len(places)) : -(-(position + 1) * len(texts) // len(places))
            ]
        if not places and first:
            groups[first - 1][1][-1].texts += texts
        elif not places:
            words[0].texts[:0] = texts
    by_line = defaultdict(list)
    for word in words:
        by_line[word.line].append(word)
    return [_line(lines[index], own) for index, own in by_line.items() if any(word.texts for word in own)]


def _take(indexes: list[int]) -> bool:
    return bool(indexes) and indexes.pop(0) >= 0


def _words_of(lines: Sequence[TextLine]) -> Iterator[_Word]:
    for index, line in enumerate(lines):
        texts = line.text.split()
        for position, text in enumerate(texts):
            yield _Word(index, text, line.words[position] if len(line.words) == len(texts) else None, [text])


def _dehyphenated(words: list[_Word], wanted: set[str]) -> list[tuple[str, list[_Word]]]:
    """Each whole word, with its printed parts."""
    groups: list[tuple[str, list[_Word]]] = []
    for word in words:
        start, parts = groups[-1] if groups else ("", [])
        is_broken = bool(parts) and parts[-1].line != word.line and start[-1] in _HYPHENS
        wholes = [whole for whole in (start[:-1] + word.printed, start + word.printed) if whole in wanted]
        if is_broken and wholes:
            groups[-1] = wholes[0], [*parts, word]
        else:
            groups.append((word.printed, [word]))
    return groups


def _line(line: TextLine, words: list[_Word]) -> TextLine:
    if all(word.texts == [word.printed] for word in words):
        return line
    text = " ".join(text for word in words for text in word.texts)
    # Without boxes, the exports divide the line among its words.
    boxes = [word.box for word in words if word.box and len(word.texts) == 1]
    return TextLine(text=text, bbox=line.bbox, words=boxes if len(boxes) == len(text.split()) else [])
