"""Page selections such as `1-3,7,10-`. Pages count from 1."""

import re
import unicodedata

_RANGE = re.compile(r"([0-9]{1,9})(?:(-)([0-9]{1,9})?)?")
_DASH = re.compile(r"\s*[-\u2010-\u2015\u2212]\s*")
_INVISIBLE = re.compile(r"[\ufeff\u200b-\u200f]")


def parse_ranges(text: str) -> list[tuple[int, int | None]]:
    """Return (first, last) pairs, where a last of None means the end of the document."""
    ranges: list[tuple[int, int | None]] = []
    plain = _DASH.sub("-", _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))
    for part in map(str.strip, re.split(r"[,;]", plain.strip().rstrip(",;"))):
        match = _RANGE.fullmatch(part)
        if not match:
            raise ValueError(f"{part!r} is not a page or a range; write pages like 1-3,7,10-")
        first = int(match[1])
        last = first if not match[2] else int(match[3]) if match[3] else None
        if first < 1:
            raise ValueError("pages count from 1")
        if last is not None and last < first:
            raise ValueError(f"the range {first}-{last} runs backwards")
        ranges.append((first, last))
    return ranges


def select_pages(text: str | None, page_count: int) -> list[int]:
    """The selected pages that exist, in order and once each. So one selection works for files of any length."""
    ranges = parse_ranges(text) if text is not None else [(1, None)]
    chosen: set[int] = set()
    for first, last in ranges:
        chosen.update(range(first, min(last or page_count, page_count) + 1))
    return sorted(chosen)


def format_ranges(numbers: list[int]) -> str:
    """The reverse of `select_pages`, for numbers in ascending order."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number <= runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
