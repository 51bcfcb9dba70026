"""Repetition detection: telling a model that is stuck in a loop from a page that really repeats itself.

Only letters and digits outside tags count as content. So changing box coordinates do not hide a loop, and dot
leaders, form underscores and empty cells are not a loop until they are longer than on any real page.
"""

import re
from collections import Counter
from itertools import accumulate, pairwise

from pagefleet.text.markup import ends_inside_a_table

_UNFINISHED_HEADER = r"(?:<\|[\w-]{0,30}\|?|!\[[\w+-]{0,30}\]?\(?)\Z"
# What begins a block in surya 2.5's replies and in LightOnOCR's.
_BLOCK_HEADER = r"<\|[A-Z][\w-]{0,30}\|>|!\[[\w+-]{1,30}\]\([0-9][0-9, ]{0,30}\)?"
# In Markdown a < may be only a sign, and must not hide the text after it.
_TAG = rf"</?[A-Za-z][^<>]{{0,300}}>?|{_BLOCK_HEADER}|<\|(?:box|[0-9]{{1,4}})\|>|{_UNFINISHED_HEADER}"
_TAG_OR_WORD = re.compile(_TAG + r"|&#?\w+;|([^\W_]+)")

# These thresholds were set by inspection of synthetic replies, not measured on a model's output. They separate LOOPS
# from LEGITIMATE in tests/served/test_loops.py, and the DocTags cases in tests/engines/test_granite.py.
_NGRAM_LENGTH = 20  # In content characters.
_MAX_PRINTED_COPIES = 3  # So an n-gram counts as repeated from its fourth occurrence.
_LOOKBACK, _TAG_LOOKBACK = 16_000, 200  # In characters of the reply.

# Each test is a number of content characters at the end of the reply, and the fraction that must be repeated.
_EXACT = (500, 0.95)
_EXACT_WHEN_CUT = (200, 0.95)
_EXACT_IN_A_TABLE = (1500, 0.95)
_APPROXIMATE = (3000, 0.6)

# Consecutively numbered lines that are otherwise identical.
_MAX_COUNTED_LINES, _MAX_COUNTED_LINES_WHEN_CUT = 120, 70

# In characters of the reply since the last content.
_MAX_UNTAGGED_FILLER = 1000
_MAX_EMPTY_ROW = 1500
_MAX_EMPTY_MARKUP = 8000
_MAX_EMPTY_TABLE = 11_000

# Where a table's row, or a block or a line, ends: in each model's markup.
_ROW_BREAK = re.compile("<tr|<nl>")
_LINE_BREAK = re.compile(f"<tr|<nl>|</div>|<br|</picture>|</checkbox_|{_BLOCK_HEADER}")


def find_loop(reply: str, *, cut: bool = False) -> int | None:
    """Where the loop at the reply's end begins, if there is one.

    `cut` lowers the thresholds. It is for a reply that ended at a token limit, and would otherwise be continued.
    """
    start = max(0, len(reply) - _LOOKBACK)
    if start and reply.rfind("<", 0, start) > start - _TAG_LOOKBACK:  # Do not start inside a tag.
        start = reply.rfind(">", 0, start) + 1
    words = [match for match in _TAG_OR_WORD.finditer(reply, start) if match[1]]
    last_content = words[-1].end() if words else start
    if _is_endless_filler(reply[last_content:]):
        return last_content

    max_lines = _MAX_COUNTED_LINES_WHEN_CUT if cut else _MAX_COUNTED_LINES
    if (counting := _endless_count(reply, start, max_lines)) is not None:
        return counting
    copies = _earlier_copies("".join(match[1] for match in words))
    in_table = ends_inside_a_table(reply) or reply.rfind("<otsl>") > reply.rfind("</otsl>")
    tests = [_EXACT_IN_A_TABLE] if in_table else [_EXACT_WHEN_CUT if cut else _EXACT, _APPROXIMATE]
    for length, fraction in tests:
        if sum(count >= _MAX_PRINTED_COPIES for count in copies[-length:]) >= fraction * length:
            onset = len(copies) - 1
            while onset > 0 and any(copies[max(0, onset - 2 * _NGRAM_LENGTH) : onset]):
                onset -= 1
            ends = accumulate(len(match[1]) for match in words)
            return next(match.start() for match, end in zip(words, ends, strict=True) if end > onset)
    return None


def find_layout_loop(reply: str, *, cut: bool = False) -> int | None:
    """A layout always repeats the same few words, so only an entry that is repeated exactly shows a loop."""
    copies = Counter[str]()
    for entry in re.finditer(r"\{[^{}]*\}", reply):
        copies[entry[0]] += 1
        if copies[entry[0]] > _MAX_PRINTED_COPIES:
            return entry.start()
    return None


def _endless_count(reply: str, start: int, max_lines: int) -> int | None:
    """Where a run of consecutive numbers begins, if it is too long and has the same words between each pair."""
    untagged = re.sub(_TAG, lambda tag: " " * len(tag[0]), reply[start:])
    numbers = list(re.finditer(r"[0-9]{1,9}(?=[^0-9])", untagged))[-max_lines - 1 :]
    steps = {(int(b[0]) - int(a[0]), *untagged[a.end() : b.start()].split()) for a, b in pairwise(numbers)}
    is_counting = len(numbers) > max_lines and len(steps) == 1 and next(iter(steps))[0] == 1
    return start + numbers[0].end() if is_counting else None


def _earlier_copies(content: str) -> list[int]:
    """For the n-gram at each position, how often it has occurred before."""
    seen: dict[str, int] = {}
    copies = []
    for position in range(len(content) - _NGRAM_LENGTH + 1):
        ngram = content[position : position + _NGRAM_LENGTH]
        copies.append(seen.get(ngram, 0))
        seen[ngram] = copies[-1] + 1
    return copies


def _is_endless_filler(filler: str) -> bool:
    line = re.split(r"[._-] ?[._-] ?\n", filler)[-1]  # A form's blank lines are measured one at a time.
    line = _LINE_BREAK.split(line)[-1]
    return (
        len(filler) > (_MAX_EMPTY_TABLE if _ROW_BREAK.search(filler) else _MAX_EMPTY_MARKUP)
        or len(line) > _MAX_EMPTY_ROW
        or len(line.rpartition(">")[2]) > _MAX_UNTAGGED_FILLER
    )
