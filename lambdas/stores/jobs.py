"""Jobs: one item a document, which only ever moves forward through its statuses."""

import json
import time
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from pydantic_core import to_json

from lambdas.model.job import COUNT_PREFIX, Job
from lambdas.stores.files import Stored
from lambdas.stores.table import Item, Table, id_in, now_as_text, set_each
from pagefleet.cloud.names import BY_OWNER_INDEX, WATCHED_INDEX
from pagefleet.exports.report.records import flags_of
from pagefleet.results.assembly import DocumentFacts
from pagefleet.schemas.formats import is_table
from pagefleet.schemas.jobs import UNFINISHED
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageStatus

FIRST_CHECK_SECONDS = 120
MOST_TABLES_LISTED = 200  # An item holds 400 KB, and each name costs a signed URL in every answer.
_WATCHED = "jobs"
_IS_UNFINISHED = "#status IN (:awaiting_upload, :queued, :running)"
_UNFINISHED = {status: status for status in UNFINISHED}


def job_key(job_id: str) -> Item:
    return {"pk": f"job#{job_id}", "sk": "job"}


class Jobs:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, job: Job) -> Job:
        """Returns the job that has this id: the new one, or one that was there first."""
        # Nested values are stored as JSON text, which keeps any number type and any unknown key.
        # Defaults are left out, since each write is billed by the whole item's kilobytes.
        usual = {name for name, field in Job.model_fields.items() if getattr(job, name) == field.default}
        fields = job.model_dump(exclude_none=True, exclude=usual)
        item = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in fields.items()}
        item |= {"watched": _WATCHED, "check_at": _first_check()}
        item |= {} if job.redo_of else {"listed_for": job.owner, "listed_at": job.position}
        return job if self._table.create(job_key(job.id) | item) else self.get(job.id) or job

    def get(self, job_id: str) -> Job | None:
        return _job(self._table.get(job_key(job_id)))

    def running_redo(self, job: Job) -> Job | None:
        redo = self.get(job.redo_id) if job.redo_id else None
        return redo if redo and redo.is_running and not (redo.is_fallback and job.finished) else None

    def awaits_fallback(self, job: Job) -> bool:
        return (redo := self.running_redo(job)) is not None and not redo.ready_to_assemble

    def newest_first(self, owner: str, before: str | None, limit: int) -> list[Job]:
        items = self._table.query(
            "listed_for = :owner AND listed_at < :before",
            {":owner": owner, ":before": before or "~"},
            IndexName=BY_OWNER_INDEX,
            ScanIndexForward=False,
            PaginationConfig={"PageSize": limit},
        )
        # The index holds keys alone, so that counting a page does not write to it.
        jobs = (self.get(id_in(item)) for item in items)
        return list(islice((job for job in jobs if job and not job.deleted_at), limit))

    def due_for_a_check(self, now: float) -> Iterator[str]:
        """Only a job that is unfinished, unannounced or not yet erased is in this index."""
        values = {":watched": _WATCHED, ":now": int(now)}
        return map(id_in, self._table.query("watched = :watched AND check_at <= :now", values, IndexName=WATCHED_INDEX))

    def check_again(self, job: Job, at: float, **notes: object) -> None:
        """Not if it was deleted since it was read, which set an earlier time."""
        changes = "".join(f", #{name} = :{name}" for name in notes)
        same = "attribute_exists(#deleted_at)" if job.deleted_at else "attribute_not_exists(#deleted_at)"
        condition = f"attribute_exists(#watched) AND {same}"
        self._table.update(job_key(job.id), f"SET #check_at = :at{changes}", condition, at=int(at), **notes)

    def mark_uploaded(self, job_id: str, file: Stored) -> None:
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

    def count_try(self, job_id: str, step: str, tries: int) -> None:
        self._table.update(job_key(job_id), f"SET #{step}_tries = :tries", "attribute_exists(pk)", tries=tries)

    def mark_opened(self, job_id: str, sha256: str, page_count: int, pages_total: int) -> None:
        self._table.update(
            job_key(job_id),
            "SET #status = :running, #sha256 = :sha256, #page_count = :page_count, #pages_total = :pages_total, "
            "#opened_at = :now",
            "#status = :queued",
            running="running",
            queued="queued",
            sha256=sha256,
            page_count=page_count,
            pages_total=pages_total,
            now=int(time.time()),
        )

    def mark_copy(self, job_id: str, earlier: str | None) -> None:
        """With None, the earlier result was not to be had, and the file is to be read after all."""
        values = {"earlier": earlier, "reuse": earlier is not None}
        self._table.update(
            job_key(job_id), "SET #copy_of = :earlier, #reuse = :reuse", "attribute_exists(pk)", **values
        )

    def mark_split_so_far(self, job_id: str, pages: int, *, done: bool) -> Job | None:
        """Progress wipes the count of deaths, which is there to find a file that allows none."""
        expression = "SET #pages_split = :pages, #split_done = :done, #split_tries = :one"
        return _job(
            self._table.update(job_key(job_id), expression, "attribute_exists(pk)", pages=pages, done=done, one=1)
        )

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

    def mark_ending(self, job_id: str, reason: Reason) -> None:
        expression = "SET #ending = if_not_exists(#ending, :reason), #check_at = :at"
        values = {"reason": reason.model_dump_json(), "at": _first_check(), **_UNFINISHED}
        self._table.update(job_key(job_id), expression, _IS_UNFINISHED, **values)

    def mark_finished(self, document: DocumentResult, result_prefix: str | None) -> None:
        """With no prefix, no file could be written."""
        outcome = _outcome(document) | {"result_prefix": result_prefix, "unannounced": now_as_text()}
        outcome["files"] = outcome["files"] if result_prefix else []
        condition = f"{_IS_UNFINISHED} AND attribute_not_exists(#deleted_at)"
        self._table.update(job_key(document.job_id), set_each(outcome), condition, **outcome, **_UNFINISHED)

    def mark_announced(self, job: Job) -> None:
        """A deleted job stays watched until it is erased."""
        key, same = job_key(job.id), "#unannounced = :since"
        is_kept = f"{same} AND attribute_not_exists(#deleted_at)"
        if not self._table.update(key, "REMOVE #unannounced, #watched, #check_at", is_kept, since=job.unannounced):
            self._table.update(key, "REMOVE #unannounced", same, since=job.unannounced)

    def begin_redo(self, job: Job, redo_id: str) -> bool:
        """False if another began, or the job was deleted, since it was read."""
        same = "#redo_id = :last" if job.redo_id else "attribute_not_exists(#redo_id)"
        condition = f"attribute_exists(pk) AND attribute_not_exists(#deleted_at) AND {same}"
        values = {"redo_id": redo_id} | ({"last": job.redo_id} if job.redo_id else {})
        return bool(
            self._table.update(job_key(job.id), "SET #redo_id = :redo_id REMOVE #redo_error", condition, **values)
        )

    def end_redo(self, redo: Job, result: DocumentResult | Reason) -> None:
        assert redo.redo_of
        outcome: Item = {"redo_error": result.model_dump_json()} if isinstance(result, Reason) else _outcome(result)
        if isinstance(result, DocumentResult):
            outcome |= {"settings": result.settings.model_dump_json(), "pages_total": len(result.pages)}
            outcome["pages_redone"] = redo.pages_done
        outcome |= {"unannounced": now_as_text(), "watched": _WATCHED, "check_at": _first_check()}
        self._table.update(job_key(redo.redo_of), set_each(outcome), "#redo_id = :redo", redo=redo.id, **outcome)

    def mark_deleted(self, job_id: str) -> None:
        self._table.update(
            job_key(job_id),
            "SET #deleted_at = :now, #watched = :watched, #check_at = :at REMOVE #listed_for, #listed_at",
            "attribute_exists(pk) AND attribute_not_exists(#deleted_at)",
            now=int(time.time()),
            watched=_WATCHED,
            at=_first_check(),
        )

    def forget(self, job_id: str) -> None:
        self._table.delete(job_key(job_id))


def _outcome(document: DocumentResult) -> Item:
    tables = [name for name in document.files if is_table(name)]
    return {
        "status": document.status,
        "error": document.error and document.error.model_dump_json(),
        "files": [*tables[:MOST_TABLES_LISTED], *(name for name in document.files if not is_table(name))],
        "revision": document.revision,
        "flags": json.dumps(flags_of(document.pages)),
        "export_errors": to_json(document.export_errors).decode(),
        **{COUNT_PREFIX + status: document.summary.pages.get(status, 0) for status in get_args(PageStatus)},
    }


def _first_check() -> int:
    return int(time.time()) + FIRST_CHECK_SECONDS


def _job(item: Item | None) -> Job | None:
    return Job.from_item(item) if item else None
