"""Jobs in the table: one item a document, which only ever moves forward through its statuses."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import get_args

from pydantic_core import to_json

from lambdas.model.job import ChildJob, Job, Plan, Step, now_as_text
from lambdas.model.objects import S3Object
from lambdas.stores.listed import Listed, newest_first
from lambdas.stores.table import Item, Table, id_in, set_each
from pagefleet.cloud.names import WATCHED_INDEX
from pagefleet.exports.report.records import flags_of, risks_of
from pagefleet.results.assembly import DocumentFacts
from pagefleet.schemas.formats import files_of, is_in_a_folder
from pagefleet.schemas.jobs import UNFINISHED
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageStatus

COUNT_PREFIX = "count_"
FIRST_CHECK_SECONDS = 120
MOST_LISTED_IN_A_FOLDER = 200  # An item holds 400 KB, and each name costs a signed URL in every answer.
_WATCHED = "jobs"
# Nested values are stored as JSON text, which keeps any number type and any unknown key.
_JSON_FIELDS = ("settings", "file", "error", "stop_reason", "flags", "risks", "export_errors", "redo_error", "metadata")
_IS_UNFINISHED = "#status IN (:awaiting_upload, :queued, :running)"
_UNFINISHED = {status: status for status in UNFINISHED}


def job_key(job_id: str) -> Item:
    return {"pk": f"job#{job_id}", "sk": "job"}


class Jobs:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, job: Job) -> Job:
        """Returns the job that has this id: the new one, or one that was there first."""
        # Defaults are left out, since each write is billed by the whole item's kilobytes.
        usual = {name for name, field in type(job).model_fields.items() if getattr(job, name) == field.default}
        fields = job.model_dump(exclude_none=True, exclude=usual)
        item = {name: json.dumps(value) if name in _JSON_FIELDS else value for name, value in fields.items()}
        item |= {"watched": _WATCHED, "check_at": _first_check()}
        item |= {} if isinstance(job, ChildJob) else {"listed_for": job.owner, "listed_at": job.position}
        return job if self._table.create(job_key(job.id) | item) else self.get(job.id) or job

    def get(self, job_id: str) -> Job | None:
        return job_of(self._table.get(job_key(job_id)))

    def get_many(self, job_ids: Iterable[str]) -> dict[str, Job]:
        items = self._table.get_many([job_key(job_id) for job_id in dict.fromkeys(job_ids)])
        return {job.id: job for job in map(job_of, items) if job}

    def child_of(self, job: Job) -> ChildJob | None:
        child = self.get(job.child_id) if job.child_id else None
        return child if isinstance(child, ChildJob) else None

    def running_child(self, job: Job) -> ChildJob | None:
        child = self.child_of(job)
        return child if child and child.is_running and not (child.is_fallback and job.finished) else None

    def listed(self, owner: str, before: str | None = None) -> Iterator[Listed]:
        return newest_first(self._table, owner, before)

    def due_for_a_check(self, now: float) -> Iterator[str]:
        """Only a job that is unfinished, has an event to publish, or is not yet erased is in this index."""
        values = {":watched": _WATCHED, ":now": int(now)}
        return map(id_in, self._table.query("watched = :watched AND check_at <= :now", values, IndexName=WATCHED_INDEX))

    def check_again(self, job: Job, at: float, **notes: object) -> None:
        """Does nothing if the job was deleted since it was read, since that set an earlier time."""
        changes = "".join(f", #{name} = :{name}" for name in notes)
        same = "attribute_exists(#deleted_at)" if job.deleted_at else "attribute_not_exists(#deleted_at)"
        condition = f"attribute_exists(#watched) AND {same}"
        self._table.update(job_key(job.id), f"SET #check_at = :at{changes}", condition, at=int(at), **notes)

    def mark_uploaded(self, job_id: str, file: S3Object) -> None:
        self._table.update(
            job_key(job_id),
            "SET #status = :queued, #file = :file",
            "#status = :awaiting",
            queued="queued",
            awaiting="awaiting_upload",
            file=file.model_dump_json(),
        )

    def mark_upload_expired(self, job_id: str, reason: Reason) -> None:
        values = {"error": reason.model_dump_json(), "awaiting": "awaiting_upload"}
        self._table.update(job_key(job_id), "SET #error = :error", "#status = :awaiting", **values)

    def begin_attempt(self, job_id: str, step: Step) -> Job | None:
        """Counts an attempt, and returns the job with the count that it had before."""
        item = self._table.update(job_key(job_id), f"ADD #{step}_attempts :one", "attribute_exists(pk)", one=1)
        return job_of(item and item | {f"{step}_attempts": item[f"{step}_attempts"] - 1})

    def count_attempt(self, job_id: str, step: Step, attempts: int) -> Job | None:
        expression = f"SET #{step}_attempts = :count"
        return job_of(self._table.update(job_key(job_id), expression, "attribute_exists(pk)", count=attempts))

    def mark_opened(self, facts: DocumentFacts, plan: Plan) -> None:
        assert facts.page_count
        fields: Item = {"status": "running", "sha256": facts.sha256, "page_count": facts.page_count}
        fields |= {"pages_total": len(plan.pages), "opened_at": int(time.time())}
        if plan.copy_of:
            fields |= {"copy_of": plan.copy_of, "duplicate_of": plan.copy_of if plan.is_duplicate else None}
        if plan.pages != select_pages(facts.settings.pages, facts.page_count):
            fields["pages_to_read"] = format_ranges(plan.pages)
        self._table.update(job_key(facts.job_id), set_each(fields), "#status = :queued", queued="queued", **fields)

    def mark_nothing_to_reuse(self, job: Job) -> None:
        """The result that it counted on is gone, so all its pages are to be read after all."""
        total = len(select_pages(job.settings.pages, job.page_count or 0))
        fields: Item = {"pages_total": total, "pages_split": 0, "split_done": False}
        expression = f"{set_each(fields)} REMOVE #copy_of, #pages_to_read"
        self._table.update(job_key(job.id), expression, _IS_UNFINISHED, **fields, **_UNFINISHED)

    def mark_waiting(self, job_id: str, other: Job) -> None:
        fields = {"waits_for": other.id} | ({"duplicate_of": other.id} if other.is_running else {})
        self._table.update(job_key(job_id), set_each(fields), "#status = :queued", queued="queued", **fields)

    def add_waiting_job(self, job_id: str, waiting_id: str) -> None:
        self._table.update(job_key(job_id), "ADD #waiting_jobs :waiting", "attribute_exists(pk)", waiting={waiting_id})

    def mark_woken(self, job_id: str) -> None:
        self._table.update(job_key(job_id), "REMOVE #waits_for, #stuck", "attribute_exists(pk)")

    def mark_split_so_far(self, job_id: str, pages: int, *, done: bool) -> Job | None:
        """Progress resets the count of crashes, which is there to find a file that allows no progress."""
        expression = "SET #pages_split = :pages, #split_done = :done, #split_attempts = :attempts"
        values = {"pages": pages, "done": done, "attempts": 0 if done else 1}
        return job_of(self._table.update(job_key(job_id), expression, "attribute_exists(pk)", **values))

    def mark_refused(self, facts: DocumentFacts) -> None:
        """The job stays unfinished until its document.json is written."""
        assert facts.error
        self._table.update(
            job_key(facts.job_id),
            "SET #error = :error, #sha256 = :sha256, #page_count = :page_count",
            _IS_UNFINISHED,
            error=facts.error.model_dump_json(),
            sha256=facts.sha256,
            page_count=facts.page_count,
            **_UNFINISHED,
        )

    def mark_stopped(self, job_id: str, reason: Reason, *, is_superseded: bool = False) -> None:
        fields: Item = {"check_at": _first_check()} | ({"is_superseded": True} if is_superseded else {})
        expression = f"{set_each(fields)}, #stop_reason = if_not_exists(#stop_reason, :reason)"
        values = {"reason": reason.model_dump_json(), **fields, **_UNFINISHED}
        self._table.update(job_key(job_id), expression, _IS_UNFINISHED, **values)

    def mark_finished(self, document: DocumentResult, result_prefix: str | None, pages_read: int = 0) -> Job | None:
        """With no prefix, no file could be written."""
        outcome = _outcome(document) | {"result_prefix": result_prefix, "event_due_since": now_as_text()}
        outcome["files"] = outcome["files"] if result_prefix else []
        outcome |= {"pages_read": pages_read, "assemble_attempts": 0}
        if document.pages:  # After a merge, it has more pages and formats than the job asked for.
            outcome |= {"settings": document.settings.model_dump_json(), "pages_total": len(document.pages)}
        condition = f"{_IS_UNFINISHED} AND attribute_not_exists(#deleted_at)"
        return job_of(
            self._table.update(job_key(document.job_id), set_each(outcome), condition, **outcome, **_UNFINISHED)
        )

    def mark_event_published(self, job: Job) -> None:
        self._clear(job.id, "event_due_since", job.event_due_since, other="review_due_since")

    def mark_review_due(self, job_id: str) -> None:
        due = {"review_due_since": now_as_text(), "watched": _WATCHED, "check_at": _first_check()}
        self._table.update(job_key(job_id), set_each(due), "attribute_exists(pk)", **due)

    def mark_review_taken(self, job: Job) -> None:
        self._clear(job.id, "review_due_since", job.review_due_since, other="event_due_since")

    def _clear(self, job_id: str, name: str, since: str | None, other: str) -> None:
        """Unless it was set again meanwhile. The job stays watched if it is deleted, or the other thing is due."""
        key, same = job_key(job_id), f"#{name} = :since"
        is_done = f"{same} AND attribute_not_exists(#deleted_at) AND attribute_not_exists(#{other})"
        if not self._table.update(key, f"REMOVE #{name}, #watched, #check_at", is_done, since=since):
            self._table.update(key, f"REMOVE #{name}", same, since=since)

    def attach_child(self, job: Job, child_id: str) -> bool:
        """False if another child was attached, or the job was deleted, since it was read."""
        same = "#child_id = :last" if job.child_id else "attribute_not_exists(#child_id)"
        condition = f"attribute_exists(pk) AND attribute_not_exists(#deleted_at) AND {same}"
        values = {"child_id": child_id} | ({"last": job.child_id} if job.child_id else {})
        return bool(
            self._table.update(job_key(job.id), "SET #child_id = :child_id REMOVE #redo_error", condition, **values)
        )

    def end_redo(self, redo: ChildJob, result: DocumentResult | Reason) -> None:
        outcome: Item = {"redo_error": result.model_dump_json()} if isinstance(result, Reason) else _outcome(result)
        if isinstance(result, DocumentResult):
            outcome |= {"settings": result.settings.model_dump_json(), "pages_total": len(result.pages)}
            outcome["pages_redone"] = redo.pages_done
        outcome |= {"event_due_since": now_as_text(), "watched": _WATCHED, "check_at": _first_check()}
        self._table.update(job_key(redo.parent_id), set_each(outcome), "#child_id = :redo", redo=redo.id, **outcome)

    def mark_deleted(self, job_id: str) -> None:
        self._table.update(
            job_key(job_id),
            "SET #deleted_at = :now, #watched = :watched, #check_at = :at REMOVE #listed_for, #listed_at",
            "attribute_exists(pk) AND attribute_not_exists(#deleted_at)",
            now=int(time.time()),
            watched=_WATCHED,
            at=_first_check(),
        )

    def mark_child_deleted(self, job: Job) -> None:
        if job.child_id:
            self.mark_deleted(job.child_id)

    def mark_erased(self, job_id: str) -> None:
        self._table.update(job_key(job_id), "SET #is_erased = :yes", "attribute_exists(pk)", yes=True)

    def forget(self, job_id: str) -> None:
        self._table.delete(job_key(job_id))


def _outcome(document: DocumentResult) -> Item:
    listed = [name for kind in ("csv", "figures") for name in files_of(kind, document.files)[:MOST_LISTED_IN_A_FOLDER]]
    return {
        "status": document.status,
        "error": document.error and document.error.model_dump_json(),
        "files": [*listed, *(name for name in document.files if not is_in_a_folder(name))],
        "revision": document.revision,
        "flags": json.dumps(flags_of(document.pages)),
        "risks": json.dumps(risks_of(document.pages)),
        **({"metadata": json.dumps(document.metadata)} if document.metadata else {}),
        "export_errors": to_json(document.export_errors).decode(),
        **{COUNT_PREFIX + status: document.summary.pages.get(status, 0) for status in get_args(PageStatus)},
    }


def _first_check() -> int:
    return int(time.time()) + FIRST_CHECK_SECONDS


def job_of(item: Item | None) -> Job | None:
    if not item:
        return None
    nested = {name: json.loads(item[name]) for name in _JSON_FIELDS if item.get(name)}
    counts = {name.removeprefix(COUNT_PREFIX): n for name, n in item.items() if name.startswith(COUNT_PREFIX) and n}
    return (ChildJob if "parent_id" in item else Job).model_validate({**item, **nested, "counts": counts})
