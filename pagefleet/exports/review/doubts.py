"""A page's doubts: each place that a person should check, on the scan and in the text."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pagefleet.exports.review.units import Unit, Word
from pagefleet.exports.sentences import in_a_sentence
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Disagreement
from pagefleet.schemas.results import PageResult
from pagefleet.text.layout.lines import enclose

_LOW_CONFIDENCE = 0.9
_MAX_WORDS_MARKED = 30
_MAX_STORED = 2000  # Verification cuts a reading off at this length, so such a one must not replace any text.


@dataclass(frozen=True)
class Span:
    unit: Unit
    start: int
    end: int


@dataclass
class Doubt:
    note: str
    box: Box
    spans: list[Span] = field(default_factory=list)
    readings: tuple[str, str] | None = None
    """The model's and the second reader's."""
    can_pick: bool = False
    """Whether the second reading can simply replace the one span, or become a new block if there is no span."""
    is_minor: bool = False
    """True of a doubt that did not flag the page."""
    blocks: list[Unit] = field(default_factory=list)
    """In place of spans, if they would be so many that they hid the other doubts."""


def doubts_of(page: PageResult, units: Sequence[Unit]) -> list[Doubt]:
    """In the order of the text, with those about whole blocks after the rest, and the minor ones last."""
    leaves, doubts = [unit for unit in units if not unit.has_cells], dict[object, Doubt]()
    for reason in page.reasons:
        note = in_a_sentence(reason.code)
        for one in reason.disagreements or ():
            doubt = _disagreement(note, one, units)
            doubt.can_pick &= reason.code != "text_out_of_order"
            doubts.setdefault((one.place, one.model_text, one.second_text), doubt)
        for box in set(reason.places or ()) - {one.place for one in reason.disagreements or ()}:
            doubts.setdefault(box, Doubt(note, box, _spans_under(box, leaves)))
    for line in (line for block in page.blocks for line in block.lines if page.review is None):
        if line.confidence is not None and line.confidence < _LOW_CONFIDENCE:
            note = f"The engine was only {math.floor(100 * line.confidence)}% sure of this line."
            doubts.setdefault(line.bbox, Doubt(note, line.bbox, _spans_under(line.bbox, leaves), is_minor=True))
    order = {unit: index for index, unit in enumerate(units)}

    for doubt in (doubt for doubt in doubts.values() if not (doubt.can_pick or doubt.is_minor)):
        if sum(len(span.unit.text[span.start : span.end].split()) for span in doubt.spans) > _MAX_WORDS_MARKED:
            numbers = {span.unit.block for span in doubt.spans}
            doubt.spans, doubt.blocks = [], [unit for unit in units if unit.block in numbers and not unit.row]

    def position(doubt: Doubt) -> tuple[bool, bool, int, int, int, int]:
        if doubt.spans:
            unit, offset = order[doubt.spans[0].unit], doubt.spans[0].start
        else:  # After the text that is printed just above it.
            above = [one for one in leaves if one.box and _is_above(one.box, doubt.box)]
            nearest = max(above, key=lambda one: one.box[1] if one.box else 0, default=None)
            unit, offset = (order[nearest], len(nearest.text)) if nearest else (-1, 0)
        return doubt.is_minor, bool(doubt.blocks), unit, offset, doubt.box[1], doubt.box[0]

    return sorted(doubts.values(), key=position)


def _disagreement(note: str, one: Disagreement, units: Sequence[Unit]) -> Doubt:
    doubt = Doubt(note, one.place, readings=(one.model_text, one.second_text))
    is_whole = max(len(one.model_text), len(one.second_text)) < _MAX_STORED
    leaves = [unit for unit in units if not unit.has_cells]
    if not one.model_text.strip():
        holder = _holder(one.place, units)
        doubt.spans, doubt.can_pick = [_gap(holder, one.place)] if holder else [], is_whole
    elif found := [*_occurrences(one, leaves)]:
        doubt.spans, doubt.can_pick = [min(found, key=lambda span: _distance(span, one.place))], is_whole
    else:  # It runs over several blocks or cells.
        doubt.spans = _spans_under(one.place, leaves)
    return doubt


def _holder(place: Box, units: Sequence[Unit]) -> Unit | None:
    """The block that missing text is printed in, or in a table the nearest cell of its row."""
    x, y = _centre(place)
    block = next((unit for unit in units if not unit.row and unit.box and _holds(unit.box, place)), None)
    if not (block and block.has_cells):
        return block
    cells = ((unit, unit.box) for unit in units if unit.row and unit.block == block.block and unit.box)
    gaps = {unit: max(box[0] - x, x - box[2]) for unit, box in cells if box[1] <= y <= box[3]}
    return min(gaps, key=gaps.__getitem__, default=None)


def _occurrences(one: Disagreement, units: Sequence[Unit]) -> Iterator[Span]:
    """Where the model's reading stands whole in a unit at that place: 19 is not a part of 1998, nor 250 of 4,250."""
    text = one.model_text.strip()
    before = r"(?<!\d)(?<!\d[.,])" if text[0].isdigit() else r"(?<![^\W\d_\u3040-\u9fff])" * (text[0] < "\u3040")
    after = r"(?![.,]?\d)" if text[-1].isdigit() else r"(?![^\W\d_\u3040-\u9fff])" * (text[-1] < "\u3040")
    pattern = re.compile(before + r"\s+".join(map(re.escape, text.split())) + after)
    for unit in units:
        # A cell's box may be only an estimate.
        if unit.box is None or unit.row or _overlap(unit.box, one.place):
            yield from (Span(unit, *match.span()) for match in pattern.finditer(unit.text))


def _distance(span: Span, place: Box) -> float:
    boxes = [word.box for word in span.unit.words if word.end > span.start and word.start < span.end]
    box = enclose(boxes) if boxes else span.unit.box
    return math.dist(_centre(box), _centre(place)) if box else math.inf


def _gap(unit: Unit, place: Box) -> Span:
    """Where text that is missing at this place belongs: after the last word that is printed before it."""
    first_line_ends = place[1] + min((word.box[3] - word.box[1] for word in unit.words), default=0)

    def is_before(word: Word) -> bool:
        x, y = _centre(word.box)
        return y < place[1] or (y <= first_line_ends and x < place[0])

    if unit.words or unit.box is None:
        end = max((word.end for word in unit.words if is_before(word)), default=0)
    else:  # Only one of its two ends can be told.
        end = 0 if _centre(place)[0] < (3 * unit.box[0] + unit.box[2]) / 4 else len(unit.text)
    return Span(unit, end, end)


def _spans_under(box: Box, units: Sequence[Unit]) -> list[Span]:
    spans: list[Span] = []
    for unit in (unit for unit in units if unit.text and unit.box and _overlap(unit.box, box)):
        if not unit.words:
            spans.append(Span(unit, 0, len(unit.text)))
        for word in unit.words:
            if _overlap(word.box, box) and box[1] <= _centre(word.box)[1] <= box[3]:
                last = spans[-1] if spans and spans[-1].unit is unit else None
                is_next = last is not None and not any(map(str.isalnum, unit.text[last.end : word.start]))
                spans.append(Span(unit, spans.pop().start if is_next else word.start, word.end))
    return spans


def _centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _holds(box: Box, other: Box) -> bool:
    x, y = _centre(other)
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def _is_above(box: Box, other: Box) -> bool:
    return box[1] <= other[1] and box[0] < other[2] and other[0] < box[2]


def _overlap(one: Box, other: Box) -> bool:
    return min(one[2], other[2]) > max(one[0], other[0]) and min(one[3], other[3]) > max(one[1], other[1])
