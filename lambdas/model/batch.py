"""A batch, its progress, and its ledger of files."""

import time
from typing import Literal

from pydantic import BaseModel, Field, Json

from lambdas.model.speed import Timings
from pagefleet.cloud.names import BATCH_REPORT
from pagefleet.cloud.stored import StoredModel
from pagefleet.exports.report import Report
from pagefleet.exports.report.records import FileRecord
from pagefleet.schemas.batches import BatchStatus, Estimate, Projection, Refusal
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason

_RATE_OVER_SECONDS = 900


class Batch(BaseModel):
    """Small, since dispatch reads it for its budget."""

    id: str
    owner: str
    bucket: str
    prefix: str
    out: str
    ledger: str
    """The id of the batch whose files these are, which for a dry run is another."""
    run: int = 1
    mode: Literal["read", "redo", "estimate"]
    sample: int | None = None
    """Set if this run reads only so many files."""
    exports: list[str] = []
    """Set if this redo reads no page, and writes these formats for every file."""
    options: Json[Options]
    has_password: bool = False
    started_at: float = Field(default_factory=lambda: time.time())
    wanted: Literal["running", "paused", "cancelled"] = "running"
    budget_usd: float | None = None
    spent_usd: float = 0
    held: bool = False
    """Dispatch has refused some of its pages, for the budget or a pause, and dropped their messages."""
    nearly_done: bool = False
    finished: bool = False
    event_due_since: str | None = None
    """When it finished. It is set until the event has been published."""
    deleted_at: int | None = Field(None, exclude=True)

    @property
    def source(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}"

    def name_of(self, key: str) -> str:
        """A file's path under the prefix's folder, which its result keeps."""
        return key[self.prefix.rfind("/") + 1 :] or key

    def report_key(self, name: str) -> str:
        return f"{self.out}{BATCH_REPORT}{name}"

    def result_prefix(self, name: str) -> str:
        return f"{self.out}{name}/"


class Entry(StoredModel):
    """A file in the ledger, which lets a batch resume and is the source of its report."""

    record: FileRecord
    run: int
    fingerprint: str = Field(alias="edition")
    """Of the file's version and the settings that it was read with."""


class Sampled(BaseModel):
    key: str
    pages: int | None = None
    """Null until it has been opened."""
    refusal: str | None = None
    # If it is read too.
    result_pages: int = 0
    flagged: int = 0
    seconds: float = 0


class PartialFile(BaseModel):
    """A report file's multipart upload. A part has at least 5 MB, so the newest bytes wait in the work bucket."""

    upload_id: str | None = None
    parts: list[str] = []
    rest_key: str | None = None


class SortedPages(BaseModel):
    """The flagged pages that wait in the work bucket for their place in the report."""

    chunks: dict[int, int] = {}
    """How many chunks each `FlaggedPage.rank` has. There are fewer than 800 ranks."""
    taken: int = 0
    """How many chunks of the lowest rank are in the report already."""


class Progress(StoredModel):
    """How far a run has got. Its size does not grow with the batch."""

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
    timings: Timings = Timings()
    projection: Projection | None = None

    report: Report | None = None
    report_pass: int = 0
    """0 while the report lists the files, and 1 while it lists their flagged pages."""
    reported_to: str | None = None
    sorted_pages: SortedPages | None = None
    report_steps: int = 0
    partial_files: dict[str, PartialFile] = Field(default={}, alias="growing")
    is_over: bool = False
    """Its report is whole. An erasure unsets this in a finished batch, until it has written the report again."""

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
