"""Telling a model that loops from a page that repeats itself.

Only letters and digits outside tags count as content. So a box that drifts does not hide a loop, and dot
leaders, form underscores and empty cells do not look like one until they outrun any real page.
"""

import re
from itertools import accumulate

_TAG_OR_WORD = re.compile(r"<[^<>]*>?|&#?\w+;|([^\W_]+)")
_WINDOW = 20
# A page may print something three times. A window is worn from its fourth appearance.
_HONEST_COPIES = 3
_MEMORY = 16_000

# (content characters at the end of the reply, share of them that is worn)
_EXACT = (500, 0.95)
_EXACT_AT_A_CUT = (200, 0.95)
_EXACT_IN_A_TABLE = (1500, 0.95)
_DRIFTING = (3000, 0.6)

# Characters of reply since the last content.
_LONGEST_BARE_FILLER = 1000
_LONGEST_EMPTY_ROW = 1500
_LONGEST_EMPTY_MARKUP = 8000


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

    copies = _earlier_copies("".join(match[1] for match in words))
    in_table = reply.rfind("<table") > reply.rfind("</table>")
    tests = [_EXACT_IN_A_TABLE] if in_table else [_EXACT_AT_A_CUT if cut else _EXACT, _DRIFTING]
    for length, share in tests:
        if sum(count >= _HONEST_COPIES for count in copies[-length:]) >= share * length:
            onset = len(copies) - 1
            while onset > 0 and any(copies[max(0, onset - 2 * _WINDOW) : onset]):
                onset -= 1
            ends = accumulate(len(match[1]) for match in words)
            return next(match.start() for match, end in zip(words, ends, strict=True) if end > onset)
    return None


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
    return (
        len(filler) > _LONGEST_EMPTY_MARKUP
        or len(filler.rpartition("<tr")[2].rpartition("</div>")[2].rpartition("<br")[2]) > _LONGEST_EMPTY_ROW
        or len(filler.rpartition(">")[2].rpartition("_\n")[2]) > _LONGEST_BARE_FILLER
    )
