"""The ways in which a page's turn at RunPod ends: with a result, with another turn, or with a named failure."""

import time

from pydantic import ValidationError

from lambdas.environment import Services, logger
from lambdas.metrics import emit, page_metrics
from lambdas.stores.files import parse_reading_key, reading_key
from lambdas.stores.pages import Page
from pagefleet.deployment import NORMAL
from pagefleet.results import PageResult, Reason, failed_page
from pagefleet.tasks import StoredPage

MOST_FAILURES = 3
_LARGEST_READING = 8 * 2**20
# The page says nothing about these, so it gets another turn, and each page counts towards a pause.
_WORKERS_FAULTS = ("server_error", "engine_error", "engine_not_installed")
# A page may cause these. Each document counts once, so that a bad one cannot pause the model for everyone.
_ANYONES_FAULTS = ("empty_reply", "no_markup", "loop", "page_timeout", "page_crashed")


class InvalidReadingError(Exception):
    """What a worker wrote is not a result of the page that it was given."""


def load_reading(services: Services, key: str) -> PageResult | None:
    content = services.files.get_work(key, _LARGEST_READING)
    if content is None:
        return None
    try:
        stored = StoredPage.model_validate_json(content)
    except ValidationError:
        raise InvalidReadingError(key) from None
    if (stored.job_id, stored.result.page) != parse_reading_key(key):
        raise InvalidReadingError(key)
    return stored.result


def take_reading(services: Services, page: Page, key: str, result: PageResult) -> bool:
    """Returns whether the page is done. A failure that may be the fleet's does not end it at once."""
    code = result.reasons[0].code if result.status == "failed" and result.reasons else None
    if page.state != "done" and code in (*_WORKERS_FAULTS, *_ANYONES_FAULTS):
        if page.state != "submitted" or key != reading_key(page.job_id, page.number, page.submission):
            return False
        blameless = code in _WORKERS_FAULTS
        pausing = services.fleets.note_failure(page.model, page.name if blameless else page.job_id, code)
        if blameless and pausing and _may_wait(services, page):
            _requeue(services, page, page.failures)
            return False
        if (blameless or pausing) and page.failures + 1 < MOST_FAILURES:
            _requeue(services, page, page.failures + 1)
            return False
    _accept(services, page.model, key, result)
    return True


def _accept(services: Services, model: str, key: str, result: PageResult) -> None:
    job_id, number = parse_reading_key(key)
    if services.pages.finish(job_id, number, key, result.status):
        emit(services.config.stage, model, page_metrics(result))
    # Asked after a duplicate too: whoever counted the last page may have died before asking.
    job = services.jobs.get(job_id)
    if job and job.ready_to_assemble:
        services.queues.ask_assemble(job_id)


def fail_page(services: Services, job_id: str, number: int, model: str, reason: Reason) -> None:
    logger.warning("Gave up on a page", job_id=job_id, page=number, code=reason.code)
    key, result = reading_key(job_id, number, None), failed_page(number, model, reason)
    services.files.put_work(key, StoredPage(job_id=job_id, result=result).model_dump_json().encode())
    _accept(services, model, key, result)


def retry_after_failure(services: Services, page: Page, cause: str) -> None:
    """For a turn that went wrong in a way that the page may have caused."""
    services.fleets.note_failure(page.model, page.job_id, "worker_failed")
    if page.failures + 1 < MOST_FAILURES:
        _requeue(services, page, page.failures + 1)
    else:
        message = f"{MOST_FAILURES} workers failed on this page; the last: {cause}. See the workers' logs."
        fail_page(services, page.job_id, page.number, page.model, Reason(code="worker_failed", message=message))


def retry_after_trouble(services: Services, page: Page, cause: str) -> None:
    """For trouble with the fleet, which uses up none of the page's attempts."""
    if _may_wait(services, page):
        _requeue(services, page, page.failures)
    else:
        message = f"No worker read this page within max_wait ({services.config.max_wait} s). {cause} Send it again."
        fail_page(services, page.job_id, page.number, page.model, Reason(code="fleet_unavailable", message=message))


def _may_wait(services: Services, page: Page) -> bool:
    return time.time() - page.first_submitted_at < services.config.max_wait


def _requeue(services: Services, page: Page, failures: int) -> None:
    # The message goes first: a page that is queued with no message would never be found again.
    services.queues.queue_pages(page.model, NORMAL, page.job_id, [page.number], page.submission)
    services.pages.release(page, failures)
