"""Waiting for the job that answers a call. The same file and fingerprint give the same job, so a retry joins it."""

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

# Long enough for a caller that timed out to come back for its answer. After that, a failed file is read again.
_FAILURE_CACHE_SECONDS = 900
_MOST_STALE_JOBS = 5
_LONG_WAIT_REASONS = ("paused", "daily_budget")


def finished_job(services: Services, owner: str, file: SentFile, settings: Settings) -> Job:
    job_id, job = _find_job(services, owner, file, settings)
    if job and job.finished:
        return job
    assert services.config.mistral
    slots = services.config.mistral.waiting_calls + services.config.mistral.burst_calls
    with waiting_slot(services.calls, slots, job_id) as check_slot:
        job = job or start_requested_file(services, job_id, owner, file.name, settings)
        if next_step(job) is Step.AWAIT_UPLOAD:
            take_content(services, job, file.content)
        return _wait(services, job, check_slot)


def _find_job(services: Services, owner: str, file: SentFile, settings: Settings) -> tuple[str, Job | None]:
    """The job that an identical call started, or else the id for a new job."""
    sha256 = hashlib.sha256(file.content).hexdigest()
    exports = [name for name in settings.formats if name != "json"]  # A job without figures cannot give images.
    candidates = [
        _current_job(services, derived_id(owner, sha256, settings.pages or "", accepted, *exports))
        for accepted in services.reusable.accepted_fingerprints(settings)
    ]
    return next(((job_id, job) for job_id, job in candidates if job), candidates[0])


def _current_job(services: Services, call_id: str) -> tuple[str, Job | None]:
    """Each job id is derived from the last stale job's, so concurrent calls agree on it."""
    job_id = derived_id(call_id, services.calls.last_stale_job(call_id))
    for _ in range(_MOST_STALE_JOBS):
        job = services.jobs.get(job_id)
        if job is None or not _is_stale(services, job):
            return job_id, job
        services.calls.note_stale_job(call_id, job_id)
        job_id = derived_id(call_id, job_id)
    raise PagefleetError("internal_error", "This file has too many earlier jobs that cannot be used. Try again.")


def _is_stale(services: Services, job: Job) -> bool:
    if job.deleted_at or job.stop_reason:
        return True
    if not job.finished:
        return False
    result = services.files.look_up(services.files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
    has_failure = bool(job.error) or retry_may_help(" ".join(job.flags).split())
    return result is None or (has_failure and time.time() - result.modified_at > _FAILURE_CACHE_SECONDS)


def _wait(services: Services, job: Job, check_slot: Callable[[], None]) -> Job:
    assert services.config.mistral
    started = time.time()
    advice = f"The job {job.id} continues. Repeat the call to wait for it again."
    while not job.finished:
        waited, reason = time.time() - started, _wait_reason(services, job)
        if reason and reason.code in _LONG_WAIT_REASONS:
            raise PagefleetError(reason.code, f"{reason.message} {advice}")
        if waited > services.config.mistral.wait_seconds:
            why = f" {reason.message}" if reason else ""
            raise PagefleetError("wait_timed_out", f"The file was not read within {waited:.0f} s.{why} {advice}")
        time.sleep(min(0.25 + waited / 20, 2))
        check_slot()
        now = services.jobs.get(job.id)
        if now is None or now.deleted_at:
            raise PagefleetError("document_failed", "The job was deleted while this call waited for it.")
        job = now
    return job


def _wait_reason(services: Services, job: Job) -> Reason | None:
    """Why the job is waiting for its current model, which may be a fallback."""
    reading = services.jobs.running_child(job) or job
    if reading.status != "running" or next_step(reading) is Step.ASSEMBLE:
        return None
    return wait_reason(reading.settings.model, services.fleets.get(reading.settings.model), time.time())
