"""An object arrived: find the job that awaited it, or make one for a file in the inbox."""

from urllib.parse import unquote_plus

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.services import Services, logger
from lambdas.stores.files import Stored, upload_key
from pagefleet.cloud.names import INBOX, INBOX_RESULTS, UPLOADS
from pagefleet.documents.file_types import is_junk


def ingest(services: Services, bucket: str, key: str) -> list[str]:
    """Returns the ids of the jobs that now have their file."""
    if bucket == services.files.work_bucket:
        job_id = key.removeprefix(UPLOADS)
        return [job_id] if note_upload(services, job_id) else []
    # AWS does not say whether these events encode their keys. If this takes the wrong one, the sweep finds the other.
    keys = [one for one in dict.fromkeys((key, unquote_plus(key))) if one.startswith(INBOX)]
    file = next(filter(None, map(services.files.look_up_in_inbox, keys)), None)
    return [_start_inbox_file(services, file)] if file and not is_junk(file.key) else []


def note_upload(services: Services, job_id: str) -> bool:
    """Returns whether the job has its file."""
    job = services.jobs.get(job_id)
    if job is None or job.deleted_at or (job.stopped and job.file is None):
        services.files.delete_work(upload_key(job_id))  # Its form outlived the job.
        return False
    if file := services.files.look_up(services.files.work_bucket, upload_key(job_id)):
        services.jobs.mark_uploaded(job_id, file)
    return file is not None


def take_content(services: Services, job: Job, content: bytes) -> None:
    """For a file that came in a request. Its event starts the job, as any upload's does."""
    services.files.put_work(upload_key(job.id), content)
    if stored := services.files.look_up(services.files.work_bucket, upload_key(job.id)):
        services.jobs.mark_uploaded(job.id, stored)  # So that the answer is true already.
        job.status = "queued"


def inbox_job_id(file: Stored) -> str:
    return derived_id(file.uri, file.etag, file.modified)


def _start_inbox_file(services: Services, file: Stored) -> str:
    name = file.key.removeprefix(INBOX)
    owner, options = services.config.inbox.rule_for(name)
    job = services.jobs.create(
        Job(
            id=inbox_job_id(file),
            owner=owner,
            name=name,
            status="queued",
            settings=services.config.settings_for(options),
            file=file,
            source=file.uri,
            from_inbox=True,
            shared_prefix=f"{INBOX_RESULTS}{name}/",
            unhurried=True,
            reuse=options.reuse is not False,
        )
    )
    logger.info("Found a file in the inbox", job_id=job.id)
    return job.id
