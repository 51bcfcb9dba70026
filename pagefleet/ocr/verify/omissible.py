"""Print that a model leaves out by design, or writes in a form that cannot be compared. Its absence is no finding."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pagefleet.ocr.verify.alignment import Alignment
from pagefleet.ocr.verify.words import PrintedWord, is_an_amount
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import PICTURE_LABELS, Block
from pagefleet.text.layout.labels import FOOTNOTE_MARKER
from pagefleet.text.layout.lines import Line, Row, enclose, flatten, group_rows, typical_height, typical_leading
from pagefleet.text.layout.margins import has_page_number

_MARGIN = 0.14  # Of the page's height.
_MAX_MARGIN_ROWS = 3
_MIN_GAP = 0.3  # In line heights, beyond the page's usual gap between lines.
_SMALL_TYPE = 0.85
_MAX_LABEL_WORDS = 4
_MAX_PICTURE_PROSE = 30  # In words. More than a chart holds, so the model has taken a paragraph for a picture.
_SENTENCE_END = re.compile(r"\b[a-zà-ÿ]+ .*\b[a-zà-ÿ]{2,}[.:;!?,-]\W*$")
_PHRASE_END = re.compile(r"[a-zà-ÿ]{3}[.:;!?,]\W*$")
_CARRIED_OVER = re.compile(r"([a-zà-ÿ]+[.:;,]? ){3}")
_NUMBER_AT_AN_END = re.compile(r"^\W*\d+\s|\s\d+\W*$")
_COPYRIGHT = re.compile(r"©|^copyright\b|\brights reserved\b", re.IGNORECASE)
_MATHS_SIGN = re.compile(r"[=+<>²³√∫∑±×∂∇\u0370-\u03ff]")
_LIST_NUMBER = re.compile(r"\(?(\d+|[a-z]|[ivx]+)[.)](?!\d)", re.IGNORECASE)
_LONG_WORD = re.compile(r"[^\W\d]{5}")


def omissible_lines(alignment: Alignment, lines: Sequence[Line], blocks: Sequence[Block], page_height: int) -> set[int]:
    """Indices of lines. None of them has a word that is in the reply."""
    matched = {alignment.printed[index].line for index in alignment.reply_for}
    by_block: dict[int | None, set[int]] = defaultdict(set)
    for word in alignment.printed:
        by_block[word.block].add(word.line)
    loose = {number: lines[number] for number in by_block[None] - matched}
    written = matched.union(*(numbers for block, numbers in by_block.items() if block is not None))
    omissible = set(_in_margins(loose, [lines[number] for number in written], page_height))
    pictures = {index: one.bbox for index, one in enumerate(blocks) if one.label in PICTURE_LABELS and not one.text}
    for index in filter(pictures.get, pictures):
        omissible.update(_labels(by_block[index], lines, is_inside=True))
    if None in pictures.values():
        tables = _tables_and_lists(alignment, blocks)
        outside = {number for number, line in loose.items() if not any(_holds(table, line) for table in tables)}
        omissible.update(_labels(outside, lines, is_inside=False))
    if any("<math" in block.html or "\\" in block.text for block in blocks):
        formulas = (number for number, line in enumerate(lines) if _MATHS_SIGN.search(line.text))
        omissible.update(number for number in formulas if not _LONG_WORD.search(lines[number].text))
    return omissible - matched


def is_list_number(word: PrintedWord) -> bool:
    """Whether an ordered list's markup can stand for it."""
    number = _LIST_NUMBER.match(word.source)
    return number is not None and word.end <= number.end()


def _tables_and_lists(alignment: Alignment, blocks: Sequence[Block]) -> list[Box]:
    """Where their words are printed. A short line there is a cell or an item, and not a picture's label."""
    boxes: dict[int, list[Box]] = defaultdict(list)
    for one, other in alignment.reply_for.items():
        boxes[alignment.reply[other].block].append(alignment.printed[one].box)
    return [enclose(words) for index, words in boxes.items() if blocks[index].label in ("Table", "ListGroup")]


def _holds(box: Box, line: Line) -> bool:
    left, top, right, bottom = line.bbox
    return box[0] <= (left + right) / 2 <= box[2] and box[1] <= (top + bottom) / 2 <= box[3]


def _in_margins(loose: dict[int, Line], written: list[Line], page_height: int) -> Iterator[int]:
    """A few rows at the top or the bottom, beyond all that the model wrote and set apart from it."""
    if not written:
        return
    height, leading = typical_height(written), typical_leading(group_rows(written))
    top, bottom = min(line.top for line in written), max(line.bottom for line in written)
    above = [line for line in loose.values() if line.middle < top and line.bbox[1] < _MARGIN * page_height]
    below = [line for line in loose.values() if line.middle > bottom and line.bbox[3] > (1 - _MARGIN) * page_height]
    numbers = {id(line): number for number, line in loose.items()}
    for rows, is_footer in ((group_rows(above), False), (group_rows(below), True)):
        if not 0 < len(rows) <= _MAX_MARGIN_ROWS:
            continue
        nearest = rows[0] if is_footer else rows[-1]
        gap = nearest[0].top - bottom if is_footer else top - nearest[0].bottom
        is_small = typical_height(nearest) < _SMALL_TYPE * height
        is_set_apart = gap - leading > _MIN_GAP * height or is_small or has_page_number(nearest)
        # A long list repeats the headings of its columns under each page's number.
        is_set_apart |= not is_footer and has_page_number(rows[0]) and _are_column_headings(nearest)
        is_footnote = is_footer and any(FOOTNOTE_MARKER.match(row[0].text) for row in rows)
        if is_set_apart and not is_footnote and not any(_is_content(row, height) for row in rows):
            yield from (numbers[id(line)] for line in flatten(rows))


def _are_column_headings(row: Row) -> bool:
    return len(row) > 1 and all(len(line.text.split()) == 1 and not re.search(r"\d", line.text) for line in row)


def _is_content(row: Row, body_height: float) -> bool:
    """Whether it is prose or a total, and so no header or footer."""
    text = " ".join(line.text for line in row)
    if _COPYRIGHT.search(text) or _are_column_headings(row):
        return False
    if any(
        _SENTENCE_END.search(line.text) or _CARRIED_OVER.match(line.text) or is_an_amount(line.text) for line in row
    ):
        return True
    # An old book's running title may end with a full stop too, but it is smaller or has the page's number.
    is_like_body = typical_height(row) >= _SMALL_TYPE * body_height and not _NUMBER_AT_AN_END.search(text)
    return is_like_body and bool(_PHRASE_END.search(text))


def _labels(numbers: set[int], lines: Sequence[Line], *, is_inside: bool) -> set[int]:
    """The lines that may be part of a picture. Where its place is not known, only short ones may."""
    lengths = {number: len(lines[number].text.split()) for number in numbers}
    prose = sum(length for length in lengths.values() if length > _MAX_LABEL_WORDS)
    if is_inside and prose < _MAX_PICTURE_PROSE:
        return numbers
    return {number for number, length in lengths.items() if length <= _MAX_LABEL_WORDS}
