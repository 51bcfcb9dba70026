"""Cancelling a stopped job's pages at RunPod, so that no more is spent on them."""

import time
from collections.abc import Callable, Collection
from functools import partial
from itertools import compress

from lambdas.model.page import Page
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services, logger
from pagefleet.cloud.runpod import RunpodError

# RunPod takes 20 cancels at once, and 100 in ten seconds.
_AT_ONCE = 10


def cancel_page(services: Services, page: Page) -> None:
    """Unless RunPod confirms it, the page stays in flight, and the sweep comes back to it in a minute."""
    if _cancel_unless_running(services, page):
        return
    assert page.runpod_job
    if not _cancel_running(services, page):
        services.pages.mark_alive(page, page.runpod_job)


def cancel_jobs(
    services: Services, model: str, job_ids: Collection[str], even_running: Collection[str], stop_at: float
) -> set[str]:
    """Returns the jobs that still have pages at RunPod.

    Queued pages go first, since each is a whole page saved. A running one is slow to cancel and mostly ends sooner by
    itself, so only those of the jobs in `even_running` are tried, until RunPod is slow with one.
    """
    pages = [page for page in services.pages.in_flight(model) if page.job_id in job_ids]
    # Workers take the oldest, so the newest are the queued ones.
    known = sorted((page for page in pages if page.runpod_job), key=lambda page: (page.submitted_at, page.number))
    gone: set[str] = set()

    def in_rounds(step: Callable[[Services, Page], bool], some: list[Page], *, until_one_stays: bool) -> None:
        for start in range(0, len(some), _AT_ONCE):
            chunk = some[start : start + _AT_ONCE]
            answers = in_threads(partial(step, services), chunk)
            gone.update(page.name for page in compress(chunk, answers))
            if time.monotonic() > stop_at or (until_one_stays and not all(answers)):
                return

    try:
        in_rounds(_cancel_unless_running, known[::-1], until_one_stays=False)
        if time.monotonic() <= stop_at:
            running = [page for page in known if page.job_id in even_running and page.name not in gone]
            in_rounds(_cancel_running, running, until_one_stays=True)
    except RunpodError as error:
        logger.warning("RunPod kept a stopped job's pages", model=model, cause=str(error))
    return {page.job_id for page in pages if page.name not in gone}


def _cancel_unless_running(services: Services, page: Page) -> bool:
    job = services.runpod.status(page.model, page.runpod_job) if page.runpod_job else None
    if job and job.alive and (job.running or page.shares_runpod_job or not services.runpod.cancel(page.model, job.id)):
        return False
    services.pages.release(page, page.retried())
    return True


def _cancel_running(services: Services, page: Page) -> bool:
    assert page.runpod_job
    if page.shares_runpod_job:
        return False
    try:
        is_over = services.runpod.cancel(page.model, page.runpod_job)
    except RunpodError as error:  # Slow cancels use up their own limit, which says nothing of RunPod's other calls.
        logger.warning("RunPod kept a stopped job's page", job_id=page.job_id, page=page.number, cause=str(error))
        return False
    if is_over:
        services.pages.release(page, page.retried())
    return is_over
