"""Building a job's result, once its pages are all read or it has been stopped."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from lambdas.model.job import ChildJob, Job, Step
from lambdas.model.objects import password_key
from lambdas.model.page import Page
from lambdas.pipeline.assemble.export import scratch_folder
from lambdas.pipeline.common.readings import InvalidReadingError, load_reading
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.reprocess.fallback import awaits_fallback, merge_fallbacks
from lambdas.pipeline.reprocess.redo import finish_redo
from lambdas.pipeline.reprocess.rerun import pages_read, write_result
from lambdas.pipeline.reprocess.reuse import load_copy, note_reusable
from lambdas.services import Services, logger
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.results.assembly import CANCELLED, assemble
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.page_ranges import select_pages
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PASSED_OVER_KEY, PageResult, failed_page

# A dense page takes several megabytes as objects, and this process may never return memory to the system.
_MOST_PAGES_HELD, _MB_FOR_A_PAGE = 32, 64
_SUPERSEDED = Reason(code=CANCELLED.code, message="The file was replaced in the inbox before this page was read.")


def build_result(services: Services, job: Job, is_poison: bool) -> Job | None:
    """Returns the job if it has finished it."""
    if awaits_fallback(services, job):
        return None
    facts = job.facts()
    if is_poison and not facts.error:
        message = (
            "Putting the pages together ran out of time or memory again and again. Read the file in parts (pages)."
        )
        facts.error = Reason(code="assembly_failed", message=message)
    if isinstance(job, ChildJob):
        finish_redo(services, job, facts.error or _results(services, job))
        return None
    with temporary_spool() as pages, scratch_folder() as folder:
        is_copy = bool(job.copy_of) and not facts.error
        if is_copy and not load_copy(services, job, pages, folder):
            _read_after_all(services, job)
            return None
        for page in () if facts.error or is_copy else _results(services, job):
            pages.add(page)
        fallbacks = [] if is_copy else merge_fallbacks(services, job, pages, partial(_results, services))
        if fallbacks is None:
            return None
        run = assemble(facts, pages.summaries, job.stop_reason)
        run.reused_from = job.copy_of if is_copy else None
        read = pages_read(job, run)
        written = write_result(services, job.model_copy(update={"error": facts.error}), run, pages, folder)
    if written is None:
        _read_after_all(services, job)
        return None
    document, prefix = written
    note_reusable(services, job, document)
    finished = services.jobs.mark_finished(document, prefix, read)
    # Not earlier, since another attempt would need it. If we crash here, our message comes again.
    forget_password(services, job)
    for fallback in fallbacks:
        services.jobs.mark_deleted(fallback.id)
    logger.info("Finished a job", job_id=job.id, status=document.status, pages=document.summary.pages)
    return finished


def _read_after_all(services: Services, job: Job) -> None:
    # Under split's lease, or a split that is just ending would mark the new pages as queued.
    with services.leases.hold(f"{Step.SPLIT}#{job.id}", TIMEOUT_SECONDS["split"]):
        services.jobs.mark_nothing_to_reuse(job)
    services.queues.request_next_step(services.jobs.get(job.id))


def forget_password(services: Services, job: Job) -> None:
    if job.has_password:
        services.files.delete_work(password_key(job.id))


def _results(services: Services, job: Job) -> Iterator[PageResult]:
    """One for each page that it was to read, whatever the table holds. A stopped job accounts for every page."""
    known = {page.number: page for page in services.pages.of_job(job.id)}
    numbers = select_pages(job.settings.pages, job.page_count or 0) if job.stop_reason else job.page_numbers()
    pages = [known.get(number) or Page(job_id=job.id, number=number, model=job.settings.model) for number in numbers]
    held = min(_MOST_PAGES_HELD, services.config.lambda_memory_mb // _MB_FOR_A_PAGE)
    for start in range(0, len(pages), held):
        yield from in_threads(partial(_result_of, services, job), pages[start : start + held])


def _result_of(services: Services, job: Job, page: Page) -> PageResult:
    result = _reading_or_failure(services, job, page)
    if page.text_layer_passed_over:
        result.diagnostics[PASSED_OVER_KEY] = page.text_layer_passed_over
    return result


def _reading_or_failure(services: Services, job: Job, page: Page) -> PageResult:
    if page.failure:
        return failed_page(page.number, page.model, page.failure)
    # A stopped job also keeps what was read but not yet counted.
    with suppress(InvalidReadingError):
        if (page.submission or page.reading_key) and (
            result := load_reading(services, page.reading_key or page.latest_reading_key)
        ):
            return result
    if page.state == "done" or job.stop_reason is None:
        return failed_page(page.number, page.model, services.files.expired("This page's result").reason)
    unread = failed_page(page.number, page.model, _SUPERSEDED if job.is_superseded else job.stop_reason)
    return unread.model_copy(update={"status": "not_read"}) if job.stop_reason.code == CANCELLED.code else unread
