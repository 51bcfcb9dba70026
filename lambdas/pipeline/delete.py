"""Cancelling and deleting a job. A deleted job is then erased: its upload, and everything that was made from it."""

import time

from lambdas.model.erasure import Erasure, reviews_erasure_id
from lambdas.model.job import ChildJob, Job, Step
from lambdas.model.objects import password_key, upload_key
from lambdas.pipeline.assemble.publish import unpublish
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.reprocess.reuse import reuse_id
from lambdas.services import Services, logger
from pagefleet.cloud.names import ISOLATION_MARKERS, PAGES, READINGS, TIMEOUT_SECONDS
from pagefleet.config import LONGEST_PAGE_SECONDS
from pagefleet.results.assembly import CANCELLED
from pagefleet.schemas.worker import Deadlines

# By then every URL that was given out for the job has expired, and no function still works on it.
LATE_WRITES_SECONDS = Deadlines(LONGEST_PAGE_SECONDS).urls + TIMEOUT_SECONDS["split"]


def cancel_job(services: Services, job: Job) -> None:
    """If a redo or a fallback of it is running, that is what stops."""
    running = services.jobs.running_child(job) or job
    if not running.finished:
        services.jobs.mark_stopped(running.id, CANCELLED)
        services.queues.request_cancel(running.settings.model, running.id)
        services.queues.request_step(running.id, Step.ASSEMBLE, express=True)


def delete_job(services: Services, job: Job) -> None:
    for one in filter(None, (job, services.jobs.running_child(job))):
        services.jobs.mark_deleted(one.id)
        if not one.finished:
            services.queues.request_cancel(one.settings.model, one.id)
        services.queues.request_step(one.id, Step.ERASE)


def erase(services: Services, job: Job) -> None:
    """The sweep requests this repeatedly. The job's own item goes last, once nothing more can arrive."""
    assert job.deleted_at
    files, is_last = services.files, time.time() >= job.deleted_at + LATE_WRITES_SECONDS
    services.jobs.mark_child_deleted(job)
    if job.sha256:
        services.reusable.forget(reuse_id(job, job.sha256), job.id)
        _erase_reviews_unless_shared(services, job, job.sha256)
    unpublish(services, job)
    if job.from_inbox and job.file:
        files.delete_version(job.file)
    keys = [key for kind in (PAGES, READINGS, ISOLATION_MARKERS) for key in files.list_work(f"{kind}{job.id}/")]
    # A page at RunPod is left for now, since its item is how its job there is found and cancelled.
    pages = [page for page in services.pages.of_job(job.id) if is_last or page.state != "submitted"]
    in_threads(files.delete_work, [upload_key(job.id), password_key(job.id), *keys])
    in_threads(services.pages.forget, pages)
    if is_last:
        services.jobs.forget(job.id)
        logger.info("Erased a job", job_id=job.id)
    elif not job.is_erased:
        services.jobs.mark_erased(job.id)


def _erase_reviews_unless_shared(services: Services, job: Job, sha256: str) -> None:
    """Reviews belong to the file, and only a search can tell whether another job has it."""
    if not isinstance(job, ChildJob) and services.reviews.exist(job.owner, sha256):
        erasure = Erasure(id=reviews_erasure_id(job), owner=job.owner, kind="reviews", sha256=sha256)
        if services.erasures.create(erasure):
            services.queues.request_erasures()
