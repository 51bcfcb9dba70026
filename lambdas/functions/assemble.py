"""A job's last step. Its pages are in, or it was stopped: write its result. Or it was deleted: erase it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from lambdas.functions._sqs import consume, work_on_job
from lambdas.model.job import Job
from lambdas.pipeline import batches
from lambdas.pipeline.assemble.export import export, scratch_folder
from lambdas.pipeline.assemble.notify import announce_batch, announce_job
from lambdas.pipeline.assemble.publish import publish
from lambdas.pipeline.delete import erase
from lambdas.pipeline.readings import InvalidReadingError, load_reading
from lambdas.pipeline.reprocess.fallback import take_in_fallbacks
from lambdas.pipeline.reprocess.redoing import finish_redo
from lambdas.pipeline.reprocess.reuse import load_earlier, reuse_id
from lambdas.services import Services, logger, services
from lambdas.stores.files import password_key
from lambdas.stores.pages import Page
from lambdas.stores.queues import BatchMessage, JobMessage
from lambdas.threads import in_threads
from pagefleet.results.assembly import CANCELLED, assemble
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.page_ranges import select_pages
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, failed_page

# A dense page takes several megabytes as objects, and what this process has once held it may not give back.
_MOST_PAGES_HELD, _MB_FOR_A_PAGE = 32, 64


def handler(event: dict[str, Any], _context: object) -> Any:
    services().invocation.begin()
    return consume(services(), "assemble", event, partial(_handle, services()))


def _handle(services: Services, body: str) -> None:
    """A batch's steps come here too: a function of their own would not fit a new account's concurrency."""
    if "batch_id" in (message := json.loads(body)):
        batch_id = BatchMessage.model_validate(message).batch_id
        batches.step(services, batch_id)
        announce_batch(services, batch_id)
    elif job := services.jobs.get(JobMessage.model_validate(message).job_id):
        finish(services, job)
        announce_job(services, job.id)
        if job.redo_of:
            announce_job(services, job.redo_of)


def finish(services: Services, job: Job) -> None:
    if job.finished:
        _forget_password(services, job)
    if not (job.deleted_at or job.ready_to_assemble):
        return
    if job.is_fallback and job.redo_of and not job.deleted_at:
        owner = services.jobs.get(job.redo_of)
        if owner and owner.is_running:
            finish(services, owner)
            return
        services.jobs.mark_deleted(job.id)
    worked = work_on_job(services, "assemble", job.id, partial(_finish, services))
    if worked and job.batch_id and (batch := services.batches.get(job.batch_id)) and batch.nearly_done:
        services.queues.ask_batch(batch.id)
    # A delete that came meanwhile was turned away by our lease.
    if worked and not job.deleted_at and (now := services.jobs.get(job.id)) and now.deleted_at:
        work_on_job(services, "assemble", job.id, partial(_finish, services))


def _finish(services: Services, job: Job, deadly: bool) -> None:
    if job.deleted_at:
        erase(services, job)
        return
    if not job.ready_to_assemble or services.jobs.awaits_fallback(job):
        return
    facts = job.facts()
    if deadly and not facts.error:
        message = (
            "Putting the pages together ran out of time or memory again and again. Read the file in parts (pages)."
        )
        facts.error = Reason(code="assembly_failed", message=message)
    if job.redo_of:
        finish_redo(services, job, facts.error or _results(services, job))
        return
    with temporary_spool() as pages, scratch_folder() as folder:
        is_copy = bool(job.copy_of) and not facts.error
        if is_copy and not load_earlier(services, job, pages, folder):
            services.jobs.mark_copy(job.id, None)
            (services.queues.ask_assemble if job.stopped else services.queues.ask_split)(job.id)
            return
        for page in () if facts.error or is_copy else _results(services, job):
            pages.add(page)
        fallbacks = take_in_fallbacks(services, job, pages, partial(_results, services))
        if fallbacks is None:
            return
        document = assemble(facts, pages.summaries, job.ending)
        document.reused_from = job.copy_of if is_copy else None
        prefix = publish(services, job, folder, export(services, job, document, pages, folder))
    if document.status == "complete" and job.sha256:
        services.reusable.note(reuse_id(job, job.sha256), job.id)
    services.jobs.mark_finished(document, prefix)
    _forget_password(services, job)  # Not before: another try would need it. If we die here, our message comes again.
    for fallback in fallbacks:
        services.jobs.mark_deleted(fallback.id)
    logger.info("Finished a job", job_id=job.id, status=document.status, pages=document.summary.pages)


def _forget_password(services: Services, job: Job) -> None:
    if job.has_password:
        services.files.delete_work(password_key(job.id))


def _results(services: Services, job: Job) -> Iterator[PageResult]:
    """One for each page that was asked for, whatever the table holds."""
    known = {page.number: page for page in services.pages.of_job(job.id)}
    numbers = select_pages(job.settings.pages, job.page_count or 0)
    pages = [known.get(number) or Page(job_id=job.id, number=number, model=job.settings.model) for number in numbers]
    held = min(_MOST_PAGES_HELD, services.config.lambda_memory_mb // _MB_FOR_A_PAGE)
    for start in range(0, len(pages), held):
        yield from in_threads(partial(_result_of, services, job), pages[start : start + held])


def _result_of(services: Services, job: Job, page: Page) -> PageResult:
    if page.failure:
        return failed_page(page.number, page.model, page.failure)
    # A stopped job also keeps what was read but not yet counted.
    with suppress(InvalidReadingError):
        if (page.submission or page.reading_key) and (
            result := load_reading(services, page.reading_key or page.latest_reading_key)
        ):
            return result
    if page.state == "done" or job.ending is None:
        return failed_page(page.number, page.model, services.files.expired("This page's result").reason)
    unread = failed_page(page.number, page.model, job.ending)
    return unread.model_copy(update={"status": "not_read"}) if job.ending.code == CANCELLED.code else unread
