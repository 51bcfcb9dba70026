"""A page's doubts: each place that a person should check, on the scan and in the text."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pagefleet.exports.review.units import Unit, Word
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Disagreement, registry
from pagefleet.schemas.results import PageResult
from pagefleet.text.layout.lines import enclose

_LOW_CONFIDENCE = 0.9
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


def in_a_sentence(code: str) -> str:
    known = registry().get(code)
    return re.split(r"(?<=\.) ", known.meaning)[0].replace("`", "") if known else code.replace("_", " ")


def doubts_of(page: PageResult, units: Sequence[Unit]) -> list[Doubt]:
    """In the order of the text, with the minor ones last."""
    leaves, doubts = [unit for unit in units if not unit.has_cells], dict[object, Doubt]()
    for reason in page.reasons:
        note = in_a_sentence(reason.code)
        for one in reason.disagreements or ():
            doubt = _disagreement(note, one, leaves)
            doubt.can_pick &= reason.code != "text_out_of_order"
            doubts.setdefault((one.place, one.model_text, one.second_text), doubt)
        for box in set(reason.places or ()) - {one.place for one in reason.disagreements or ()}:
            doubts.setdefault(box, Doubt(note, box, _spans_under(box, leaves)))
    for line in (line for block in page.blocks for line in block.lines if page.review is None):
        if line.confidence is not None and line.confidence < _LOW_CONFIDENCE:
            note = f"The engine was only {math.floor(100 * line.confidence)}% sure of this line."
            doubts.setdefault(line.bbox, Doubt(note, line.bbox, _spans_under(line.bbox, leaves), is_minor=True))
    order = {unit: index for index, unit in enumerate(units)}

    def position(doubt: Doubt) -> tuple[bool, int, int, Box]:
        first = doubt.spans[0] if doubt.spans else None
        return doubt.is_minor, order[first.unit] if first else len(order), first.start if first else 0, doubt.box

    return sorted(doubts.values(), key=position)


def _disagreement(note: str, one: Disagreement, units: Sequence[Unit]) -> Doubt:
    doubt = Doubt(note, one.place, readings=(one.model_text, one.second_text))
    is_whole = max(len(one.model_text), len(one.second_text)) < _MAX_STORED
    if not one.model_text.strip():
        holders = [unit for unit in units if unit.box and _holds(unit.box, one.place)]
        doubt.spans, doubt.can_pick = [_gap(unit, one.place) for unit in holders[:1]], is_whole
    elif found := [*_occurrences(one, units)]:
        doubt.spans, doubt.can_pick = [min(found, key=lambda span: _distance(span, one.place))], is_whole
    else:  # It runs over several blocks or cells.
        doubt.spans = _spans_under(one.place, units)
    return doubt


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

    end = max((word.end for word in unit.words if is_before(word)), default=0 if unit.words else len(unit.text))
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


def _overlap(one: Box, other: Box) -> bool:
    return min(one[2], other[2]) > max(one[0], other[0]) and min(one[3], other[3]) > max(one[1], other[1])
