"""Ending an attempt at a page: carrying out what `model/retry_policy.py` decides."""

import time

from lambdas.model.job import Step, next_step
from lambdas.model.objects import isolation_marker_key
from lambdas.model.page import Page
from lambdas.model.retry_policy import Accept, Conditions, GiveUp, Outcome, Retry, blame, decide
from lambdas.pipeline.common.metrics import emit, page_metrics
from lambdas.services import Services, logger
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from pagefleet.cloud.names import BACKLOG, NORMAL
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, failed_page


def end_attempt(services: Services, page: Page, outcome: Outcome) -> bool:
    """Returns whether the page is done."""
    blamed = blame(page, outcome)
    breaker_is_open = blamed is not None and services.fleets.note_failure(page.model, *blamed)
    match decide(page, outcome, Conditions(time.time(), services.config.max_wait, breaker_is_open)):
        case Accept(reading):
            _finish(services, page, reading.result, reading.key)
            return True
        case GiveUp(reason):
            logger.warning("Gave up on a page", job_id=page.job_id, page=page.number, code=reason.code)
            _finish(services, page, failed_page(page.number, page.model, reason), reason)
            return True
        case Retry(retries):
            if services.pages.release(page, retries):
                priority = BACKLOG if page.batch_id else NORMAL
                services.queues.queue_pages(page.model, priority, page.job_id, [page.number], RETRY_DELAY_SECONDS)
    return False


def began_in_isolation(services: Services, page: Page) -> bool:
    marker = isolation_marker_key(page.job_id, page.number, page.submission)
    return page.needs_isolation and services.files.has_work(marker)


def _finish(services: Services, page: Page, result: PageResult, key_or_reason: str | Reason) -> None:
    if services.pages.finish(page, key_or_reason, result.status):
        emit(services.config.stage, page.model, page_metrics(result))
    # After a duplicate too: whoever counted the last page may have crashed before this.
    job = services.jobs.get(page.job_id)
    if job and next_step(job) is Step.ASSEMBLE:
        services.queues.request_next_step(job)
