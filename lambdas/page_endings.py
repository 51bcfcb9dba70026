"""The ways in which a page's turn at RunPod ends: with a result, with another turn, or with a named failure."""

import time

from pydantic import ValidationError

from lambdas.environment import Services, logger
from lambdas.stores.files import parse_reading_key, reading_key
from lambdas.stores.pages import Page
from pagefleet.results import PageResult, Reason, failed_page
from pagefleet.tasks import StoredPage

MOST_FAILURES = 3
_LARGEST_READING = 8 * 2**20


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


def accept_reading(services: Services, key: str, result: PageResult) -> None:
    job_id, number = parse_reading_key(key)
    services.pages.finish(job_id, number, key, result.status)
    # Asked after a duplicate too: whoever counted the last page may have died before asking.
    job = services.jobs.get(job_id)
    if job and job.ready_to_assemble:
        services.queues.ask_assemble(job_id)


def fail_page(services: Services, job_id: str, number: int, model: str, reason: Reason) -> None:
    logger.warning("Gave up on a page", job_id=job_id, page=number, code=reason.code)
    key, result = reading_key(job_id, number, None), failed_page(number, model, reason)
    services.files.put_work(key, StoredPage(job_id=job_id, result=result).model_dump_json().encode())
    accept_reading(services, key, result)


def retry_after_failure(services: Services, page: Page, cause: str) -> None:
    """For a turn that went wrong in a way that the page may have caused."""
    if page.failures + 1 < MOST_FAILURES:
        _requeue(services, page, page.failures + 1)
    else:
        message = f"{MOST_FAILURES} workers failed on this page; the last: {cause}. See the workers' logs."
        fail_page(services, page.job_id, page.number, page.model, Reason(code="worker_failed", message=message))


def retry_after_trouble(services: Services, page: Page, cause: str) -> None:
    """For trouble with the fleet, which uses up none of the page's attempts."""
    if time.time() - page.first_submitted_at < services.config.max_wait:
        _requeue(services, page, page.failures)
    else:
        message = f"No worker read this page within max_wait ({services.config.max_wait} s). {cause} Send it again."
        fail_page(services, page.job_id, page.number, page.model, Reason(code="fleet_unavailable", message=message))


def _requeue(services: Services, page: Page, failures: int) -> None:
    # The message goes first: a page that is queued with no message would never be found again.
    services.queues.queue_pages(page.model, page.job_id, [page.number], page.submission)
    services.pages.release(page, failures)
