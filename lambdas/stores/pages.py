"""Pages in the table: one item each. Every change of state is conditional, so a page is counted once."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from lambdas.model.job import Job
from lambdas.model.page import FinishedPage, Page, Retries
from lambdas.stores.jobs import COUNT_PREFIX, job_key, job_of
from lambdas.stores.table import Item, Table, set_each
from pagefleet.cloud.names import IN_FLIGHT_INDEX

# RunPod is asked about a page this long after it was last known to be alive there.
CHECK_AFTER_SECONDS = 60
_FIELDS_AT_FIRST = {"job_id", "number", "model", "batch_id", "state", "text_layer_passed_over"}
_LEAVE_FLIGHT = "REMOVE #flying_for, #due_at"
_SAME_SUBMISSION = "#state = :submitted AND #submission = :submission"


def _key(job_id: str, number: int) -> Item:
    return {"pk": f"job#{job_id}", "sk": f"page#{number:08}"}


class Pages:
    def __init__(self, table: Table) -> None:
        self._table = table

    def create(self, job: Job, number: int, text_layer_passed_over: str | None = None) -> Page:
        page = Page(job_id=job.id, number=number, model=job.settings.model, batch_id=job.batch_id)
        page.text_layer_passed_over = text_layer_passed_over
        fields = page.model_dump(include=_FIELDS_AT_FIRST, exclude_none=True)
        self._table.create(_key(job.id, number) | fields)
        return page

    def get(self, job_id: str, number: int) -> Page | None:
        return _page(self._table.get(_key(job_id, number)))

    def with_jobs(self, pages: Iterable[tuple[str, int]]) -> dict[tuple[str, int], tuple[Job, Page | None]]:
        """Takes job ids and page numbers. It leaves out the pages whose jobs are gone."""
        wanted = list(dict.fromkeys(pages))
        keys = [*map(job_key, dict.fromkeys(job_id for job_id, _ in wanted)), *(_key(*one) for one in wanted)]
        items = self._table.get_many(keys)
        jobs = {job.id: job for item in items if item["sk"] == "job" and (job := job_of(item))}
        found = {(item["job_id"], item["number"]): item for item in items if item["sk"] != "job"}
        return {one: (jobs[one[0]], _page(found.get(one))) for one in wanted if one[0] in jobs}

    def of_job(self, job_id: str) -> Iterator[Page]:
        values = {":job": job_key(job_id)["pk"], ":page": "page#"}
        items = self._table.query("pk = :job AND begins_with(sk, :page)", values, ConsistentRead=True)
        return map(Page.model_validate, items)

    def in_flight(self, model: str, *, due_before: float = 2**40) -> Iterator[Page]:
        """Longest overdue first. The index may lag, so changes to these pages must be conditional."""
        values = {":model": model, ":due": int(due_before)}
        items = self._table.query("flying_for = :model AND due_at <= :due", values, IndexName=IN_FLIGHT_INDEX)
        return map(Page.model_validate, items)

    def count_in_flight(self, model: str) -> int:
        return self._table.count("flying_for = :model", {":model": model}, IndexName=IN_FLIGHT_INDEX)

    def claim(self, job_id: str, number: int) -> Page | None:
        """None if the page is not waiting, as when its message came twice."""
        return _page(
            self._table.update(
                _key(job_id, number),
                "SET #state = :submitted, #flying_for = #model, #due_at = :due, #submitted_at = :now, "
                "#first_submitted_at = if_not_exists(#first_submitted_at, :now) "
                "REMOVE #runpod_job, #shares_runpod_job ADD #submission :one",
                "#state = :queued",
                submitted="submitted",
                queued="queued",
                now=int(time.time()),
                due=_next_check(),
                one=1,
            )
        )

    def mark_submitted(self, page: Page, runpod_job: str, *, is_shared: bool) -> None:
        """`due_at` stays, since moving it would be two writes to the index, whose one partition limits a model."""
        fields: Item = {"runpod_job": runpod_job} | ({"shares_runpod_job": True} if is_shared else {})
        same = {"submitted": "submitted", "submission": page.submission}
        self._table.update(_key(page.job_id, page.number), set_each(fields), _SAME_SUBMISSION, **fields, **same)

    def mark_alive(self, page: Page, runpod_job: str) -> None:
        self._table.update(
            _key(page.job_id, page.number),
            "SET #runpod_job = :runpod_job, #due_at = :due",
            _SAME_SUBMISSION,
            runpod_job=runpod_job,
            due=_next_check(),
            submitted="submitted",
            submission=page.submission,
        )

    def release(self, page: Page, retries: Retries) -> bool:
        """Back to queued, unless the page has moved on. If no message follows, the sweep sends one."""
        return bool(
            self._table.update(
                _key(page.job_id, page.number),
                "SET #state = :queued, #failures = :failures, #lost_attempts = :lost_attempts, "
                "#vanished = :vanished " + _LEAVE_FLIGHT,
                _SAME_SUBMISSION,
                queued="queued",
                submitted="submitted",
                submission=page.submission,
                **retries.model_dump(),
            )
        )

    def finish(self, *pages: FinishedPage) -> bool:
        """All of them or none. False if one is done already, or its job has ended and may have its final counts.

        The pages and their jobs' counts change together, so that a page is counted once.
        """
        counts = defaultdict[str, Counter[str]](Counter)
        for one in pages:
            counts[one.page.job_id][COUNT_PREFIX + one.status] += 1
        return self._table.update_together(*map(self._done, pages), *(self._count(*one) for one in counts.items()))

    def _done(self, finished: FinishedPage) -> Item:
        page, outcome = finished.page, finished.outcome
        name, value = ("reading_key", outcome) if isinstance(outcome, str) else ("failure", outcome.model_dump_json())
        return self._table.change(
            _key(page.job_id, page.number),
            f"SET #state = :done, #{name} = :outcome {_LEAVE_FLIGHT}",
            "#state IN (:queued, :submitted)",
            done="done",
            outcome=value,
            queued="queued",
            submitted="submitted",
        )

    def _count(self, job_id: str, counts: Counter[str]) -> Item:
        expression = "ADD " + ", ".join(f"#{name} :{name}" for name in counts)
        return self._table.change(job_key(job_id), expression, "#status = :running", running="running", **counts)

    def forget(self, page: Page) -> None:
        self._table.delete(_key(page.job_id, page.number))


def _next_check() -> int:
    return int(time.time()) + CHECK_AFTER_SECONDS


def _page(item: Item | None) -> Page | None:
    return Page.model_validate(item) if item else None
