"""A job, as its item in the table has it."""

import json
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator

from lambdas.stores.files import Stored
from lambdas.stores.table import Item, now_as_text
from pagefleet.results.assembly import DocumentFacts
from pagefleet.schemas.formats import NEED_THE_SOURCE
from pagefleet.schemas.jobs import UNFINISHED, JobStatus
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Settings

COUNT_PREFIX = "count_"


class Job(BaseModel):
    id: str
    owner: str
    name: str
    status: JobStatus
    created_at: str = Field(default_factory=now_as_text)
    settings: Settings
    has_password: bool = False
    """The password is in the work bucket, since the table's backups would keep it for weeks."""
    file: Stored | None = None
    source: str | None = None
    from_inbox: bool = False
    fingerprint: str | None = None
    """Of the request, to tell a repeat from another use of its Idempotency-Key."""
    batch_id: str | None = None
    edition: str | None = None
    """For the batch's ledger."""
    shared_prefix: str | None = None
    """Where its results go if that is named after its file, so that a later job may take their place."""
    unhurried: bool = False
    reuse: bool = True
    copy_of: str | None = None
    """An earlier job that read the same file in the same way."""

    sha256: str | None = None
    page_count: int | None = None
    pages_total: int | None = None
    opened_at: int = 0
    split_tries: int = 0
    pages_split: int = 0
    split_done: bool = False
    counts: dict[str, int] = Field({}, exclude=True)
    assemble_tries: int = 0
    error: Reason | None = None
    ending: Reason | None = None
    """Why the pages that are still unread will stay so: a cancel, or a fleet that never came."""
    deleted_at: int | None = None
    result_prefix: str | None = None
    files: list[str] = []
    revision: int = 1
    flags: dict[str, str] = {}
    pages_redone: int = 0
    export_errors: dict[str, Reason] = {}

    # A redo is a job of its own, which nobody sees. It merges its pages into the result, and then erases itself.
    redo_of: str | None = None
    exports_to_add: list[str] = []
    """For a redo that reads no page."""
    is_fallback: bool = False
    """For a redo of a job that is not finished. That job takes its pages in, and then erases it."""
    redo_id: str | None = None
    redo_error: Reason | None = None

    unannounced: str | None = None
    """When it, or its redo, finished. It is set until the event of that has gone out."""

    requeued_at: int | None = None
    stuck: str | None = None
    stuck_since: int | None = None
    """The step that the sweep has had to ask for again, and when it first did."""

    @field_validator("settings", "file", "error", "ending", "flags", "export_errors", "redo_error", mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @classmethod
    def from_item(cls, item: Item) -> Self:
        counts = {name.removeprefix(COUNT_PREFIX): n for name, n in item.items() if name.startswith(COUNT_PREFIX) and n}
        return cls.model_validate({**item, "counts": counts})

    @property
    def created(self) -> float:
        return datetime.fromisoformat(self.created_at).timestamp()

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def stopped(self) -> bool:
        """No more of its pages are to be read."""
        return self.finished or any((self.error, self.ending, self.deleted_at))

    @property
    def pages_done(self) -> int:
        return sum(self.counts.values())

    @property
    def ready_to_assemble(self) -> bool:
        return not self.finished and (self.stopped or bool(self.copy_of) or self.pages_done == self.pages_total)

    @property
    def is_running(self) -> bool:
        return not (self.finished or self.deleted_at)

    @property
    def exports_need_its_file(self) -> bool:
        return bool(NEED_THE_SOURCE.intersection(self.exports_to_add or self.settings.formats))

    @property
    def needs_its_file_again(self) -> bool:
        return self.exports_need_its_file or self.settings.fallback is not None

    @property
    def position(self) -> str:
        return f"{self.created_at}#{self.id}"

    def facts(self) -> DocumentFacts:
        return DocumentFacts(self.id, self.name, self.source, self.settings, self.sha256, self.page_count, self.error)
