"""Cutting the lines that the detector has joined across a narrow gutter.

In justified text such a gutter may be no wider than a space. It shows only in that, row after row, a word begins at
the same place. Each row adds to the evidence for a gutter, and a word that lies across it ends the run of rows.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from statistics import median

from pagefleet.text.layout.lines import Line, Row, gap_between, group_rows, typical_height, typical_leading
from pagefleet.text.layout.words import cut_before, word_spans
from pagefleet.text.letters import letter_width

# In line heights.
_STEP, _TOLERANCE = 0.125, 0.25  # The recogniser gives a word's position to within about a quarter of the height.
_WIDER_THAN_A_SPACE, _BAND_GAP, _BOX_OVERLAP, _MIN_COLUMN_WIDTH = 0.2, 0.6, 0.8, 4
_MIN_MEAN_EXTRA_SPACE = 0.05
# A row counts 1 if a word begins at the edge, and 2 if a line does, or a word after a wide space. About one row in
# five has a word there by chance. Less evidence is enough for a band of rows once the page is known to have the gutter.
_MIN_EVIDENCE, _MIN_EVIDENCE_OF_KNOWN_GUTTER = 11, 3
_MIN_ALIGNED_ROWS = 5
_MIN_ROWS_AROUND_A_LOST_SPACE = 3
_LOST_SPACE = re.compile(r"(?<=[-.,;:])(?=\w)|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class _Word:
    left: float
    right: float
    text: str
    line: Line
    index: int
    extra_space: float
    """How much wider the space before it is than the line's others."""


@dataclass(frozen=True)
class _Crossing:
    """What one row has at a possible column edge."""

    evidence: int = 0
    word: _Word | None = None
    """The word that lies across the gutter, or else the first one after it in a line that does."""
    is_blocked: bool = False
    is_set_apart: bool = False


def cut_at_gutters(lines: list[Line]) -> list[Line]:
    if not lines:
        return []
    height = typical_height(lines)
    bands = [[_words(row) for row in band] for band in _bands(group_rows(lines), height)]
    edges = _possible_edges([row for band in bands for row in band], height)
    gutters = sorted(((*_gutter(edge, bands, height), edge) for edge in edges), key=lambda gutter: -gutter[0])
    cuts: dict[int, list[tuple[_Crossing, float]]] = defaultdict(list)
    for _, crossings, edge in gutters:
        for crossing in crossings:
            if crossing.word:
                made = cuts[id(crossing.word.line)]
                if all(abs(edge - other) > _MIN_COLUMN_WIDTH * height for _, other in made):
                    made.append((crossing, edge))
    return [piece for line in lines for piece in _cut(line, cuts[id(line)])]


def _bands(rows: list[Row], height: float) -> list[list[Row]]:
    """The rows, split wherever there is extra space across the whole page."""
    bands, leading = [[rows[0]]], max(0, typical_leading(rows))
    for upper, lower in pairwise(rows):
        if gap_between(upper, lower) - leading > _BAND_GAP * height:
            bands.append([])
        bands[-1].append(lower)
    return bands


def _words(row: Row) -> list[_Word]:
    words = []
    for line in row:
        spans = word_spans(line)
        spaces = [after[0] - before[1] for before, after in pairwise(spans)]
        usual = median(spaces or [0])
        for index, (span, text, space) in enumerate(zip(spans, line.text.split(), [usual, *spaces], strict=False)):
            words.append(_Word(*span, text, line, index, space - usual))
    return sorted(words, key=lambda word: word.right)


def _possible_edges(rows: list[list[_Word]], height: float) -> list[float]:
    """Where words begin in several rows with no word across them. For speed, each position is one bit of an integer."""
    origin, step = min(word.left for row in rows for word in row) - height, _STEP * height

    def bits(start: float, end: float) -> int:
        first, last = (max(0, round((x - origin) / step)) for x in (start, end))
        return (1 << last) - (1 << first) if last > first else 0

    found, tolerance = 0, _TOLERANCE * height
    reached = [0] * _MIN_ALIGNED_ROWS  # The positions whose current run has more aligned rows than the index.
    for row in rows:
        aligned = blocked = 0
        for word in row:
            aligned |= bits(word.left - tolerance, word.left + tolerance + step)
            blocked |= bits(word.left + tolerance + step, word.right - tolerance)
        reached = [(own | fewer & aligned) & ~blocked for fewer, own in pairwise([-1, *reached])]
        found |= reached[-1]
    return [origin + index * step for index in range(found.bit_length()) if found >> index & 1]


def _gutter(edge: float, bands: list[list[list[_Word]]], height: float) -> tuple[int, list[_Crossing]]:
    """The evidence that a column begins at `edge`, and the rows in which it does."""
    crossings = [[_crossing(row, edge, height) for row in band] for band in bands]
    runs = [run for band in crossings for run in _clear_runs(band) if _is_gutter(run, _MIN_EVIDENCE)]
    if runs:
        clear = (band for band in crossings if not any(row.is_blocked for row in band))
        runs += [band for band in clear if _is_gutter(band, _MIN_EVIDENCE_OF_KNOWN_GUTTER)]
    return max(map(_evidence, runs), default=0), [row for run in runs for row in _without_doubtful_ends(run)]


