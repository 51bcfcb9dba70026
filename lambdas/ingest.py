"""An object arrived: start the job that awaited it, or make one for a file in the inbox."""

from typing import Any
from urllib.parse import unquote_plus

from lambdas.consuming import consume, created_object
from lambdas.environment import Services, logger, services
from lambdas.stores.files import upload_key
from lambdas.stores.jobs import Job, derived_job_id
from pagefleet.deployment import INBOX, UPLOADS
from pagefleet.documents.file_types import is_junk


def handler(event: dict[str, Any], _context: object) -> Any:
    return consume(services(), "ingest", event, lambda body: ingest(services(), *created_object(body)))


def ingest(services: Services, bucket: str, key: str) -> None:
    if bucket == services.files.work_bucket:
        start_uploaded(services, key.removeprefix(UPLOADS))
        return
    # AWS does not say whether these events encode their keys. Starting a file twice makes one job, so try both.
    for candidate in dict.fromkeys((key, unquote_plus(key))):
        if candidate.startswith(INBOX) and not is_junk(candidate):
            _start_inbox_file(services, candidate)


def start_uploaded(services: Services, job_id: str) -> None:
    if file := services.files.look_up(services.files.work_bucket, upload_key(job_id)):
        services.jobs.mark_uploaded(job_id, file)
        services.queues.ask_split(job_id)


def _start_inbox_file(services: Services, key: str) -> None:
    file = services.files.look_up(services.files.documents_bucket, key)
    if file is None:
        return
    name = key.removeprefix(INBOX)
    owner, options = services.config.inbox.rule_for(name)
    job = services.jobs.create(
        Job(
            id=derived_job_id(file.uri, file.etag, file.modified),
            owner=owner,
            name=name,
            status="queued",
            settings=services.config.settings_for(options),
            file=file,
            source=file.uri,
            from_inbox=True,
        )
    )
    if job.status == "queued":
        logger.info("Started a file from the inbox", job_id=job.id)
        services.queues.ask_split(job.id)
