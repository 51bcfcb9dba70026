"""Jobs: one item a document, which only ever moves forward through its statuses."""

import hashlib
import json
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator

from lambdas.stores.files import Stored
from lambdas.stores.table import Item, Table
from pagefleet.assembly import DocumentFacts
from pagefleet.deployment import BY_OWNER_INDEX
from pagefleet.jobs import UNFINISHED, JobStatus
from pagefleet.results import DocumentResult, Reason, Settings

COUNT_PREFIX = "count_"


class Job(BaseModel):
    id: str
    owner: str
    name: str
    status: JobStatus
    created_at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    settings: Settings
    password: str | None = Field(None, repr=False)
    file: Stored | None = None
    source: str | None = None
    from_inbox: bool = False
    fingerprint: str | None = None

    sha256: str | None = None
    page_count: int | None = None
    pages_total: int | None = None
    split_tries: int = 0
    split_done: bool = False
    counts: dict[str, int] = Field({}, exclude=True)
    assemble_tries: int = 0
    error: Reason | None = None
    result_prefix: str | None = None
    files: list[str] = []

    @field_validator("settings", "file", "error", mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @classmethod
    def from_item(cls, item: Item) -> Self:
        counts = {name.removeprefix(COUNT_PREFIX): n for name, n in item.items() if name.startswith(COUNT_PREFIX)}
        return cls.model_validate({**item, "counts": counts})

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def pages_done(self) -> int:
        return sum(self.counts.values())

    @property
    def ready_to_assemble(self) -> bool:
        return not self.finished and (self.error is not None or self.pages_done == self.pages_total)

    @property
    def position(self) -> str:
        return f"{self.created_at}#{self.id}"

    def facts(self) -> DocumentFacts:
        return DocumentFacts(self.id, self.name, self.source, self.settings, self.sha256, self.page_count, self.error)


def derived_job_id(*parts: str) -> str:
    """The same parts give the same id, so that a request or an event that comes twice makes one job."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def job_key(job_id: str) -> Item:
    return {"pk": f"job#{job_id}", "sk": "job"}


class Jobs:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, job: Job) -> Job:
        """Returns the job that has this id: the new one, or one that was there first."""
        # Nested values are stored as JSON text, which keeps any number type and any unknown key.
        fields = job.model_dump(exclude_none=True)
        item = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in fields.items()}
        if self._table.create({**job_key(job.id), **item, "listed_for": job.owner, "listed_at": job.position}):
            return job
        existing = self.get(job.id)
        assert existing
        return existing

    def get(self, job_id: str) -> Job | None:
        return _job(self._table.get(job_key(job_id)))

    def newest_first(self, owner: str, before: str | None, limit: int) -> list[Job]:
        items = self._table.query(
            "listed_for = :owner AND listed_at < :before",
            {":owner": owner, ":before": before or "~"},
            IndexName=BY_OWNER_INDEX,
            ScanIndexForward=False,
            PaginationConfig={"PageSize": limit},
        )
        # The index holds keys alone, so that counting a page does not write to it.
        jobs = (self.get(item["pk"].removeprefix("job#")) for item in islice(items, limit))
        return [job for job in jobs if job]

    def mark_uploaded(self, job_id: str, file: Stored) -> None:
        self._table.update(
            job_key(job_id),
            "SET #status = :queued, #file = :file",
            "#status = :awaiting",
            queued="queued",
            awaiting="awaiting_upload",
            file=file.model_dump_json(),
        )

    def count_try(self, job_id: str, step: str, change: int = 1) -> None:
        self._table.update(job_key(job_id), f"ADD #{step}_tries :change", "attribute_exists(pk)", change=change)

    def mark_opened(self, job_id: str, sha256: str, page_count: int, pages_total: int) -> None:
        self._table.update(
            job_key(job_id),
            "SET #status = :running, #sha256 = :sha256, #page_count = :page_count, #pages_total = :pages_total",
            "#status = :queued",
            running="running",
            queued="queued",
            sha256=sha256,
            page_count=page_count,
            pages_total=pages_total,
        )

    def mark_split(self, job_id: str) -> None:
        self._table.update(job_key(job_id), "SET #split_done = :yes REMOVE #password", "attribute_exists(pk)", yes=True)

    def mark_refused(self, facts: DocumentFacts) -> None:
        """The job stays unfinished until its document.json is written."""
        assert facts.error
        self._table.update(
            job_key(facts.job_id),
            "SET #error = :error, #sha256 = :sha256, #page_count = :page_count, #split_done = :yes REMOVE #password",
            "#status IN (:queued, :running)",
            error=facts.error.model_dump_json(),
            sha256=facts.sha256,
            page_count=facts.page_count,
            yes=True,
            queued="queued",
            running="running",
        )

    def mark_finished(self, document: DocumentResult, result_prefix: str) -> None:
        self._table.update(
            job_key(document.job_id),
            "SET #status = :status, #error = :error, #files = :files, #result_prefix = :prefix REMOVE #password",
            "#status IN (:queued, :running)",
            status=document.status,
            error=document.error and document.error.model_dump_json(),
            files=document.files,
            prefix=result_prefix,
            queued="queued",
            running="running",
        )


def _job(item: Item | None) -> Job | None:
    return Job.from_item(item) if item else None
