"""The level of each heading. A page is read alone, so the levels come from its own numbering and type sizes."""

import re
from collections.abc import Sequence

from pagefleet.text.layout.lines import Line, type_size

_TITLE_TYPE = 1.3  # As a multiple of the body's type size.
_SMALLER_TYPE = 0.87  # Closer sizes than this cannot be told apart.
_SECTION, _DEEPEST_BY_SIZE, _DEEPEST = 2, 4, 6
_NUMERAL = re.compile(r"[\dIVXL]+\.?")
_NUMBER = re.compile(r"(\d{1,2}|[A-Z](?=\.\d)|[IVX]+(?=\.))((?:\.\d{1,2})*)\.?\s")


def heading_levels(headings: Sequence[Sequence[Line]], body_size: float) -> list[int]:
    """Level 1 is for a title, which is the page's largest type. Section 4 has level 2, and section 4.1 level 3."""
    if not headings:
        return []
    sizes = [type_size(lines) for lines in headings]
    numbers = [_NUMBER.match(" ".join(line.text for line in lines)) for lines in headings]
    levels = {index: _SECTION + number[2].count(".") for index, number in enumerate(numbers) if number}
    groups = _by_size(sizes)
    is_numbered = numbers[groups[0][0]] or _NUMERAL.fullmatch(headings[groups[0][0]][0].text)
    has_title = len(groups[0]) == 1 and not is_numbered and max(sizes) > _TITLE_TYPE * body_size
    level = 0 if has_title else 1
    for group in groups:
        level = min((levels[index] for index in group if index in levels), default=min(level + 1, _DEEPEST_BY_SIZE))
        levels = dict.fromkeys(group, level) | levels
    return [min(_DEEPEST, levels[index]) for index in range(len(headings))]


def _by_size(sizes: list[float]) -> list[list[int]]:
    groups: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        if not groups or sizes[index] < _SMALLER_TYPE * sizes[groups[-1][-1]]:
            groups.append([])
        groups[-1].append(index)
    return groups
