"""`/v1/batches`: its requests and replies, shared by the server and the client."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.validation import StrictModel

Dollars = Annotated[float, Field(gt=0, le=1e9, allow_inf_nan=False)]
BatchStatus = Literal[
    "running", "paused", "over_budget", "complete", "needs_review", "failed", "cancelled", "estimated"
]


class BatchRequest(StrictModel):
    source: str = Field(max_length=1100, description="s3://bucket/prefix")
    out: str | None = Field(None, max_length=600, description="Where in the documents bucket the results go.")
    options: Options = Options()
    budget_usd: Dollars | None = None
    dry_run: bool = False
    sample: int | None = Field(None, ge=2, le=1000, description="Read only so many files, chosen at random.")


class BatchResume(StrictModel):
    budget_usd: Dollars | None = None


class BatchRedo(BatchResume):
    options: Options = Options()


class Refusal(OpenModel):
    name: str
    reason: Reason


class Estimate(OpenModel):
    files: int
    bytes: int
    sampled: int = Field(description="How many files were opened to count their pages.")
    pages: int = Field(description="The estimated number of pages still to be read.")
    pages_error: int = Field(description="The margin of `pages`: two standard errors. 0 if every file was opened.")
    refused: dict[str, int] = Field(
        description="Files that would not be read, by reason code. Counts found by sampling are extrapolated."
    )
    refused_files: list[Refusal] = Field(description="The first 200 such files that are known by name.")
    seconds: int
    gpu_usd: float
    aws_usd: float
    assumptions: list[str]


class Interval(OpenModel):
    """An estimate, and its 95% confidence interval."""

    estimate: float
    low: float
    high: float


class Speed(OpenModel):
    workers: int = Field(description="How many workers read the sample.")
    pages_per_second: float = Field(description="Of one worker, while it had any page.")
    boot_seconds: float | None = Field(description="The median time from a container's start until it took pages.")
    limit: str = Field(description="What limited a worker: gpu, cpu, pages (it had too few) or unknown.")
    advice: str


class Projection(OpenModel):
    """From a sample to all the files that were unread when it began."""

    files: int
    sampled: int
    pages: Interval
    flagged_share: Interval = Field(description="The share of the pages that are flagged, from 0 to 1.")
    seconds: Interval
    gpu_usd: Interval
    aws_usd: float
    speed: Speed | None = Field(description="Null if no worker timed a page.")
    assumptions: list[str]


class BatchView(OpenModel):
    id: str
    key: str | None = Field(None, description="The name of the API key that owns the batch.")
    metadata: dict[str, str] = {}
    source: str
    out: str
    status: BatchStatus
    run: int = Field(description="Increases with each restart and each redo. The other fields describe this run.")
    started_at: datetime
    files_total: int | None = Field(description="Null until the prefix has been counted.")
    files: dict[str, int] = Field(description="How many files are finished, by outcome.")
    files_unchanged: int = Field(description="How many of the finished files an earlier run had already read.")
    pages_done: int
    pages_per_second: float
    seconds_left: int | None
    spent_usd: float = Field(description="The estimated cost of GPU time. AWS costs are not included.")
    budget_usd: float | None
    waiting: Reason | None = None
    error: Reason | None = None
    estimate: Estimate | None = None
    sample: int | None = Field(None, description="If this run reads only a sample, how many files were asked for.")
    projection: Projection | None = None
    report: dict[str, str] | None = Field(None, description="Short-lived URLs by file name.")


class BatchList(OpenModel):
    batches: list[BatchView]
