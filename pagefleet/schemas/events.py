"""The event published when a job or a batch finishes: an EventBridge event's `detail`, and a webhook's body."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.batches import BatchStatus
from pagefleet.schemas.jobs import JobStatus
from pagefleet.schemas.reasons import Reason

EventType = Literal["job.finished", "batch.finished"]


class FinishedJob(OpenModel):
    job_id: str
    name: str
    source: str | None
    batch_id: str | None
    metadata: dict[str, str] = {}
    status: JobStatus
    revision: int
    pages: dict[str, int] = Field(description="How many pages have each status.")
    result: str | None = Field(description="The s3:// address of its document.json.")
    error: Reason | None
    redo_error: Reason | None


class FinishedBatch(OpenModel):
    batch_id: str
    source: str
    status: BatchStatus
    run: int
    metadata: dict[str, str] = {}
    files: dict[str, int] = Field(description="How many files have each outcome.")
    spent_usd: float
    report: str | None = Field(description="The s3:// address of its report.json. A dry run has none.")
    error: Reason | None


class Event(OpenModel):
    version: Literal[1] = 1
    id: str = Field(description="The same in every delivery of one event, so that duplicates can be dropped.")
    type: EventType
    timestamp: datetime
    stage: str
    key: str = Field(description="The name of the API key that owns the job or the batch.")
    data: FinishedJob | FinishedBatch
