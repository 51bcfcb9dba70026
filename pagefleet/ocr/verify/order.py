"""Words that both readers agree on, but that the reply puts in the wrong line, row or column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from pagefleet.ocr.verify.alignment import Alignment
from pagefleet.ocr.verify.differences import CONFIDENT
from pagefleet.ocr.verify.words import WORD, PrintedWord, ReplyWord
from pagefleet.schemas.results import Block
from pagefleet.text.layout.lines import Line, enclose

Misplaced = tuple[list[PrintedWord], list[ReplyWord]]
_Pair = tuple[PrintedWord, ReplyWord]
_Span = tuple[float, float]

_MIN_LINE_LETTERS = 7  # Fewer may have been matched by chance.
_MIN_WORDS_OF_BOTH = 6  # Two short lines may be labels, which have no order.
_MAX_LINE_PITCH = 2  # In line heights. Lines that are further apart need not be of one paragraph.
_MIN_OTHER_CELLS = 2  # That show where a row or a column is.
_MERGED_CELL = re.compile(r"\b(col|row)span\b")


def misplaced_words(alignment: Alignment, lines: Sequence[Line], blocks: Sequence[Block]) -> Iterator[Misplaced]:
    by_block: dict[int, list[_Pair]] = defaultdict(list)
    for one, other in sorted(alignment.reply_for.items()):
        if (reply := alignment.reply[other]).is_checkable:
            by_block[reply.block].append((alignment.printed[one], reply))
    for index, pairs in by_block.items():
        if "<td" not in blocks[index].html:
            found = [*_swapped_lines(pairs, lines)]
        else:
            found = [] if _MERGED_CELL.search(blocks[index].html) else [*_moved_cells(pairs, lines)]
        found = found or [*_swapped_words(pairs)]
        for wrong in found:
            yield [printed for printed, _ in wrong], sorted((reply for _, reply in wrong), key=lambda word: word.start)


def _swapped_lines(pairs: list[_Pair], lines: Sequence[Line]) -> Iterator[list[_Pair]]:
    by_line: dict[int, list[_Pair]] = defaultdict(list)
    for pair in pairs:
        by_line[pair[0].line].append(pair)
    long = [number for number, words in by_line.items() if sum(len(word.key) for word, _ in words) >= _MIN_LINE_LETTERS]
    starts = {number: median(reply.start for _, reply in by_line[number]) for number in long}
    for first, second in pairwise(sorted(long, key=starts.__getitem__)):
        lower, upper = lines[first], lines[second]
        rise = (lower.middle - upper.middle) / max(1, min(lower.height, upper.height))
        is_prose = len(by_line[first]) + len(by_line[second]) >= _MIN_WORDS_OF_BOTH
        if is_prose and 0.5 < rise < _MAX_LINE_PITCH and lower.overlap(upper) > min(lower.width, upper.width) / 2:
            yield by_line[second] + by_line[first]


def _swapped_words(pairs: list[_Pair]) -> Iterator[list[_Pair]]:
    """Neighbours on a line that have changed places, as a day and a month may."""
    for _, in_line in groupby(pairs, lambda pair: pair[0].line):
        printed = list(in_line)
        written = sorted(printed, key=lambda pair: pair[1].start)
        if wrong := [at for at, (word, _) in enumerate(printed) if word.key != written[at][0].key]:
            span = slice(wrong[0], wrong[-1] + 1)
            # Anything between them shows that one was matched with the same word elsewhere.
            are_neighbours = all(
                not WORD.search(one.source, one.end, other.start)
                for side in ([word for word, _ in printed[span]], [word for _, word in written[span]])
                for one, other in pairwise(side)
            )
            if are_neighbours and min(min(word.scores) for word, _ in printed[span]) >= CONFIDENT:
                yield printed[span]


def _moved_cells(pairs: list[_Pair], lines: Sequence[Line]) -> Iterator[list[_Pair]]:
    """A cell is moved if it is printed clear of the rest of its row or column, and within another."""
    cells: dict[tuple[int, int], list[_Pair]] = defaultdict(list)
    for printed, reply in pairs:
        text, row_start = reply.source, reply.source.rfind("\n", 0, reply.start) + 1
        cells[text.count("\n", 0, row_start), text.count("\t", row_start, reply.start)].append((printed, reply))
    heights = {at: _rows_of([lines[printed.line] for printed, _ in words]) for at, words in cells.items()}
    widths: dict[tuple[int, int], _Span] = {
        at: enclose([printed.box for printed, _ in words])[::2] for at, words in cells.items()
    }
    moved = {*_strays(heights, axis=0), *_strays(widths, axis=1)}
    yield from (cells[at] for at in sorted(moved))


def _rows_of(lines: list[Line]) -> _Span:
    """The middle of each line is enough, and neighbouring rows' boxes overlap."""
    return min(line.middle - line.height / 4 for line in lines), max(line.middle + line.height / 4 for line in lines)


def _strays(spans: dict[tuple[int, int], _Span], axis: int) -> Iterator[tuple[int, int]]:
    groups: dict[int, list[_Span]] = defaultdict(list)
    for at, span in spans.items():
        groups[at[axis]].append(span)
    cores = {
        number: (median(start for start, _ in group), median(end for _, end in group))
        for number, group in groups.items()
        if len(group) >= _MIN_OTHER_CELLS
    }
    for at, span in spans.items():
        overlaps_own = sum(_overlap(span, other) for other in groups[at[axis]]) > 1
        is_in_another = any(_overlap(span, core) for number, core in cores.items() if number != at[axis])
        # One other cell shows where a row is. A column's cells may be aligned to different sides, so it takes more.
        if len(groups[at[axis]]) > (_MIN_OTHER_CELLS if axis else 1) and not overlaps_own and is_in_another:
            yield at


def _overlap(one: _Span, other: _Span) -> bool:
    return min(one[1], other[1]) > max(one[0], other[0])
