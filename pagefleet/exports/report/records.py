"""A report's record of each file, and the totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel

from pagefleet.schemas.page_ranges import format_ranges, parse_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult

Outcome = Literal["complete", "needs_review", "failed", "skipped"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
_MAX_GROUPS, _MAX_CODES = 100, 50


def flags_of(pages: Iterable[PageResult]) -> dict[str, str]:
    """The flagged pages as ranges, by their status and reason codes: {"suspect smudged": "2,7-9"}."""
    groups: dict[str, list[int]] = defaultdict(list)
    for page in (page for page in pages if page.flagged):
        codes = dict.fromkeys("_".join(reason.code.split()) for reason in page.reasons)
        kind = " ".join([page.status, *codes])[:200]
        groups[kind if kind in groups or len(groups) < _MAX_GROUPS else page.status].append(page.page)
    return {kind: format_ranges(numbers) for kind, numbers in groups.items()}


def pages_in(flags: dict[str, str]) -> list[tuple[int, str]]:
    ranges = ((first, last or first, kind) for kind, text in flags.items() for first, last in parse_ranges(text))
    return sorted((number, kind) for first, last, kind in ranges for number in range(first, last + 1))


class FlaggedPage(BaseModel):
    name: str
    page: int
    status: str
    reasons: list[str]
    result: str | None


class FileRecord(BaseModel):
    name: str
    outcome: Outcome
    reason: Reason | None = None
    pages: dict[str, int] = {}
    """The number of pages with each status."""
    flags: dict[str, str] = {}
    job_id: str | None = None
    result: str | None = None

    @property
    def why(self) -> tuple[str, str]:
        return (self.reason.code, self.reason.message) if self.reason else ("", "")

    def flagged_pages(self) -> list[FlaggedPage]:
        kinds = ((number, kind.split()) for number, kind in pages_in(self.flags))
        return [
            FlaggedPage(name=self.name, page=number, status=status, reasons=codes, result=self.result)
            for number, (status, *codes) in kinds
        ]


def outcome_of(status: str, error: Reason | None) -> tuple[Outcome, Reason | None]:
    """The outcome of a document or a job that has this status."""
    if status in OUTCOMES:
        return status, error
    code = "cancelled" if status == "cancelled" else "unfinished"
    return "skipped", Reason(
        code=code, message=f"The file was not read completely. Its status is {status.replace('_', ' ')}."
    )


class Totals(BaseModel):
    listed: int = 0
    files: dict[str, int] = {}
    pages: dict[str, int] = {}
    reasons: dict[str, int] = {}
    """Flagged pages by reason code."""

    def add(self, record: FileRecord) -> None:
        codes = Counter(code for page in record.flagged_pages() for code in page.reasons)
        self.listed += 1
        self.files = dict(Counter(self.files) + Counter([record.outcome]))
        self.pages = dict(Counter(self.pages) + Counter(record.pages))
        self.reasons = dict((Counter(self.reasons) + codes).most_common(_MAX_CODES))
