"""Reading a transcription's file, and dividing it into the pages of its document."""

import json
import re
from bisect import bisect_left
from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from pagefleet.errors import UsageError

_MAX_BYTES = 32 * 2**20
_MAX_UNBROKEN_WORDS = 100_000  # The time that an alignment takes grows with the square of this.


def read_transcription(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError("no_such_file", f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _MAX_BYTES:
        raise _unusable(path, f"has more than {_MAX_BYTES // 2**20} MB. Give each page a file of its own")
    try:
        text = content.decode(json.detect_encoding(content))  # It honours a BOM.
    except UnicodeDecodeError:
        raise _unusable(path, "is not UTF-8 text. Save it as plain text, in UTF-8") from None
    if any(len(part.split()) > _MAX_UNBROKEN_WORDS for part in text.split("\f")):
        raise _unusable(path, f"has more than {_MAX_UNBROKEN_WORDS:,} words with no page break. {_how_to_divide(path)}")
    return text


def divided(path: Path, text: str, page_count: int, readings: Mapping[int, str]) -> dict[int, str]:
    """The transcription of a whole document, by page. `readings` are the texts of the pages that were read."""
    remedy = _how_to_divide(path)
    if page_count == 1:
        return {1: text}
    if "\f" in text:
        parts = text.split("\f")
        if len(parts) == page_count + 1 and not parts[-1].strip():  # pdftotext ends the last page with one too.
            parts.pop()
        if len(parts) != page_count:
            raise _unusable(path, f"has {len(parts)} pages between form feeds, and its scan {page_count}. {remedy}")
        return dict(enumerate(parts, 1))
    if len(readings) != page_count:
        raise _unusable(path, f"has no page breaks, and {len(readings)} of {page_count} pages were read. {remedy}")
    return dict(enumerate(_cut_like(text, [readings[number] for number in sorted(readings)]), 1))


def _cut_like(text: str, pages: list[str]) -> list[str]:
    """Cuts the text where its words align with the pages' ends."""
    words, read = list(re.finditer(r"\S+", text)), [page.split() for page in pages]
    steps = Levenshtein.opcodes([word for page in read for word in page], [word[0] for word in words]).as_list()
    step_ends, starts = [step[2] for step in steps], [*(word.start() for word in words), len(text)]
    cuts = [0]
    for page, following, end in zip(read, read[1:], accumulate(map(len, read)), strict=False):
        near = steps[(index := bisect_left(step_ends, end)) : index + 2]
        places = [
            place
            for tag, read_start, read_end, start, stop in near
            if read_start <= end <= read_end
            for place in ((start, stop) if tag == "insert" else (min(start + end - read_start, stop),))
        ]
        # Words that no page has belong to a page with no text, or else to the page before, which was cut short.
        cuts.append(starts[(min if page and not following else max)(places, default=0)])
    return [text[start:stop] for start, stop in pairwise([*cuts, len(text)])]


def _how_to_divide(path: Path) -> str:
    return f"Put a form feed between all pages, or give each a file such as {path.stem}.page1.txt"


def _unusable(path: Path, problem: str) -> UsageError:
    return UsageError("invalid_transcription", f"{path} {problem}.")
