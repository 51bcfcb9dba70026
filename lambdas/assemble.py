"""A job's pages are all in, or its file was refused: write its text and diagnostics, and finish it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from lambdas.consuming import consume, work_on_job
from lambdas.environment import Services, logger, services
from lambdas.page_endings import InvalidReadingError, load_reading
from lambdas.publishing import publish
from lambdas.stores.jobs import Job
from lambdas.stores.pages import Page
from lambdas.stores.queues import JobMessage
from pagefleet.assembly import assemble
from pagefleet.results import PageResult, Reason, failed_page

_FETCHES_AT_ONCE = 16


def handler(event: dict[str, Any], _context: object) -> Any:
    return consume(
        services(), "assemble", event, lambda body: finish(services(), JobMessage.model_validate_json(body).job_id)
    )


def finish(services: Services, job_id: str) -> None:
    work_on_job(services, "assemble", job_id, partial(_finish, services))


def _finish(services: Services, job: Job, deadly: bool) -> None:
    if not job.ready_to_assemble:
        return
    facts = job.facts()
    if deadly and not facts.error:
        message = "Putting the pages together ran out of time or memory, twice. Read the file in parts (pages)."
        facts.error = Reason(code="assembly_failed", message=message)
    with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
        pages = [] if facts.error else list(threads.map(partial(_result_of, services), services.pages.of_job(job.id)))
    document = assemble(facts, pages)
    services.jobs.mark_finished(document, publish(services.files, job, document))
    logger.info("Finished a job", job_id=job.id, status=document.status, pages=document.summary.pages)


def _result_of(services: Services, page: Page) -> PageResult:
    with suppress(InvalidReadingError):
        if page.reading_key and (result := load_reading(services, page.reading_key)):
            return result
    message = "This page's result was gone from the work bucket before the document was done. Send the file again."
    return failed_page(page.number, page.model, Reason(code="result_lost", message=message))
