"""A redo: a child job reads some of a finished job's pages again, and merges them into its result.

Adding export formats is a redo that reads no page.
"""

import hashlib
import uuid
from collections.abc import Iterable

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job
from lambdas.pipeline.assemble.export import export, scratch_folder
from lambdas.pipeline.assemble.publish import remove_outdated, result_was_replaced, revise, revising, was_revised_by
from lambdas.pipeline.ingest import create_job
from lambdas.pipeline.reprocess.rerun import pass_on_reviews
from lambdas.services import Services, logger
from pagefleet.errors import DocumentError, PagefleetError
from pagefleet.exports.report.records import pages_in
from pagefleet.results.load import load_result
from pagefleet.results.merge import merge, options_for_redo, pages_to_redo
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.formats import SEARCHABLE_FILES
from pagefleet.schemas.jobs import RESULT_REPLACED, ExportRequest, RedoRequest
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageResult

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
    request_hash = hashlib.sha256(asked.encode()).hexdigest()
    if job.child_id != redo_id:
        _check_may_start(services, job)
    redo = services.jobs.get(redo_id) if idempotency_key else None
    if redo is None and job.child_id == redo_id:
        return  # It ended so long ago that it is erased.
    redo = redo or _create(services, job, request, redo_id, request_hash, batch_id)
    if redo.request_hash != request_hash or (redo.deleted_at and job.child_id != redo_id):
        raise PagefleetError("idempotency_conflict", "This Idempotency-Key was used for another request.")
    if job.child_id != redo_id:
        services.jobs.mark_child_deleted(job)  # One that was given up has not erased itself.
        if not services.jobs.attach_child(job, redo_id) and (services.jobs.get(job.id) or job).child_id != redo_id:
            services.jobs.mark_deleted(redo_id)
            raise PagefleetError(*_BUSY)
    services.queues.request_next_step(redo)


def _check_may_start(services: Services, job: Job) -> None:
    if not job.finished or services.jobs.running_child(job):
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
    request_hash: str,
    batch_id: str | None,
) -> Job:
    redo = ChildJob(
        **job.model_dump(include={"owner", "name", "settings", "file", "sha256"}),
        id=redo_id,
        status="queued",
        parent_id=job.id,
        request_hash=request_hash,
        batch_id=batch_id,
        low_priority=batch_id is not None,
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
    return create_job(services, redo, password)


def finish_redo(services: Services, redo: ChildJob, readings: Iterable[PageResult] | Reason) -> None:
    job = services.jobs.get(redo.parent_id)
    if job and job.child_id == redo.id and not job.deleted_at:
        try:
            outcome = readings if isinstance(readings, Reason) else _merge(services, job, redo, readings)
        except DocumentError as error:
            outcome = error.reason
            pass_on_reviews(services, job)
        services.jobs.end_redo(redo, outcome)
        logger.info("Finished a redo", job_id=job.id, error=outcome.code if isinstance(outcome, Reason) else None)
    services.jobs.mark_deleted(redo.id)


def _merge(services: Services, job: Job, redo: ChildJob, readings: Iterable[PageResult]) -> DocumentResult:
    with revising(services, job) as existing, temporary_spool() as pages, scratch_folder() as folder:
        services.files.download(existing, folder / "earlier")
        try:
            document = load_result(folder / "earlier", pages)
        except ValueError:
            raise DocumentError("not_a_result", "The job's document.json was changed, and cannot be opened.") from None
        if not was_revised_by(existing, redo.id):  # It was, if an attempt crashed after writing it.
            if not redo.exports_to_add:
                document = merge(document, pages, readings, redo.settings)
            names = export(services, _with_a_scan(services, job, redo), document, pages, folder)
            revise(services.files, existing, redo.id, folder, names)
        remove_outdated(services.files, existing, document)
    return document


def _with_a_scan(services: Services, job: Job, redo: ChildJob) -> ChildJob:
    """For the exports. If the scan is gone or locked, the result's searchable PDF shows the same pages."""
    files, name = services.files, next((name for name in SEARCHABLE_FILES if name in job.files), None)
    if name is None or job.file is None:
        return redo
    scan = None if job.has_password and not redo.has_password else files.look_up(job.file.bucket, job.file.key)
    if scan and scan.etag == job.file.etag and not scan.is_archived:
        return redo
    searchable = files.look_up(files.documents_bucket, f"{job.result_prefix}{name}")
    return redo.model_copy(update={"file": searchable, "has_password": False}) if searchable else redo
