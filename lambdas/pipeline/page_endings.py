"""The ways in which a page's turn at RunPod ends: with a result, with another turn, or with a named failure."""

import time

from lambdas.metrics import emit, page_metrics
from lambdas.services import Services, logger
from lambdas.stores.files import turn_key
from lambdas.stores.pages import Page, Retries
from pagefleet.cloud.names import BACKLOG, NORMAL
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, failed_page
from pagefleet.schemas.worker import Deadlines

MOST_FAILURES = 3
# For a page whose jobs keep ending before its turn has even begun.
_MOST_LOST_TURNS = 30
# The page says nothing about these, so it gets another turn, and each page counts towards a pause.
_WORKERS_FAULTS = ("server_error", "engine_error", "engine_not_installed")
# A page may cause these. Each document counts once, so that a bad one cannot pause the model for everyone.
_ANYONES_FAULTS = ("empty_reply", "no_markup", "loop", "page_timeout", "page_crashed")


def take_reading(services: Services, page: Page, key: str, result: PageResult) -> bool:
    """Returns whether the page is done. A failure that may be the fleet's does not end it at once."""
    code = result.reasons[0].code if result.status == "failed" else None
    if page.state != "done" and code in (*_WORKERS_FAULTS, *_ANYONES_FAULTS):
        if page.state != "submitted" or key != page.latest_reading_key:
            return False
        blameless = code in _WORKERS_FAULTS
        pausing = services.fleets.note_failure(page.model, page.name if blameless else page.job_id, code)
        if blameless and pausing and may_wait(services, page):
            _requeue(services, page, page.retried())
            return False
        if (blameless or pausing) and page.failures + 1 < MOST_FAILURES:
            _requeue(services, page, page.retried(failures=1))
            return False
    _finish(services, page, result, key)
    return True


def fail_page(services: Services, page: Page, reason: Reason) -> None:
    logger.warning("Gave up on a page", job_id=page.job_id, page=page.number, code=reason.code)
    _finish(services, page, failed_page(page.number, page.model, reason), reason)


def _finish(services: Services, page: Page, result: PageResult, outcome: str | Reason) -> None:
    if services.pages.finish(page, outcome, result.status):
        emit(services.config.stage, page.model, page_metrics(result))
    # Asked after a duplicate too: whoever counted the last page may have died before asking.
    job = services.jobs.get(page.job_id)
    if job and job.ready_to_assemble:
        services.queues.ask_assemble(job.id)


def retry_after_failure(services: Services, page: Page, cause: str, *, own_fault: bool = False) -> None:
    """For a turn that ended with no result, as when its worker died.

    Any of that worker's pages may be the cause. So each is next read alone, and notes in S3 when that begins. Only
    the first such ending, and those after that note, count against it.
    """
    began_alone = _began_alone(services, page)
    retries = page.retried(failures=int(own_fault or began_alone or not page.alone), lost_turns=1)
    if page.alone or own_fault:
        services.fleets.note_failure(page.model, page.name if own_fault else page.job_id, "worker_failed")
    # The first death may have been another page's doing, so it never is the last.
    has_turns = retries.failures < MOST_FAILURES or not (own_fault or began_alone)
    if has_turns and retries.lost_turns < _MOST_LOST_TURNS:
        _requeue(services, page, retries)
        return
    alone = ", the last with no other page beside it" if began_alone else ""
    message = f"Workers failed on this page {retries.lost_turns} times{alone}: {cause}. See the workers' logs."
    fail_page(services, page, Reason(code="worker_failed", message=message))


def retry_after_loss(services: Services, page: Page) -> None:
    """For a job that RunPod no longer has. It may have gone with a worker that it killed, or in the pause after."""
    has_expired = time.time() - page.submitted_at >= Deadlines(services.config.models[page.model].page_seconds).ttl
    if _began_alone(services, page):
        retry_after_failure(services, page, "its job was gone after it had begun")
    elif has_expired or not may_wait(services, page):
        retry_after_trouble(services, page, "RunPod dropped its job, as it does when no GPU is to be had.")
    else:
        _requeue(services, page, page.retried(vanished=1))


def _began_alone(services: Services, page: Page) -> bool:
    return page.alone and services.files.has_work(turn_key(page.job_id, page.number, page.submission))


def retry_after_trouble(services: Services, page: Page, cause: str) -> None:
    """For trouble with the fleet, which uses up none of the page's attempts."""
    if may_wait(services, page):
        _requeue(services, page, page.retried())
    else:
        message = f"No worker read this page within max_wait ({services.config.max_wait} s). {cause} Redo it."
        fail_page(services, page, Reason(code="fleet_unavailable", message=message))


def may_wait(services: Services, page: Page) -> bool:
    return time.time() - page.first_submitted_at < services.config.max_wait


def _requeue(services: Services, page: Page, retries: Retries) -> None:
    if services.pages.release(page, retries):
        services.queues.queue_pages(
            page.model, BACKLOG if page.batch_id else NORMAL, page.job_id, [page.number], after_a_pause=True
        )
