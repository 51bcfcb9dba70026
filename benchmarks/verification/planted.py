"""Planted mistakes: how many are flagged at the right place, and how many true replies are flagged."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from rapidfuzz import fuzz

from benchmarks.verification.corpus import Scan, as_blocks, upright
from benchmarks.verification.mistakes import MISTAKES, Spoilt, as_table
from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.verify.comparison import Comparison, Finding
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block

Check = Callable[[list[Block]], Comparison]
_SAME_LINE = 80  # RapidFuzz's similarity, out of 100.


@dataclass
class Tally:
    planted: Counter[str] = field(default_factory=Counter)
    caught: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, is_caught: bool) -> None:
        self.planted[kind] += 1
        self.caught[kind] += is_caught

    def rate(self, *kinds: str) -> str:
        caught, planted = (sum(counts[kind] for kind in kinds) for counts in (self.caught, self.planted))
        return f"{caught}/{planted} ({caught / planted:.1%})" if planted else "-"


def true_replies(scan: Scan, page: RenderedPage, *, with_boxes: bool) -> Iterator[list[Block]]:
    for version in filter(None, (scan, as_table(scan))):
        yield as_blocks(version.paragraphs, page, with_boxes=with_boxes)


def spoilt_replies(scan: Scan, scans: Sequence[Scan], kinds: Sequence[str], count: int) -> Iterator[tuple[str, Spoilt]]:
    others = [other for other in scans if other.book != scan.book]
    for kind in kinds:
        for number in range(count):
            chance = Random(f"{scan.path.name} {kind} {number}")
            if spoilt := MISTAKES[kind](scan, chance.choice(others), chance):
                yield kind, spoilt


def is_found(spoilt: Spoilt, page: RenderedPage, comparison: Comparison, anyway: list[Finding]) -> bool:
    """At the right place, and by a finding that the true reply does not get too."""
    boxes = [upright(line.box, page) for line in spoilt.lines if line.box] or [
        line.bbox
        for line in comparison.printed.lines
        for true in spoilt.lines
        if line.text and fuzz.partial_ratio(line.text, true.text) >= _SAME_LINE
    ]
    known = {(finding.model_text, finding.page_text) for finding in anyway}
    new = (finding for finding in comparison.findings if (finding.model_text, finding.page_text) not in known)
    return any(_crosses(finding.place, box) for finding in new for box in boxes)


def _crosses(place: Box, line: Box) -> bool:
    shared_height = min(place[3], line[3]) - max(place[1], line[1])
    least_height = min(place[3] - place[1], line[3] - line[1])
    return min(place[2], line[2]) > max(place[0], line[0]) and shared_height > least_height / 3
