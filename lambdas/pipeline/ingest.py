"""Making a job, by each way in, and noting the arrival of its file."""

from urllib.parse import unquote_plus

from lambdas.model.batch import Batch
from lambdas.model.ids import derived_id
from lambdas.model.job import Job, Step
from lambdas.model.objects import S3Object, password_key, upload_key
from lambdas.services import Services, logger
from pagefleet.cloud.names import INBOX, INBOX_RESULTS, UPLOADS
from pagefleet.documents.file_types import is_junk
from pagefleet.results.assembly import CANCELLED
from pagefleet.schemas.results import Settings

_MOST_IDS_A_SECOND = 5


def create_job(services: Services, job: Job, password: str | None = None) -> Job:
    """Returns the job that has this id: the new one, or one that was there first."""
    if password:  # First, so that no job ever lacks its password.
        services.files.put_work(password_key(job.id), password.encode())
        job.has_password = True
    return services.jobs.create(job)


def ingest(services: Services, bucket: str, key: str) -> Job | None:
    """An object was created. Returns the job that now has its file."""
    if bucket == services.files.work_bucket:
        job_id = key.removeprefix(UPLOADS)
        return services.jobs.get(job_id) if note_upload(services, job_id) else None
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
    """For a file that came as a request's body. Its S3 event can start the job, as any upload's does."""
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
    password_check: str | None = None,
    reuse: bool = True,
    metadata: dict[str, str] | None = None,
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
        password_check=password_check,
        reuse=reuse,
        metadata=metadata or {},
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
        metadata=batch.options.metadata or {},
        batch_id=batch.id,
        shared_prefix=batch.result_prefix(name),
        low_priority=True,
    )
    create_job(services, job, password)
    services.queues.request_step(job.id, Step.SPLIT, group=batch.id)
    return job.id


def inbox_job_id(file: S3Object) -> str:
    """Each upload has a job and an event of its own, though a job of the same bytes reads only what is still unread."""
    return derived_id(file.uri, file.etag, file.modified)


def _start_inbox_file(services: Services, file: S3Object) -> Job:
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
        metadata=options.metadata or {},
    )
    for _ in range(_MOST_IDS_A_SECOND):
        if not (stored := create_job(services, job)).is_superseded:
            break
        job.id = derived_id(job.id)  # S3's times are whole seconds, in which the file was replaced and put back.
    _stop_superseded_jobs(services, job, file)
    logger.info("Found a file in the inbox", job_id=job.id)
    return stored


def _stop_superseded_jobs(services: Services, job: Job, file: S3Object) -> None:
    key_id = derived_id(file.uri)
    if (job_ids := services.claims.add_upload(key_id, job.id)) == {job.id}:
        return
    running = [one for one in map(services.jobs.get, sorted(job_ids)) if one and one.is_running]
    # Events come in any order, so S3 says which upload is the latest.
    current = services.files.look_up_in_inbox(file.key)
    for one in running:
        if current and one.file and not current.is_same_version(one.file):
            for reading in filter(None, (one, services.jobs.running_child(one))):
                services.jobs.mark_stopped(reading.id, CANCELLED, is_superseded=True)
                services.queues.request_cancel(reading.settings.model, reading.id)
                services.queues.request_step(reading.id, Step.ASSEMBLE)
    if (kept := {job.id, *(one.id for one in running)}) != job_ids:
        services.claims.keep_uploads(key_id, job_ids, kept)
