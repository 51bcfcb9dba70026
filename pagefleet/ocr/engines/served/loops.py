"""Telling a model that loops from a page that repeats itself.

Only letters and digits outside tags count as content. So a box that drifts does not hide a loop, and dot
leaders, form underscores and empty cells do not look like one until they outrun any real page.
"""

import re
from collections import Counter
from itertools import accumulate, pairwise

from pagefleet.text.markup import ends_inside_a_table

# In Markdown a < may be only a sign, and must not hide the text after it.
_TAG = r"</?[A-Za-z][^<>]{0,300}>?"
_TAG_OR_WORD = re.compile(_TAG + r"|&#?\w+;|([^\W_]+)")
_WINDOW = 20
# A page may print something three times. A window is worn from its fourth appearance.
_HONEST_COPIES = 3
_MEMORY = 16_000

# (content characters at the end of the reply, share of them that is worn)
_EXACT = (500, 0.95)
_EXACT_AT_A_CUT = (200, 0.95)
_EXACT_IN_A_TABLE = (1500, 0.95)
_DRIFTING = (3000, 0.6)

# More numbered lines that are otherwise alike than a page has.
_LONGEST_COUNT, _LONGEST_COUNT_AT_A_CUT = 120, 70

# Characters of reply since the last content.
_LONGEST_BARE_FILLER = 1000
_LONGEST_EMPTY_ROW = 1500
_LONGEST_EMPTY_MARKUP = 8000
_LONGEST_EMPTY_TABLE = 11_000
# Where a table's row, or a block or a line, ends: in HTML and in DocTags.
_ROW_BREAK = re.compile("<tr|<nl>")
_LINE_BREAK = re.compile("<tr|<nl>|</div>|<br|</picture>|</checkbox_")


def find_loop(reply: str, *, cut: bool = False) -> int | None:
    """Where the loop at the reply's end begins, if there is one.

    `cut` asks for less evidence: the reply ended at a limit, and the alternative is to continue it.
    """
    start = max(0, len(reply) - _MEMORY)
    if start:
        start = reply.rfind(">", 0, start) + 1 if reply.rfind("<", 0, start) > start - 200 else start
    words = [match for match in _TAG_OR_WORD.finditer(reply, start) if match[1]]
    last_content = words[-1].end() if words else start
    if _is_endless_filler(reply[last_content:]):
        return last_content

    if (counting := _endless_count(reply, start, _LONGEST_COUNT_AT_A_CUT if cut else _LONGEST_COUNT)) is not None:
        return counting
    copies = _earlier_copies("".join(match[1] for match in words))
    in_table = ends_inside_a_table(reply) or reply.rfind("<otsl>") > reply.rfind("</otsl>")
    tests = [_EXACT_IN_A_TABLE] if in_table else [_EXACT_AT_A_CUT if cut else _EXACT, _DRIFTING]
    for length, share in tests:
        if sum(count >= _HONEST_COPIES for count in copies[-length:]) >= share * length:
            onset = len(copies) - 1
            while onset > 0 and any(copies[max(0, onset - 2 * _WINDOW) : onset]):
                onset -= 1
            ends = accumulate(len(match[1]) for match in words)
            return next(match.start() for match, end in zip(words, ends, strict=True) if end > onset)
    return None


def find_layout_loop(reply: str, *, cut: bool = False) -> int | None:
    """A layout is the same few words over and over, so only an entry that comes again whole shows a loop."""
    copies = Counter[str]()
    for entry in re.finditer(r"\{[^{}]*\}", reply):
        copies[entry[0]] += 1
        if copies[entry[0]] > _HONEST_COPIES:
            return entry.start()
    return None


def _endless_count(reply: str, start: int, longest: int) -> int | None:
    """Numbers that go up by one, with the same words between each two."""
    untagged = re.sub(_TAG, lambda tag: " " * len(tag[0]), reply[start:])
    numbers = list(re.finditer(r"[0-9]{1,9}(?=[^0-9])", untagged))[-longest - 1 :]
    steps = {(int(b[0]) - int(a[0]), *untagged[a.end() : b.start()].split()) for a, b in pairwise(numbers)}
    is_counting = len(numbers) > longest and len(steps) == 1 and next(iter(steps))[0] == 1
    return start + numbers[0].end() if is_counting else None


def _earlier_copies(content: str) -> list[int]:
    """For the window at each position, how often it has appeared before."""
    seen: dict[str, int] = {}
    copies = []
    for position in range(len(content) - _WINDOW + 1):
        window = content[position : position + _WINDOW]
        copies.append(seen.get(window, 0))
        seen[window] = copies[-1] + 1
    return copies


def _is_endless_filler(filler: str) -> bool:
    line = re.split(r"[._-] ?[._-] ?\n", filler)[-1]  # Lines to write on are counted one by one.
    return (
        len(filler) > (_LONGEST_EMPTY_TABLE if _ROW_BREAK.search(filler) else _LONGEST_EMPTY_MARKUP)
        or len(_LINE_BREAK.split(line)[-1]) > _LONGEST_EMPTY_ROW
        or len(line.rpartition(">")[2]) > _LONGEST_BARE_FILLER
    )
