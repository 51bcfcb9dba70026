"""The second reader's words, each assigned to the reply's block at its place, and put in the order of those blocks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.words import WORD, PrintedWord, is_an_amount, key_of
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block
from pagefleet.text.layout.columns import split_columns
from pagefleet.text.layout.lines import Line, deskew, flatten, group_rows
from pagefleet.text.layout.margins import line_numbers, split_margins

_LEGIBLE = 0.9  # A line's mean confidence. Below it, no character of the line counts.
# Handwriting and very poor print are misread with confidence. They show in the share of doubtful characters.
_MAX_DOUBTFUL_SHARE, _LEGIBLE_ON_A_DOUBTFUL_PAGE = 0.07, 0.99
_BOX_TOLERANCE = 0.5  # In line heights. A model's boxes are on a coarse grid.
_LETTERS_PER_HEIGHT = 2.5  # Of an unrecognised line, which layout analysis is given a placeholder text for.


@dataclass(frozen=True)
class PrintedPage:
    lines: list[Line]
    words: list[PrintedWord]
    illegible: set[int]
    """The indices of the lines that were not recognised, or only with low confidence."""


def arrange(found: Sequence[FoundLine], blocks: Sequence[Block], page_height: int) -> PrintedPage:
    texts, scores = [line.text for line in found], [line.score for line in found]
    lines = deskew([line.quad for line in found], texts, scores, [line.words for line in found])
    ordered, optional = _reading_order(lines, page_height)
    illegible = _illegible(found)
    by_block: dict[int | None, dict[int, list[PrintedWord]]] = defaultdict(dict)
    for number in ordered:
        confidences = [0.0 if number in illegible else score for score in found[number].scores]
        words = list(_words(lines[number], confidences, number, is_optional=number in optional))
        for word, block in zip(words, _blocks_at(words, blocks, lines[number].height), strict=True):
            by_block[block].setdefault(number, []).append(replace(word, block=block))
    words = []
    for index in range(len(blocks)):
        numbers = list(by_block[index])
        if blocks[index].label == "Table":
            by_identity = {id(lines[number]): number for number in numbers}
            numbers = [by_identity[id(line)] for line in flatten(group_rows([lines[number] for number in numbers]))]
        words += [word for number in numbers for word in by_block[index][number]]
    return PrintedPage(lines, words + [word for line in by_block[None].values() for word in line], illegible)


def _illegible(found: Sequence[FoundLine]) -> set[int]:
    scores = [score for line in found if line.score >= _LEGIBLE for score in line.scores]
    is_doubtful = sum(score < _LEGIBLE for score in scores) > _MAX_DOUBTFUL_SHARE * len(scores)
    least = _LEGIBLE_ON_A_DOUBTFUL_PAGE if is_doubtful else _LEGIBLE
    return {number for number, line in enumerate(found) if line.score < least}


def _reading_order(lines: list[Line], page_height: int) -> tuple[list[int], set[int]]:
    """The lines' indices in reading order, and those of the lines in the margins."""
    if not lines:
        return [], set()
    legible = [
        replace(line, text=line.text or "Xxx xx" * max(1, round(_LETTERS_PER_HEIGHT * line.width / line.height / 6)))
        for line in (replace(line, bottom=max(line.bottom, line.top + 1)) for line in lines)
    ]
    indices = {id(line): index for index, line in enumerate(legible)}
    horizontal = [line for line in legible if not line.vertical]
    if 2 * len(horizontal) <= len(legible):
        horizontal = legible
    numbers = {id(line) for line in line_numbers(horizontal)}
    header, body, footer = split_margins([line for line in horizontal if id(line) not in numbers], page_height)
    body = [line for column in split_columns(body) for line in flatten(group_rows(column))]
    order = dict.fromkeys(indices[id(line)] for line in [*flatten(header), *body, *flatten(footer), *legible])
    amounts = [line for line in legible if is_an_amount(line.text)]
    return list(order), set(order) - {indices[id(line)] for line in [*body, *amounts]}


def _words(line: Line, scores: Sequence[float], number: int, *, is_optional: bool) -> Iterator[PrintedWord]:
    if not line.text:
        yield PrintedWord("", "", 0, 0, None, line.bbox, number, [], is_optional)
    for spaced, box in zip(re.finditer(r"\S+", line.text), line.words, strict=True):
        words = list(WORD.finditer(line.text, *spaced.span()))
        edges = [spaced.start(), *(word.start() for word in words[1:]), spaced.end()]
        for word, span in zip(words, pairwise(edges), strict=False):
            keys = [key_of(character) for character in word[0]]
            confidences = [score for key, score in zip(keys, scores[word.start() :], strict=False) for _ in key]
            start, end = ((edge - spaced.start()) / len(spaced[0]) for edge in span)
            part = box if line.vertical else _part(box, start, end)
            if confidences:
                yield PrintedWord("".join(keys), line.text, *word.span(), None, part, number, confidences, is_optional)


def _part(box: Box, start: float, end: float) -> Box:
    left, top, right, bottom = box
    return round(left + start * (right - left)), top, round(left + end * (right - left)), bottom


def _blocks_at(words: list[PrintedWord], blocks: Sequence[Block], line_height: float) -> list[int | None]:
    """For each word of a line, the block that it is printed in. One that is in none goes with its nearest neighbour."""
    boxes = {index: block.bbox for index, block in enumerate(blocks) if block.bbox}
    found = [_block_at(word.box, boxes, _BOX_TOLERANCE * line_height) for word in words]
    placed = [position for position, block in enumerate(found) if block is not None]
    return [found[min(placed, key=lambda other: abs(other - own), default=own)] for own in range(len(found))]


def _block_at(word: Box, boxes: dict[int, Box], tolerance: float) -> int | None:
    """The nearest, and of several that hold the word's centre, the smallest."""
    x, y = (word[0] + word[2]) / 2, (word[1] + word[3]) / 2
    near = [
        (max(0, left - x, x - right, top - y, y - bottom), (right - left) * (bottom - top), index)
        for index, (left, top, right, bottom) in boxes.items()
        if top - tolerance <= y <= bottom + tolerance and left - tolerance <= x <= right + tolerance
    ]
    return min(near)[2] if near else None
