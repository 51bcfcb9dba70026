"""What a job has to read, given its file's earlier result and the jobs that have the same file."""

from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job, Plan, Step, next_step
from lambdas.model.objects import S3Object
from lambdas.pipeline.assemble.publish import shared_result
from lambdas.pipeline.reprocess.rerun import load_same_file, may_be_of, writer_of
from lambdas.pipeline.reprocess.reuse import find_reusable, has_its_result, reuse_id
from lambdas.services import Services
from pagefleet.results.merge import pages_still_to_read
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.reasons import retry_may_help
from pagefleet.schemas.results import Settings

_CLAIM_ATTEMPTS = 3
# Their ids make each write of the job's item dearer. The sweep wakes any more.
_MOST_WAITING_JOBS = 50


def plan_reading(services: Services, job: Job, sha256: str, wanted: list[int], folder: Path) -> Plan | None:
    """None if the job now waits for another."""
    if not job.reuse or isinstance(job, ChildJob):
        return Plan(wanted)
    existing = shared_result(services.files, job.shared_prefix)
    writer = writer_of(services, existing)
    if existing and may_be_of(sha256, writer):
        # Its redo could not end once this job had taken the result over.
        if writer and writer.batch_id == job.batch_id and _is_busy(services, writer):
            _wait(services, job, writer)
            return None
        wanted = unread_pages(services, existing, sha256, job.settings, wanted, folder)
    if not wanted:
        return Plan([])
    if reusable := find_reusable(services, job, sha256):
        return Plan(wanted, copy_of=reusable)
    reader = _other_reader(services, job, sha256) if job.shared_prefix else None
    if reader is None:
        return Plan(wanted)
    if _is_busy(services, reader):
        _wait(services, job, reader)
        return None
    return Plan([]) if writer and writer.id == reader.id else Plan(wanted, copy_of=reader.id, is_duplicate=True)


def unread_pages(
    services: Services, result_file: S3Object, sha256: str, settings: Settings, wanted: list[int], folder: Path
) -> list[int]:
    with temporary_spool() as pages:
        earlier = load_same_file(services, result_file, sha256, pages, folder)
        if earlier is None:
            return wanted
        return pages_still_to_read(wanted, earlier, pages, services.reusable.accepted_fingerprints(settings))


def _other_reader(services: Services, job: Job, sha256: str) -> Job | None:
    """Only within one batch, or the inbox, so that nothing waits for a batch that someone else has paused."""
    claim_id = derived_id(reuse_id(job, sha256), job.batch_id or "")
    for _ in range(_CLAIM_ATTEMPTS):
        if (reader_id := services.claims.reader(claim_id, job.id)) == job.id:
            return None
        reader = services.jobs.get(reader_id)
        if reader and (_is_busy(services, reader) or _may_copy(services, job, reader)):
            return reader
        if services.claims.take_over(claim_id, job.id, reader_id):
            return None
    return None


def _may_copy(services: Services, job: Job, reader: Job) -> bool:
    """Failed pages are copied only by the jobs that were there while they were tried. A later job tries again."""
    has_failures = bool(reader.error) or retry_may_help(" ".join(reader.flags).split())
    was_there = job.duplicate_of == reader.id
    is_whole = reader.pages_done > 0 and not reader.stop_reason
    return is_whole and (was_there or not has_failures) and has_its_result(services, reader)


def _is_busy(services: Services, job: Job) -> bool:
    return job.is_running or services.jobs.running_child(job) is not None


def _wait(services: Services, job: Job, other: Job) -> None:
    services.jobs.mark_waiting(job.id, other)
    if len(other.waiting_jobs) < _MOST_WAITING_JOBS:
        services.jobs.add_waiting_job(other.id, job.id)
    wake_if_free(services, job.id)  # The other may have ended meanwhile.


def wake_if_free(services: Services, job_id: str) -> None:
    job = services.jobs.get(job_id)
    if job and next_step(job) is Step.AWAIT_DUPLICATE:
        other = services.jobs.get(job.waits_for or "")
        if other is None or not _is_busy(services, other):
            services.jobs.mark_woken(job.id)
            services.queues.request_step(job.id, Step.SPLIT, group=job.batch_id)
