"""A page goes from queued to submitted and back, and to done exactly once. `retry_policy` decides which."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Json

from lambdas.model.objects import reading_key
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageStatus


class Retries(BaseModel):
    failures: int = 0
    """Attempts that count against the page."""
    lost_attempts: int = 0
    """Attempts that ended with no result, whichever page was the cause."""
    vanished: int = 0
    """RunPod jobs that disappeared before their time was up."""


class Page(Retries):
    job_id: str
    number: int
    model: str
    batch_id: str | None = None
    state: Literal["queued", "submitted", "done"] = "queued"
    first_submitted_at: int = 0
    submitted_at: int = 0
    due_at: int = 0
    """When the sweep next asks RunPod about it."""
    submission: int = 0
    """The number of the attempt, which names the one result that the attempt may write."""
    runpod_job: str | None = None
    shares_runpod_job: bool = False
    """That job has other documents' pages too, so it is never cancelled."""
    reading_key: str | None = None
    failure: Json[Reason] | None = None
    """In place of a reading, if we gave up on the page."""
    text_layer_passed_over: str | None = None
    """Why split did not use the page's text layer. Assemble adds it to the page's diagnostics."""

    @property
    def name(self) -> str:
        return f"{self.job_id}/{self.number}"

    @property
    def needs_isolation(self) -> bool:
        """It may have crashed a worker, so it is read with no other page beside it."""
        return self.lost_attempts > 0 or self.vanished > 1

    @property
    def latest_reading_key(self) -> str:
        return reading_key(self.job_id, self.number, self.submission)

    def retried(self, **more: int) -> Retries:
        return Retries(**{name: getattr(self, name) + more.get(name, 0) for name in Retries.model_fields})


@dataclass(frozen=True)
class FinishedPage:
    page: Page
    outcome: str | Reason
    """A reading's key, or why there is none."""
    status: PageStatus
    metrics: dict[str, int]
