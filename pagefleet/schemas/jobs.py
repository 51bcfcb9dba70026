"""The HTTPS API's requests and replies, shared by the server and the client."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from pagefleet.errors import UsageError
from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.metadata import Metadata
from pagefleet.schemas.options import Options
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentStatus, Settings
from pagefleet.schemas.validation import StrictModel, suggest

JobStatus = Literal["awaiting_upload", "queued", "running"] | DocumentStatus
UNFINISHED = ("awaiting_upload", "queued", "running")
ID_PATTERN = "[0-9a-f]{32}"
"""The form of a job's or a batch's id."""
Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]
RESULT_REPLACED = "result_replaced", "This job's result was deleted, or replaced by a newer upload's."


def parse_id(text: object, noun: str) -> str:
    if not re.fullmatch(ID_PATTERN, found := str(text).strip()):
        raise UsageError("invalid_options", f"{found[:80]!r} is not a {noun} id. An id has 32 hexadecimal digits.")
    return found


def parse_job_id(text: str) -> str:
    return parse_id(text, "job")


class JobRequest(StrictModel):
    filename: str | None = Field(None, min_length=1, max_length=1024)
    source: str | None = Field(None, max_length=2048)
    options: Options = Options()

    @model_validator(mode="after")
    def _check_filename_or_source(self) -> Self:
        if (self.filename is None) == (self.source is None):
            raise ValueError("give either `filename`, to upload a file, or `source`, to read one from S3")
        return self


class ListQuery(StrictModel):
    limit: int = Field(20, ge=1, le=100)
    cursor: str | None = Field(None, pattern=f"^({ID_PATTERN})?$")
    name: str | None = Field(None, max_length=1024, description="A part of the name, in any case.")
    status: str | None = Field(None, description="One status, or several with commas between them.")
    sha256: Sha256 | None = None
    metadata: Metadata | None = Field(None, description="Pairs that the job must all have.")
    key: str | None = Field(None, max_length=100, description="For an operator: only the jobs of this key name.")

    @field_validator("status")
    @classmethod
    def _check_statuses(cls, given: str | None) -> str | None:
        known = [*UNFINISHED, *get_args(DocumentStatus)]
        # The command line shows a status with spaces.
        statuses = ["_".join(one.lower().split()) for one in given.split(",")] if given else []
        for status in statuses:
            if status not in known:
                raise ValueError(f"unknown status {status[:40]!r}; {suggest(status, known)}")
        return ",".join(statuses) or None

    @property
    def has_filters(self) -> bool:
        return bool(self.name or self.status or self.sha256 or self.metadata)

    def allows_status(self, status: str) -> bool:
        return self.status is None or status in self.status.split(",")


class ResultQuery(StrictModel):
    format: str = Field("json", json_schema_extra={"enum": [*FILE_NAMES]})
    file: str | None = None


class RedoRequest(StrictModel):
    options: Options = Field(Options(), description="Without `pages`, the flagged pages are read again.")


class ExportRequest(StrictModel):
    formats: list[Literal[tuple(FILE_NAMES)]] = Field(min_length=1)  # type: ignore[valid-type]
    password: str | None = Field(None, max_length=1024, repr=False)


class Upload(OpenModel):
    """A presigned POST: send `fields`, then the file as `file`, in one multipart form."""

    url: str
    fields: dict[str, str]
    max_bytes: int


class PageCounts(OpenModel):
    total: int | None = Field(description="The number of pages to read. Null until the file is opened.")
    done: int
    by_status: dict[str, int]


class JobView(OpenModel):
    id: str
    name: str
    key: str | None = Field(None, description="The name of the API key that owns the job.")
    sha256: str | None = Field(None, description="Null until the file is opened.")
    metadata: dict[str, str] = {}
    status: JobStatus
    created_at: datetime
    settings: Settings
    pages: PageCounts
    waiting: Reason | None = None
    error: Reason | None = None
    flags: dict[str, str] = Field({}, description="Ranges of flagged pages, keyed by status and reason codes.")
    risks: dict[str, str] = Field({}, description="Ranges of flagged pages, keyed by their rounded risk.")
    revision: int = 1
    redo_error: Reason | None = Field(None, description="Why the latest redo or export changed nothing.")
    export_errors: dict[str, Reason] = {}
    result: str | None = Field(None, description="The s3:// folder that its files were written to.")
    out: str | None = Field(
        None, description="For a file from the inbox or a batch: the s3:// folder that its later jobs share."
    )
    upload: Upload | None = None
    files: dict[str, str] | None = Field(None, description="Short-lived URLs by file name.")

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


class JobList(OpenModel):
    jobs: list[JobView]
    next_cursor: str | None


class ModelView(OpenModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "pagefleet"
    engine: str
    default: bool
    max_model_len: int | None
    settings: Settings | None = Field(None, description="The settings of a job that gives no other option.")


class ModelList(OpenModel):
    object: Literal["list"] = "list"
    data: list[ModelView]


class Problem(OpenModel):
    """An error, as `application/problem+json`."""

    title: str
    status: int
    code: str
    detail: str
