"""Starting a redo of a finished job. More exports are a redo that reads no page."""

import hashlib
import uuid

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.pipeline.assemble.publish import result_was_replaced
from lambdas.services import Services
from lambdas.stores.files import password_key
from pagefleet.errors import PagefleetError
from pagefleet.exports.report.records import pages_in
from pagefleet.results.merge import options_for_redo, pages_to_redo
from pagefleet.schemas.jobs import RESULT_REPLACED, ExportRequest, RedoRequest
from pagefleet.schemas.page_ranges import format_ranges

_BUSY = "not_finished", "The job, or a redo of it, is still running. Ask again when it is done."


def start_redo(
    services: Services,
    job: Job,
    request: RedoRequest | ExportRequest,
    idempotency_key: str | None,
    batch_id: str | None = None,
) -> None:
    redo_id = derived_id(job.id, "redo", idempotency_key) if idempotency_key else uuid.uuid4().hex
    asked = request.model_dump_json(exclude={"password": True, "options": {"password"}})
    fingerprint = hashlib.sha256(asked.encode()).hexdigest()
    if job.redo_id != redo_id:
        _check_may_start(services, job)
    redo = services.jobs.get(redo_id) if idempotency_key else None
    if redo is None and job.redo_id == redo_id:
        return  # It ended so long ago that it is erased.
    redo = redo or _create(services, job, request, redo_id, fingerprint, batch_id)
    if redo.fingerprint != fingerprint or (redo.deleted_at and job.redo_id != redo_id):
        raise PagefleetError("idempotency_conflict", "This Idempotency-Key was used for another request.")
    if job.redo_id != redo_id:
        if job.redo_id:
            services.jobs.mark_deleted(job.redo_id)  # One that was given up has not erased itself.
        if not services.jobs.begin_redo(job, redo_id) and (services.jobs.get(job.id) or job).redo_id != redo_id:
            services.jobs.mark_deleted(redo_id)
            raise PagefleetError(*_BUSY)
    (services.queues.ask_assemble if redo.exports_to_add else services.queues.ask_split)(redo_id)


def _check_may_start(services: Services, job: Job) -> None:
    if not job.finished or services.jobs.running_redo(job):
        raise PagefleetError(*_BUSY)
    if not (job.result_prefix and job.pages_done):
        raise PagefleetError("nothing_to_redo", "The job has no pages, since its file was not read. Send it again.")
    if result_was_replaced(services.files, job):
        raise PagefleetError(*RESULT_REPLACED)


def _create(
    services: Services,
    job: Job,
    request: RedoRequest | ExportRequest,
    redo_id: str,
    fingerprint: str,
    batch_id: str | None,
) -> Job:
    redo = Job(
        **job.model_dump(include={"owner", "name", "settings", "file", "sha256"}),
        id=redo_id,
        status="queued",
        redo_of=job.id,
        fingerprint=fingerprint,
        batch_id=batch_id,
        unhurried=batch_id is not None,
    )
    if isinstance(request, RedoRequest):
        options, password = request.options, request.options.password
        pages = pages_to_redo(
            options.pages, format_ranges([number for number, _ in pages_in(job.flags)]), job.page_count
        )
        redo.settings = services.config.settings_for(options_for_redo(options, job.settings))
        redo.settings.pages, redo.settings.fallback = pages, None
    elif job.error:
        raise PagefleetError("nothing_to_redo", "The job failed, so it has no text to export. Redo it first.")
    else:
        redo.status, redo.pages_total, redo.split_done = "running", 0, True
        redo.exports_to_add, password = list(request.formats), request.password
    if password:
        services.files.put_work(password_key(redo_id), password.encode())
        redo.has_password = True
    return services.jobs.create(redo)