def _crossing(row: list[_Word], edge: float, height: float) -> _Crossing:
    tolerance = _TOLERANCE * height
    position = bisect_right(row, edge + tolerance / 2, key=lambda word: word.right)
    if position == len(row):
        return _Crossing()
    word = row[position]
    # The boxes of two separate lines may overlap in the gutter.
    if word.line.right < edge + _BOX_OVERLAP * height and word.line.width > _MIN_COLUMN_WIDTH * height:
        position += 1
        if position == len(row):
            return _Crossing()
        word = row[position]
    if word.index == 0:
        tolerance = _BOX_OVERLAP * height if word.left < edge else tolerance
    before = word.line if word.index or word.left < edge - tolerance else row[position - 1].line
    is_between_columns = position > 0 and min(edge - before.left, before.width) > _MIN_COLUMN_WIDTH * height
    if word.left < edge - tolerance:
        is_between_columns &= word.line.right - edge > _MIN_COLUMN_WIDTH * height
        return _Crossing(word=word if is_between_columns else None, is_blocked=True)
    is_set_apart = word.index == 0 or word.extra_space > _WIDER_THAN_A_SPACE * height
    # The last words of justified lines often begin at one place, so they are no evidence.
    is_last_word = word.index > 0 and word.line.right - edge < _MIN_COLUMN_WIDTH * height
    is_aligned = is_between_columns and word.left < edge + tolerance and not is_last_word
    return _Crossing(
        is_aligned * (1 + is_set_apart), word if word.index and is_between_columns else None, is_set_apart=is_set_apart
    )


def _clear_runs(band: list[_Crossing]) -> Iterator[list[_Crossing]]:
    """One blocked row within a long gutter does not end it: there the recogniser has left out the space."""
    groups = [list(rows) for _, rows in groupby(band, key=lambda row: row.is_blocked)]
    run: list[_Crossing] = []
    for before, group, after in zip([[], *groups], groups, [*groups[1:], []], strict=False):
        sides = sorted([_evidence(before), _evidence(after)])
        is_lost_space = len(group) == 1 and sides[0] >= _MIN_ROWS_AROUND_A_LOST_SPACE and sides[1] >= _MIN_EVIDENCE
        if group[0].is_blocked and not (is_lost_space and group[0].word and _is_narrow(before + after, group[0].word)):
            yield run
            run = []
        else:
            run += group
    yield run


def _is_narrow(run: list[_Crossing], word: _Word) -> bool:
    """Whether the word may be two. A heading across a wide gutter has words there too."""
    return _is_mostly_joined(run) or bool(_LOST_SPACE.search(word.text))


def _is_mostly_joined(run: list[_Crossing]) -> bool:
    return 3 * sum(bool(row.word and row.evidence) for row in run) > sum(row.evidence > 0 for row in run)


def _is_gutter(run: list[_Crossing], least_evidence: int) -> bool:
    """Words also line up in rows that repeat one wording, but after ordinary spaces."""
    if _evidence(run) < least_evidence:
        return False
    joined = [row.word for row in run if row.word and row.evidence]
    is_wide = sum(word.extra_space - _MIN_MEAN_EXTRA_SPACE * word.line.height for word in joined) > 0
    is_varied = 2 * len({word.text for word in joined}) > min(len(joined), _MIN_EVIDENCE)
    return not _is_mostly_joined(run) or (is_varied and is_wide)


def _without_doubtful_ends(run: list[_Crossing]) -> list[_Crossing]:
    """A line that spans the columns, just above or below them, may have an ordinary space at the gutter."""
    sure = [index for index, row in enumerate(run) if row.is_set_apart]
    return run if _is_mostly_joined(run) or not sure else run[sure[0] : sure[-1] + 1]


def _evidence(run: list[_Crossing]) -> int:
    return sum(row.evidence for row in run)


def _cut(line: Line, cuts: list[tuple[_Crossing, float]]) -> list[Line]:
    indices: list[int] = []
    for crossing, edge in sorted(cuts, key=lambda cut: -cut[1]):
        assert crossing.word
        index = crossing.word.index
        if not crossing.is_blocked:
            indices.append(index)
        elif len(word_spans(line)) > 1 and len(crossing.word.text) > 1:
            line = _with_space(line, crossing.word, edge)
            indices = [*(later + 1 for later in indices), index + 1]
    return cut_before(line, indices)


def _with_space(line: Line, word: _Word, edge: float) -> Line:
    """The line, with the space put back that is missing from this word at the gutter."""
    ends = list(accumulate(map(letter_width, word.text)))
    share = (edge - _TOLERANCE * line.height - word.left) / (word.right - word.left)
    places = [match.start() for match in _LOST_SPACE.finditer(word.text)] or range(1, len(word.text))
    at = min(places, key=lambda place: abs(ends[place - 1] / ends[-1] - share))
    texts, boxes = line.text.split(), list(line.words)
    left, top, right, bottom = boxes[word.index]
    middle = round(left + (right - left) * (edge - word.left) / (word.right - word.left))
    texts[word.index] = f"{word.text[:at]} {word.text[at:]}"
    boxes[word.index : word.index + 1] = (left, top, middle, bottom), (middle, top, right, bottom)
    return replace(line, text=" ".join(texts), words=boxes)
