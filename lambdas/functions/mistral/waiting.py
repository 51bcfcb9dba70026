"""The job that answers a call. The same file and settings lead to the same job, so a repeated call joins it."""

import hashlib
import time
from collections.abc import Callable

from lambdas.functions.mistral.slots import waiting_slot
from lambdas.functions.mistral.uploads import SentFile
from lambdas.model.ids import derived_id
from lambdas.model.job import Job, Step, next_step
from lambdas.pipeline.ingest import start_requested_file, take_content
from lambdas.scaling.wait_reason import wait_reason
from lambdas.services import Services
from pagefleet.errors import PagefleetError
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.reasons import Reason, retry_may_help
from pagefleet.schemas.results import Settings

# Long enough for a caller that had given up to come back for its answer. After it, a failure is tried afresh.
_FAILURE_STANDS_SECONDS = 900
_MOST_STALE_JOBS = 5
_LASTING_WAIT_REASONS = ("paused", "daily_budget")


def finished_job(services: Services, owner: str, file: SentFile, settings: Settings) -> Job:
    call_id = derived_id(owner, hashlib.sha256(file.content).hexdigest(), settings.pages or "", settings.how_read())
    job_id, job = _current_job(services, call_id)
    if job and job.finished:
        return job
    assert services.config.mistral
    with waiting_slot(services.calls, services.config.mistral.waiting_calls, job_id) as check_slot:
        job = job or start_requested_file(services, job_id, owner, file.name, settings)
        if job.status == "awaiting_upload":
            take_content(services, job, file.content)
        return _wait(services, job, check_slot)


def _current_job(services: Services, call_id: str) -> tuple[str, Job | None]:
    """Each id follows from the last stale one, so calls that come together agree on it."""
    job_id = derived_id(call_id, services.calls.last_stale_job(call_id))
    for _ in range(_MOST_STALE_JOBS):
        job = services.jobs.get(job_id)
        if job is None or not _is_stale(services, job):
            return job_id, job
        services.calls.note_stale_job(call_id, job_id)
        job_id = derived_id(call_id, job_id)
    raise PagefleetError("internal_error", "This file's earlier jobs were in the way. Try it again.")


def _is_stale(services: Services, job: Job) -> bool:
    if job.deleted_at or job.stop_reason:
        return True
    if not job.finished:
        return False
    result = services.files.look_up(services.files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
    has_failure = bool(job.error) or retry_may_help(" ".join(job.flags).split())
    return result is None or (has_failure and time.time() - result.modified_at > _FAILURE_STANDS_SECONDS)


def _wait(services: Services, job: Job, check_slot: Callable[[], None]) -> Job:
    assert services.config.mistral
    started = time.time()
    goes_on = f"The job {job.id} goes on, and the same call joins it."
    while not job.finished:
        waited, trouble = time.time() - started, _wait_reason(services, job)
        if trouble and trouble.code in _LASTING_WAIT_REASONS:
            raise PagefleetError(trouble.code, f"{trouble.message} {goes_on}")
        if waited > services.config.mistral.wait_seconds:
            why = f" {trouble.message}" if trouble else ""
            raise PagefleetError("wait_timed_out", f"The file was not read within {waited:.0f} s.{why} {goes_on}")
        time.sleep(min(0.25 + waited / 20, 2))
        check_slot()
        now = services.jobs.get(job.id)
        if now is None or now.deleted_at:
            raise PagefleetError("document_failed", "The job was deleted while this call waited for it.")
        job = now
    return job


def _wait_reason(services: Services, job: Job) -> Reason | None:
    """That of the model whose turn it is, which may be a fallback."""
    reading = services.jobs.running_child(job) or job
    if reading.status != "running" or next_step(reading) is Step.ASSEMBLE:
        return None
    return wait_reason(reading.settings.model, services.fleets.get(reading.settings.model), time.time())
