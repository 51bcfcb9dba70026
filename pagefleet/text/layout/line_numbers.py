"""The line numbers down the left margin of a pleading, a transcript or a manuscript."""

from itertools import pairwise
from statistics import median

from pagefleet.text.layout.lines import Line, group_rows, typical_height
from pagefleet.text.layout.words import cut_before, word_spans

_MIN_NUMBERS = {1: 6, 5: 3}  # For each step by which lines are numbered.
_FULL_PAGE_OF_NUMBERS = 20
_MIN_REGULAR = 0.7  # The fraction of the numbers that follow the one before, at the usual distance.
_PITCH_TOLERANCE, _MIN_PITCH = 0.2, 0.5  # The second is for each line, in the numbers' heights.
_MAX_LINES_PER_ROW = 1.5  # With more, the numbers belong to a table.
_MAX_INTRUDERS = 0.2  # Other lines in the numbers' column, as a fraction of the numbers.
_MIN_BARE_NUMBERS = 0.2  # The fraction that have no text level with them.


def line_numbers(lines: list[Line]) -> list[Line]:
    """Unlike those of a list or a table, they keep an even pitch whatever the text beside them does."""
    numbers = _leftmost_numbers(lines)
    if not any(_count_evenly(numbers, step) for step in _MIN_NUMBERS):
        return []
    own, right = set(map(id, numbers)), median(number.right for number in numbers)
    height, left = typical_height(numbers), min(number.left for number in numbers)
    beside = [line for line in lines if numbers[0].top < line.middle < numbers[-1].bottom and id(line) not in own]
    text = [line for line in beside if line.left > right - height / 2]
    intruders = [line for line in beside if line.right > left and line.left <= right - height / 2]
    words = [line for line in text if any(map(str.isalnum, line.text))]
    if not words or len(intruders) > _MAX_INTRUDERS * len(numbers):
        return []
    bare = sum(all(abs(line.middle - number.middle) > height / 4 for line in words) for number in numbers)
    is_prose = 3 * sum(line.text[0].islower() for line in words) > len(words)
    is_one_column = len(words) < _MAX_LINES_PER_ROW * len(group_rows(words))
    is_ruled_paper = len(numbers) >= _FULL_PAGE_OF_NUMBERS and bare >= _MIN_BARE_NUMBERS * len(numbers)
    is_ruled_paper &= len(words) < 2 * len(group_rows(words))
    if not ((is_prose and is_one_column) or is_ruled_paper):
        return []
    return sorted([*numbers, *(line for line in intruders if len(line.text) <= 2)], key=lambda line: line.top)


def split_line_numbers(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """The line numbers, including those that the detector has joined to their lines, and the other lines."""
    pieces = [cut_before(line, [1]) if _begins_with_number(line) else [line] for line in lines]
    numbers = line_numbers([piece for parts in pieces for piece in parts]) or line_numbers(lines)
    own = set(map(id, numbers))
    rest = [
        parts[1:] if id(parts[0]) in own else [line]
        for line, parts in zip(lines, pieces, strict=True)
        if id(line) not in own
    ]
    return numbers, [line for parts in rest for line in parts]


def _begins_with_number(line: Line) -> bool:
    return len(word_spans(line)) > 1 and _is_number(line.text.split()[0])


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 4


def _leftmost_numbers(lines: list[Line]) -> list[Line]:
    """The numbers that stand left of where most of the text begins, from the top down."""
    edge = median([line.left for line in lines if not _is_number(line.text)] or [0.0])
    numbers = [line for line in lines if _is_number(line.text) and line.right < edge + line.height / 2]
    centre = median([number.centre for number in numbers] or [0.0])
    return sorted((line for line in numbers if abs(line.centre - centre) < line.height), key=lambda line: line.top)


def _count_evenly(numbers: list[Line], step: int) -> bool:
    pitches = [b.middle - a.middle for a, b in pairwise(numbers) if int(b.text) - int(a.text) == step]
    if len(pitches) + 1 < _MIN_NUMBERS[step] or (pitch := median(pitches)) < _MIN_PITCH * step * numbers[0].height:
        return False
    return sum(abs(other - pitch) < _PITCH_TOLERANCE * pitch for other in pitches) >= _MIN_REGULAR * (len(numbers) - 1)
