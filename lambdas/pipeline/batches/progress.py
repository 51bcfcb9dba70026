"""How far a batch's run has got. Its size does not grow with the batch."""

from pydantic import BaseModel

from lambdas.stores.batches import Batch
from pagefleet.exports.report import Report
from pagefleet.schemas.batches import BatchStatus, Estimate, Refusal
from pagefleet.schemas.reasons import Reason

_RATE_OVER_SECONDS = 900


class Sampled(BaseModel):
    key: str
    pages: int | None = None
    """Null until it has been opened."""
    refusal: str | None = None


class Growing(BaseModel):
    """A file of the report. S3 takes parts of 5 MB or more, so its newest bytes wait in the work bucket."""

    upload_id: str | None = None
    parts: list[str] = []
    rest_key: str | None = None


class Progress(BaseModel):
    # The prefix is listed twice: quickly, to count it, and then as fast as its files are read.
    counted_to: str = ""
    is_counted: bool = False
    files_total: int = 0
    bytes_total: int = 0
    fed_to: str | None = None
    is_fed: bool = False
    active: list[str] = []
    """The ids of the jobs that are under way."""

    files: dict[str, int] = {}
    unchanged: int = 0
    pages_of_finished: int = 0
    pages_of_active: int = 0
    rate_samples: list[tuple[float, int, int]] = []
    """The time, the pages done and the files read, over the last quarter of an hour."""
    budget_that_ran_out: float | None = None
    cancelled: bool = False
    error: Reason | None = None

    sample: list[Sampled] = []
    refused: dict[str, int] = {}
    refused_files: list[Refusal] = []
    estimate: Estimate | None = None

    report: Report | None = None
    report_pass: int = 0
    reported_to: str | None = None
    report_steps: int = 0
    growing: dict[str, Growing] = {}
    is_over: bool = False

    @property
    def pages_done(self) -> int:
        return self.pages_of_finished + self.pages_of_active

    def note_rate(self, now: float) -> None:
        recent = [one for one in self.rate_samples if one[0] > now - _RATE_OVER_SECONDS]
        self.rate_samples = [*recent[-30:], (now, self.pages_done, sum(self.files.values()) - self.unchanged)]

    def rates(self) -> tuple[float, float]:
        """Pages, and files, a second."""
        if len(self.rate_samples) < 2 or (seconds := self.rate_samples[-1][0] - self.rate_samples[0][0]) < 1:
            return 0, 0
        (_, pages_then, files_then), (_, pages, files) = self.rate_samples[0], self.rate_samples[-1]
        return max(0, pages - pages_then) / seconds, (files - files_then) / seconds


def status_of(batch: Batch, progress: Progress) -> BatchStatus:
    if not batch.finished:
        if batch.wanted == "paused":
            return "paused"
        is_spent = batch.budget_usd is not None and progress.budget_that_ran_out == batch.budget_usd
        return "over_budget" if is_spent and batch.wanted == "running" else "running"
    if progress.cancelled or progress.estimate:
        return "cancelled" if progress.cancelled else "estimated"
    if progress.error or progress.files.get("failed"):
        return "failed"
    return "needs_review" if progress.files.get("needs_review") else "complete"
