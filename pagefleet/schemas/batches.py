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
    out: str | None = Field(None, max_length=600, description="A prefix in the documents bucket.")
    options: Options = Options()
    budget_usd: Dollars | None = None
    dry_run: bool = False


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
    sampled: int = Field(description="The files that were opened.")
    pages: int = Field(description="Those still to be read.")
    pages_error: int = Field(description="Two standard errors, either way. 0 if every file was opened.")
    refused: dict[str, int] = Field(description="Files by reason code, scaled up where only the sample shows it.")
    refused_files: list[Refusal] = Field(description="The first 200 that are known by name.")
    seconds: int
    gpu_usd: float
    aws_usd: float
    assumptions: list[str]


class BatchView(OpenModel):
    id: str
    source: str
    out: str
    status: BatchStatus
    run: int = Field(description="Rises with each new start and each redo. The figures are this run's.")
    started_at: datetime
    files_total: int | None = Field(description="Null until the prefix has been counted.")
    files: dict[str, int] = Field(description="Those that are settled, by outcome.")
    files_unchanged: int = Field(description="Those of them that an earlier run had read.")
    pages_done: int
    pages_per_second: float
    seconds_left: int | None
    spent_usd: float = Field(description="An estimate, of GPU time alone.")
    budget_usd: float | None
    waiting: Reason | None = None
    error: Reason | None = None
    estimate: Estimate | None = None
    report: dict[str, str] | None = Field(None, description="Short-lived URLs by file name.")


class BatchList(OpenModel):
    batches: list[BatchView]
