"""Erasing a deleted job: its upload, and everything that was made from it."""

import time

from lambdas.model.job import Job
from lambdas.pipeline.assemble.publish import unpublish
from lambdas.pipeline.reprocess.reuse import reuse_id
from lambdas.services import Services, logger
from lambdas.stores.files import password_key, upload_key
from lambdas.threads import in_threads
from pagefleet.cloud.names import ISOLATION_MARKERS, PAGES, READINGS, TIMEOUT_SECONDS
from pagefleet.config import LONGEST_PAGE_SECONDS
from pagefleet.schemas.worker import Deadlines

# By then every URL that was given out for the job has expired, and no function still works on it.
LATE_WRITES_SECONDS = Deadlines(LONGEST_PAGE_SECONDS).urls + TIMEOUT_SECONDS["split"]


def erase(services: Services, job: Job) -> None:
    """The sweep asks for this again and again. The job's own item goes last, once nothing more can arrive."""
    assert job.deleted_at
    files, is_last = services.files, time.time() >= job.deleted_at + LATE_WRITES_SECONDS
    if job.redo_id:
        services.jobs.mark_deleted(job.redo_id)
    if job.sha256 and not job.redo_of:
        services.reusable.forget(reuse_id(job, job.sha256), job.id)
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
