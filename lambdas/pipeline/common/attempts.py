"""Ending an attempt at a page: carrying out what `model/retry_policy.py` decides."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from lambdas.model.job import Step, next_step
from lambdas.model.objects import isolation_marker_key
from lambdas.model.page import FinishedPage, Page
from lambdas.model.retry_policy import Accept, Conditions, GiveUp, Outcome, Retry, blame, decide
from lambdas.pipeline.common.metrics import emit, page_metrics
from lambdas.services import Services, logger
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from pagefleet.cloud.names import BACKLOG, NORMAL
from pagefleet.schemas.results import failed_page


def end_attempt(services: Services, page: Page, outcome: Outcome) -> None:
    if finished := retry_or_finish(services, page, outcome):
        count_pages(services, [finished])


def retry_or_finish(services: Services, page: Page, outcome: Outcome) -> FinishedPage | None:
    """A page that is finished is returned, and has yet to be counted."""
    blamed = blame(page, outcome)
    breaker_is_open = blamed is not None and services.fleets.note_failure(page.model, *blamed)
    match decide(page, outcome, Conditions(time.time(), services.config.max_wait, breaker_is_open)):
        case Accept(reading):
            return FinishedPage(page, reading.key, reading.result.status, page_metrics(reading.result))
        case GiveUp(reason):
            logger.warning("Gave up on a page", job_id=page.job_id, page=page.number, code=reason.code)
            return FinishedPage(page, reason, "failed", page_metrics(failed_page(page.number, page.model, reason)))
        case Retry(retries):
            if services.pages.release(page, retries):
                priority = BACKLOG if page.batch_id else NORMAL
                services.queues.queue_pages(page.model, priority, page.job_id, [page.number], RETRY_DELAY_SECONDS)
    return None


def count_pages(services: Services, pages: Sequence[FinishedPage]) -> None:
    """They are counted in one transaction. A job whose last page is among them is sent to assemble."""
    distinct = list({one.page.name: one for one in reversed(pages)}.values())
    if not services.pages.finish(*distinct):  # One of them was counted before, or its job has ended.
        distinct = [one for one in distinct if len(distinct) > 1 and services.pages.finish(one)]
    metrics = defaultdict[str, Counter[str]](Counter)
    for one in distinct:
        metrics[one.page.model].update(one.metrics)
    for model, values in metrics.items():
        emit(services.config.stage, model, values)
    # After a duplicate too: whoever counted the last page may have crashed before this.
    jobs = services.jobs.get_many(one.page.job_id for one in pages).values()
    services.queues.request_next_step(*(job for job in jobs if next_step(job) is Step.ASSEMBLE))


def began_in_isolation(services: Services, page: Page) -> bool:
    marker = isolation_marker_key(page.job_id, page.number, page.submission)
    return page.needs_isolation and services.files.has_work(marker)
