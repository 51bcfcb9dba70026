"""A report's record of each file, and the totals."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel

from pagefleet.exports.risk import rounded
from pagefleet.schemas.page_ranges import format_ranges, parse_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import RISK_BY_STATUS, WORST_FIRST, PageResult

Outcome = Literal["complete", "needs_review", "failed", "skipped"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
FAILED_FILE_RISK = 1.0
_MAX_GROUPS, _MAX_CODES = 100, 50
# So many take up to 51 KB of a table item's 400 KB. A file has more pages only if `limits.max_pages` is raised.
_MAX_RISKS = 10_000


def flags_of(pages: Iterable[PageResult]) -> dict[str, str]:
    """The flagged pages as ranges, by their status and reason codes: {"suspect smudged": "2,7-9"}."""
    groups: dict[str, list[int]] = defaultdict(list)
    for page in (page for page in pages if page.flagged):
        codes = dict.fromkeys("_".join(reason.code.split()) for reason in page.reasons)
        kind = " ".join([page.status, *codes])[:200]
        groups[kind if kind in groups or len(groups) < _MAX_GROUPS else page.status].append(page.page)
    return {kind: format_ranges(numbers) for kind, numbers in groups.items()}


def risks_of(pages: Iterable[PageResult]) -> dict[str, str]:
    """The flagged pages that have a risk, as ranges by their rounded risk: {"0.35": "7-9", "0.004": "2"}."""
    known = [(rounded(page.risk), page.page) for page in pages if page.flagged and page.risk is not None]
    groups: dict[float, list[int]] = defaultdict(list)
    for risk, number in sorted(known, key=lambda one: (-one[0], one[1]))[:_MAX_RISKS]:
        groups[risk].append(number)
    return {f"{risk:g}": format_ranges(numbers) for risk, numbers in groups.items()}


def pages_in(flags: dict[str, str]) -> list[tuple[int, str]]:
    ranges = ((first, last or first, kind) for kind, text in flags.items() for first, last in parse_ranges(text))
    return sorted((number, kind) for first, last, kind in ranges for number in range(first, last + 1))


class FlaggedPage(BaseModel):
    name: str
    page: int
    status: str
    reasons: list[str]
    result: str | None
    risk: float = 0
    """The default only lets the state of a report that was begun without risks load."""

    @property
    def rank(self) -> int:
        """Lower is worse: by risk, and then by status."""
        return round(1000 * (1 - self.risk)) * len(WORST_FIRST) + WORST_FIRST.index(self.status)


class FileRecord(BaseModel):
    name: str
    outcome: Outcome
    reason: Reason | None = None
    pages: dict[str, int] = {}
    """The number of pages with each status."""
    flags: dict[str, str] = {}
    risks: dict[str, str] = {}
    job_id: str | None = None
    result: str | None = None
    metadata: dict[str, str] = {}

    @property
    def why(self) -> tuple[str, str]:
        return (self.reason.code, self.reason.message) if self.reason else ("", "")

    def flagged_pages(self) -> list[FlaggedPage]:
        """A page without a risk gets the same guess from its status as in `risk_of`."""
        risks = {number: float(risk) for number, risk in pages_in(self.risks)}
        kinds = ((number, kind.split()) for number, kind in pages_in(self.flags))
        return [
            FlaggedPage(
                name=self.name,
                page=number,
                status=status,
                reasons=codes,
                result=self.result,
                risk=FAILED_FILE_RISK if self.outcome == "failed" else risks.get(number, RISK_BY_STATUS[status]),
            )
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

    def in_words(self) -> str:
        outcomes = ", ".join(f"{self.files[one]:,} {one.replace('_', ' ')}" for one in OUTCOMES if one in self.files)
        return f"{self.listed:,} file{'' if self.listed == 1 else 's'}" + (outcomes and f" ({outcomes})")

    def add(self, record: FileRecord, flagged: Iterable[FlaggedPage]) -> None:
        codes = Counter(code for page in flagged for code in page.reasons)
        self.listed += 1
        self.files = dict(Counter(self.files) + Counter([record.outcome]))
        self.pages = dict(Counter(self.pages) + Counter(record.pages))
        self.reasons = dict((Counter(self.reasons) + codes).most_common(_MAX_CODES))
