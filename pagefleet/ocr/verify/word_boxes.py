"""Line and word boxes for a model's blocks, from the printed words that their words are aligned with."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise

from pagefleet.ocr.verify.alignment import Alignment
from pagefleet.ocr.verify.words import PrintedWord, ReplyWord, letters_in
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.lines import enclose

_MIN_PLACED = 0.8  # Of a block's words. With fewer, the estimate from its ink is better.
_MAX_LENGTH_RATIO = 2  # Of two readings that differ, but are of the same print.


def with_aligned_lines(blocks: list[Block], alignment: Alignment, page: Box) -> list[Block]:
    places: dict[int, dict[int, PrintedWord]] = defaultdict(dict)
    for reply, printed in _pairs(alignment):
        places[reply.block][reply.start] = printed
    return [
        block.model_copy(update={"lines": _lines(block, places[index], page)}) for index, block in enumerate(blocks)
    ]


def _pairs(alignment: Alignment) -> Iterator[tuple[ReplyWord, PrintedWord]]:
    """Where the readings differ, as they do at a hyphenated word, the words are paired by their letters' positions."""
    yield from ((alignment.reply[other], alignment.printed[one]) for one, other in alignment.reply_for.items())
    for printed, reply in map(alignment.words_of, alignment.gaps):
        seen, written = letters_in(printed), letters_in(reply)
        if all(word.key for word in printed) and max(seen, written) <= _MAX_LENGTH_RATIO * min(seen, written):
            ends = list(accumulate(len(word.key) for word in printed))
            starts = accumulate((len(word.key) for word in reply), initial=0)
            for word, start in zip(reply, starts, strict=False):
                yield word, printed[bisect_right(ends, (start + 0.5) * seen / written)]


def _lines(block: Block, places: dict[int, PrintedWord], page: Box) -> list[TextLine]:
    """A hyphenated word is given in full on the line where it begins, so that a search finds it."""
    words = list(re.finditer(r"\S+", block.text))
    parts = [[places[at] for at in range(*word.span()) if at in places] for word in words]
    placed = [found for found in parts if found]
    if not placed or len(placed) < _MIN_PLACED * sum(any(map(str.isalnum, word[0])) for word in words):
        return []
    spots, line, box = [], placed[0][0].line, placed[0][0].box
    for word, found in zip(words, parts, strict=True):
        if found:  # Otherwise, as for a dash, it shares the box of the word before.
            line, box = found[0].line, enclose([part.box for part in found if part.line == found[0].line])
        spots.append((line, word[0], _within(box, page)))
    lines = []
    for _, in_line in groupby(spots, lambda spot: spot[0]):
        _, texts, boxes = zip(*in_line, strict=True)
        lines.append(TextLine(text=" ".join(texts), bbox=enclose(boxes), words=list(_shared_out(texts, boxes))))
    return lines


def _shared_out(texts: tuple[str, ...], boxes: tuple[Box, ...]) -> Iterator[Box]:
    """Consecutive words that have the same box divide it in proportion to their lengths."""
    for (left, top, right, bottom), sharing in groupby(zip(boxes, texts, strict=True), lambda word: word[0]):
        ends = list(accumulate((len(text) for _, text in sharing), initial=0))
        edges = [left + (right - left) * end // ends[-1] for end in ends]
        yield from ((start, top, end, bottom) for start, end in pairwise(edges))


def _within(box: Box, page: Box) -> Box:
    x0, y0, x1, y1 = (min(max(0, edge), side) for edge, side in zip(box, page[2:] * 2, strict=True))
    return x0, y0, x1, y1
