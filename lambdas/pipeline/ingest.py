"""Making a job, by each way in, and noting the arrival of its file."""

from urllib.parse import unquote_plus

from lambdas.model.batch import Batch
from lambdas.model.ids import derived_id
from lambdas.model.job import Job, Step
from lambdas.model.objects import S3Object, password_key, upload_key
from lambdas.services import Services, logger
from pagefleet.cloud.names import INBOX, INBOX_RESULTS, UPLOADS
from pagefleet.documents.file_types import is_junk
from pagefleet.schemas.results import Settings


def create_job(services: Services, job: Job, password: str | None = None) -> Job:
    """Returns the job that has this id: the new one, or one that was there first."""
    if password:  # First, so that no job ever lacks its password.
        services.files.put_work(password_key(job.id), password.encode())
        job.has_password = True
    return services.jobs.create(job)


def ingest(services: Services, bucket: str, key: str) -> str | None:
    """An object was created. Returns the id of the job that now has its file."""
    if bucket == services.files.work_bucket:
        job_id = key.removeprefix(UPLOADS)
        return job_id if note_upload(services, job_id) else None
    # AWS does not say whether these events encode their keys. If this takes the wrong one, the sweep finds the other.
    keys = [one for one in dict.fromkeys((key, unquote_plus(key))) if one.startswith(INBOX)]
    file = next(filter(None, map(services.files.look_up_in_inbox, keys)), None)
    return _start_inbox_file(services, file) if file and not is_junk(file.key) else None


def note_upload(services: Services, job_id: str) -> bool:
    """Returns whether the job has its file."""
    job = services.jobs.get(job_id)
    if job is None or job.deleted_at or (job.is_stopped and job.file is None):
        # The presigned upload arrived after the job was stopped or deleted.
        services.files.delete_work(upload_key(job_id))
        return False
    if file := services.files.look_up(services.files.work_bucket, upload_key(job_id)):
        services.jobs.mark_uploaded(job_id, file)
    return file is not None


def take_content(services: Services, job: Job, content: bytes) -> None:
    """For a file that came as a request's body. Its S3 event starts the job, as any upload's does."""
    services.files.put_work(upload_key(job.id), content)
    if stored := services.files.look_up(services.files.work_bucket, upload_key(job.id)):
        services.jobs.mark_uploaded(job.id, stored)  # So that the reply need not say awaiting_upload.
        job.status = "queued"


def start_requested_file(
    services: Services,
    job_id: str,
    owner: str,
    name: str,
    settings: Settings,
    *,
    file: S3Object | None = None,
    password: str | None = None,
    request_hash: str | None = None,
    reuse: bool = True,
) -> Job:
    """For the HTTPS APIs. Without a `file` in S3, the job awaits its upload."""
    job = Job(
        id=job_id,
        owner=owner,
        name=name,
        status="queued" if file else "awaiting_upload",
        settings=settings,
        file=file,
        source=file.uri if file else None,
        request_hash=request_hash,
        reuse=reuse,
    )
    return create_job(services, job, password)


def start_batch_file(
    services: Services, batch: Batch, file: S3Object, settings: Settings, fingerprint: str, password: str | None
) -> str:
    name = batch.name_of(file.key)
    job = Job(
        id=derived_id(batch.id, str(batch.run), file.key, file.etag),
        owner=batch.owner,
        name=name,
        status="queued",
        settings=settings,
        file=file,
        source=file.uri,
        file_fingerprint=fingerprint,
        reuse=batch.options.reuse is not False,
        batch_id=batch.id,
        shared_prefix=batch.result_prefix(name),
        low_priority=True,
    )
    create_job(services, job, password)
    services.queues.request_step(job.id, Step.SPLIT, group=batch.id)
    return job.id


def inbox_job_id(file: S3Object) -> str:
    return derived_id(file.uri, file.etag, file.modified)


def _start_inbox_file(services: Services, file: S3Object) -> str:
    name = file.key.removeprefix(INBOX)
    owner, options = services.config.inbox.rule_for(name)
    job = Job(
        id=inbox_job_id(file),
        owner=owner,
        name=name,
        status="queued",
        settings=services.config.settings_for(options),
        file=file,
        source=file.uri,
        from_inbox=True,
        shared_prefix=f"{INBOX_RESULTS}{name}/",
        low_priority=True,
        reuse=options.reuse is not False,
    )
    create_job(services, job)
    logger.info("Found a file in the inbox", job_id=job.id)
    return job.id
