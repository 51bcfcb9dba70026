"""A job, and the one function that says what it needs next. docs/architecture.md has the state diagram."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import BaseModel, Field

from lambdas.model.objects import S3Object
from pagefleet.results.assembly import DocumentFacts
from pagefleet.schemas.formats import NEED_THE_SOURCE
from pagefleet.schemas.jobs import UNFINISHED, JobStatus
from pagefleet.schemas.page_ranges import select_pages
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Settings


class Step(StrEnum):
    AWAIT_UPLOAD = "await_upload"
    SPLIT = "split"
    AWAIT_DUPLICATE = "await_duplicate"
    READ_PAGES = "read_pages"
    ASSEMBLE = "assemble"
    EXPORT_REVIEWS = "export_reviews"
    NOTIFY = "notify"
    ERASE = "erase"
    DONE = "done"


def next_step(job: "Job") -> Step:
    if job.deleted_at:
        return Step.ERASE
    if job.finished and job.review_due_since:
        return Step.EXPORT_REVIEWS
    if job.finished:
        return Step.NOTIFY if job.event_due_since else Step.DONE
    if job.is_stopped or job.copy_of or job.pages_done == job.pages_total:
        return Step.ASSEMBLE
    if job.status == "awaiting_upload":
        return Step.AWAIT_UPLOAD
    if job.waits_for:
        return Step.AWAIT_DUPLICATE
    return Step.READ_PAGES if job.split_done else Step.SPLIT


def now_as_text() -> str:
    """It sorts in the order of time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Plan:
    """What split decides, once, as it opens the file."""

    pages: list[int]
    """Those to read. The result that is under the job's prefix has the others."""
    copy_of: str | None = None
    is_duplicate: bool = False


class Job(BaseModel):
    # What was asked for.
    id: str
    owner: str
    name: str
    created_at: str = Field(default_factory=now_as_text)
    settings: Settings
    file: S3Object | None = None
    source: str | None = None
    has_password: bool = False
    """The password is in the work bucket, since the table's backups would keep it for weeks."""
    request_hash: str | None = None
    """Tells a repeated request from another use of its Idempotency-Key."""
    password_check: str | None = None
    """Tells it from one with a corrected password. It is keyed with the API key's secret, which is not stored."""
    from_inbox: bool = False
    batch_id: str | None = None
    file_fingerprint: str | None = None
    """For the batch's ledger."""
    shared_prefix: str | None = None
    """Set if the results' prefix is named after the file, so that a later job may replace them."""
    low_priority: bool = False
    reuse: bool = True
    metadata: dict[str, str] = {}
    exports_to_add: list[str] = []
    """If no page changes, the formats to write beside the result's files."""

    # What `next_step` reads.
    status: JobStatus
    split_done: bool = False
    pages_total: int | None = None
    counts: dict[str, int] = Field({}, exclude=True)
    """The pages that are done, by status."""
    copy_of: str | None = None
    """An earlier job that read the same file with the same settings."""
    waits_for: str | None = None
    """A job that is reading the same file, or whose redo is."""
    error: Reason | None = None
    stop_reason: Reason | None = None
    """Why the remaining pages will not be read: a cancel, or a fleet that never came."""
    event_due_since: str | None = None
    """When it, or its redo, finished. It is set until the event has been published."""
    review_due_since: str | None = None
    """When a page was last reviewed. It is set until a redo has been started to write the files again."""
    deleted_at: int | None = None
    is_erased: bool = False
    """Its files are gone. Its item stays a while, so that late writes are erased too."""

    # Progress.
    sha256: str | None = None
    page_count: int | None = None
    opened_at: int = 0
    pages_to_read: str | None = None
    """As ranges, if an earlier result has the other pages that were asked for. It is empty if that has them all."""
    duplicate_of: str | None = None
    """A job that read the same file beside it. Its pages may be copied even if they are flagged."""
    waiting_jobs: set[str] = set()
    is_superseded: bool = False
    """It was stopped because other bytes were put under its inbox key."""
    pages_split: int = 0
    split_attempts: int = 0
    assemble_attempts: int = 0
    """These two count the attempts that began and never ended."""

    # The result.
    result_prefix: str | None = None
    files: list[str] = []
    revision: int = 1
    pages_read: int | None = None
    """Without those that it kept from an earlier result or never came to. None until it has finished."""
    flags: dict[str, str] = {}
    risks: dict[str, str] = {}
    export_errors: dict[str, Reason] = {}

    # Its latest `ChildJob`, and how the latest redo ended.
    child_id: str | None = None
    pages_redone: int = 0
    redo_error: Reason | None = None

    # The sweep's notes.
    requeued_at: int | None = None
    stuck: str | None = None
    stuck_since: int | None = None
    """The step that the sweep has had to request again, and when it first did."""

    @property
    def created(self) -> float:
        return datetime.fromisoformat(self.created_at).timestamp()

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def is_running(self) -> bool:
        return not (self.finished or self.deleted_at)

    @property
    def is_stopped(self) -> bool:
        """No more of its pages are to be read."""
        return not self.is_running or bool(self.error or self.stop_reason)

    @property
    def pages_done(self) -> int:
        return sum(self.counts.values())

    @property
    def password_owner(self) -> str:
        """The job whose id the password is stored under."""
        return self.id

    @property
    def only_formats(self) -> list[str] | None:
        """None if all the formats of its settings are to be written."""
        return self.exports_to_add or None

    @property
    def needs_its_file_again(self) -> bool:
        for_exports = NEED_THE_SOURCE.intersection(self.only_formats or self.settings.formats)
        return bool(for_exports) or self.settings.fallback is not None

    @property
    def position(self) -> str:
        """Its sort key in its owner's list of jobs."""
        return f"{self.created_at}#{self.id}"

    def attempts_at(self, step: Step) -> int:
        return self.split_attempts if step is Step.SPLIT else self.assemble_attempts

    def page_numbers(self) -> list[int]:
        """The pages that it reads."""
        ranges = self.settings.pages if self.pages_to_read is None else self.pages_to_read
        return [] if ranges == "" else select_pages(ranges, self.page_count or 0)

    def facts(self) -> DocumentFacts:
        known = self.id, self.name, self.source, self.settings, self.sha256, self.page_count, self.error
        return DocumentFacts(*known, metadata=self.metadata)


class ChildJob(Job):
    """A hidden job that reprocesses another job's file, and is then erased. See `pipeline/reprocess`.

    A redo merges its pages into its finished parent's result. A fallback's parent is not finished yet, and takes the
    fallback's pages in before it writes its result.
    """

    parent_id: str
    is_fallback: bool = False

    @property
    def password_owner(self) -> str:
        return self.parent_id if self.is_fallback else self.id
