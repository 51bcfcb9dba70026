"""Planted mistakes: how many are flagged at the right place, and how many true replies are flagged."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from rapidfuzz import fuzz

from benchmarks.verification.corpus import Scan, as_blocks, upright
from benchmarks.verification.mistakes import MISTAKES, Spoilt, as_table
from benchmarks.verification.second_readings import SecondReading, second_reading
from pagefleet.ocr.verify.comparison import Finding
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import box_around

_SAME_LINE = 80  # RapidFuzz's similarity, out of 100.


@dataclass
class Tally:
    tried: Counter[str] = field(default_factory=Counter)
    flagged: Counter[str] = field(default_factory=Counter)
    missed: list[tuple[Scan, str, Spoilt]] = field(default_factory=list)
    false_alarms: dict[str, list[Finding]] = field(default_factory=dict)
    cpu_seconds: list[float] = field(default_factory=list)
    """What the check added to each page with a true reply."""
    coverages: list[float] = field(default_factory=list)

    def add(self, kind: str, is_flagged: bool) -> None:
        self.tried[kind] += 1
        self.flagged[kind] += is_flagged

    def rate(self, *kinds: str) -> str:
        flagged, tried = (sum(counts[kind] for kind in kinds) for counts in (self.flagged, self.tried))
        return f"{flagged}/{tried} ({flagged / tried:.1%})" if tried else "-"


def measure(scans: Sequence[Scan], mode: str, kinds: Sequence[str], count: int, *, with_boxes: bool = True) -> Tally:
    """`count` mistakes of each kind are planted in each page, one at a time."""
    tally = Tally()
    for transcribed in scans:
        scan, second = transcribed.corrected(), second_reading(transcribed.path)
        started = time.process_time()
        check = second.check(mode, as_blocks(scan.paragraphs, second.page, with_boxes=with_boxes))
        tally.cpu_seconds.append(time.process_time() - started + (second.cpu_seconds if mode == "full" else 0))
        tally.coverages.append(check.coverage)
        anyway = list(check.findings)
        if scan != transcribed:
            check = second.check(mode, as_blocks(transcribed.paragraphs, second.page, with_boxes=with_boxes))
        tally.add("reply as transcribed", bool(check.findings))
        if table := as_table(scan):
            anyway += second.check(mode, as_blocks(table.paragraphs, second.page, with_boxes=with_boxes)).findings
        if not scan.is_incomplete:
            tally.add("true reply", bool(anyway))
            tally.false_alarms |= {scan.path.name: anyway} if anyway else {}
        for kind, spoilt in _spoilt_replies(scan, scans, kinds, count):
            check = second.check(mode, as_blocks(spoilt.paragraphs, second.page, with_boxes=with_boxes))
            tally.add(kind, is_found := _is_found(spoilt, second, check.findings, anyway))
            tally.missed += [] if is_found else [(scan, kind, spoilt)]
    return tally


def _spoilt_replies(
    scan: Scan, scans: Sequence[Scan], kinds: Sequence[str], count: int
) -> Iterator[tuple[str, Spoilt]]:
    others = [other for other in scans if other.book != scan.book]
    for kind in kinds:
        for number in range(count):
            chance = Random(f"{scan.path.name} {kind} {number}")
            if spoilt := MISTAKES[kind](scan, chance.choice(others), chance):
                yield kind, spoilt


def _is_found(spoilt: Spoilt, second: SecondReading, findings: list[Finding], anyway: list[Finding]) -> bool:
    """At the right place, and by a finding that the true reply does not get too."""
    boxes = [upright(line.box, second.page) for line in spoilt.lines if line.box] or [
        box_around(line.quad)
        for line in second.lines
        for true in spoilt.lines
        if line.text and fuzz.partial_ratio(line.text, true.text) >= _SAME_LINE
    ]
    known = {(finding.model_text, finding.page_text) for finding in anyway}
    new = (finding for finding in findings if (finding.model_text, finding.page_text) not in known)
    return any(_crosses(finding.place, box) for finding in new for box in boxes)


def _crosses(place: Box, line: Box) -> bool:
    shared_height = min(place[3], line[3]) - max(place[1], line[1])
    least_height = min(place[3] - place[1], line[3] - line[1])
    return min(place[2], line[2]) > max(place[0], line[0]) and shared_height > least_height / 3
