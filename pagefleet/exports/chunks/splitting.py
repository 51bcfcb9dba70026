"""Cutting a passage that is too long for a chunk: a table between its rows, and prose between its sentences."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from pagefleet.exports.chunks.passages import Passage

# Where a piece may end, best first: a line, a sentence, a clause, a word.
_BOUNDARIES = [
    re.compile(pattern)
    for pattern in (r"(?=\n)", r"""[.!?…؟।]["'”’»)]*(?=\s)|[。！？]""", r"[,;:](?=\s)|[、，；]", r"(?=\s)")
]
_NOT_SPACE = re.compile(r"\S")
# A longer header would leave too little of a chunk for the rows, so it is not repeated.
_MAX_HEADER_SHARE = 0.75


def split(passage: Passage, room: int, limit: int) -> Iterator[Passage]:
    """Pieces of at most `limit` characters. The first has at most `room`, unless a table's row needs more."""
    text = passage.text
    if len(text) <= room:
        yield passage
        return
    header = text[: passage.header_length] if passage.header_length <= _MAX_HEADER_SHARE * limit else ""
    start = len(header)
    if header and len(text[start : start + limit].partition("\n")[0]) > room - len(header):
        room = limit
    is_first = True
    while start < len(text):
        end = _end_of_piece(text, start, room - len(header), is_table=passage.header_length > 0)
        origins = tuple(
            origin if is_first or origin.start >= start else replace(origin, margins=())
            for origin in passage.origins
            if origin.start < end and start < origin.end
        )
        yield replace(passage, text=header + text[start:end].rstrip(), origins=origins)
        following = _NOT_SPACE.search(text, end)
        start, room, is_first = following.start() if following else len(text), limit, False


def _end_of_piece(text: str, start: int, room: int, *, is_table: bool) -> int:
    stop = start + room
    if stop >= len(text):
        return len(text)
    if is_table and (row_end := text.rfind("\n", start, stop + 1)) > start:
        return row_end
    for boundary in _BOUNDARIES:
        # Only the last resort may leave a piece that is less than a third full.
        earliest = start + 1 + (0 if boundary is _BOUNDARIES[-1] else room // 3)
        if ends := [found.end() for found in boundary.finditer(text, earliest, stop + 1) if found.end() <= stop]:
            return ends[-1]
    # An accent or a vowel sign stays with its letter.
    return next((end for end in range(stop, start, -1) if unicodedata.category(text[end])[0] != "M"), stop)
