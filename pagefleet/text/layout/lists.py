"""Columns of short lines that are no table, which only their words can show: an index, a list, a court's caption."""

import re
import unicodedata
from itertools import pairwise
from statistics import median

from pagefleet.text.layout.labels import BULLET
from pagefleet.text.layout.lines import Line, Row, group_rows

_FLUSH = 0.45  # In line heights. A sub-entry is indented by more.
_MAX_NAME_HEIGHT = 2.5  # In line heights, of a party's name.
_MIN_ENTRIES, _MIN_ENTRIES_OF_BOTH = 2, 9
_MIN_IN_ORDER = 0.8  # Old indexes are sorted loosely, and some letters are misread.
_SORTED_LETTERS = 2
_PARTY = re.compile(
    r"\W*(\w+[- /]){0,2}(plaintiff|defendant|petitioner|respondent|appellant|appellee|claimant|applicant|debtor)"
    r"\(?s?\)?[,.;]?[\s)§]*",
    re.IGNORECASE,
)
_VERSUS = re.compile(r"\W*(vs?|versus|against)\W*", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d{1,3})[.)] ")


def continues_list(left: list[Line], right: list[Line], height: float) -> bool:
    """Whether one alphabetical or bulleted list runs down the left side and then down the right."""
    first, second = _entries(left, height), _entries(right, height)
    if min(len(first), len(second)) < _MIN_ENTRIES:
        return False
    if all(BULLET.match(line.text) for line in first + second):
        return True
    one, other = ([key for line in side if (key := _sort_key(line.text))] for side in (first, second))
    if min(len(one), len(other)) < _MIN_ENTRIES or len(one + other) < _MIN_ENTRIES_OF_BOTH:
        return False
    is_varied = all(len(set(keys)) > 1 for keys in (one, other)) and 3 * len(set(one + other)) > len(one + other)
    initials = [key[:_SORTED_LETTERS] for key in one + other]
    in_order = sum(upper <= lower for upper, lower in pairwise(initials)) >= _MIN_IN_ORDER * (len(initials) - 1)
    follows_on = sum(key >= sorted(one)[3 * len(one) // 4] for key in other) >= _MIN_IN_ORDER * len(other)
    return is_varied and in_order and follows_on


def _entries(lines: list[Line], height: float) -> list[Line]:
    """The lines at the left edge of the first column."""
    firsts = [row[0] for row in group_rows(lines)]
    if not firsts:
        return []
    edge = median(sorted(line.left for line in firsts)[:3])
    return [line for line in firsts if abs(line.left - edge) < _FLUSH * height]


def _sort_key(text: str) -> str:
    word = re.match(
        r"\W*([^\W\d]+)", "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    )
    return word[1].casefold() if word else ""


def extent_of_parties(left: list[Line], height: float) -> tuple[float, float] | None:
    """If these lines name a case's parties, as the left side of its caption does, where those begin and end."""
    roles = [line for line in left if _PARTY.fullmatch(line.text)]
    # A form has the same words as labels, but without the punctuation.
    punctuated = [line.text.lower() for line in roles if re.search("[,.;]", line.text)]
    versus = [line for line in left if _VERSUS.fullmatch(line.text)]
    if not roles or not (versus or len(punctuated) > 1 or "debtor" in "".join(punctuated)):
        return None
    ends = [*(line.bottom for line in roles), *(line.bottom + _MAX_NAME_HEIGHT * height for line in versus[:1])]
    return min(line.top for line in roles) - _MAX_NAME_HEIGHT * height, max(ends)


def second_row_of_panels(rows: list[Row]) -> int | None:
    """Where the next row of panels begins, if they are numbered across the page: 1 and 2, with 3 and 4 below."""
    numbered = [
        (index, [int(n[1]) for line in row if (n := _NUMBERED.match(line.text))]) for index, row in enumerate(rows)
    ]
    for (_, upper), (index, lower) in pairwise(row for row in numbered if row[1]):
        if len(upper) > 1 and upper + lower == list(range(upper[0], upper[0] + len(upper + lower))):
            return index
    return None
