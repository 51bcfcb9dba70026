"""Taking a stopped job's pages back from RunPod, so that no more is spent on them."""

import time
from functools import partial

from lambdas.environment import Services, logger
from lambdas.stores.pages import Page
from lambdas.threads import in_threads
from pagefleet.runpod_api import RunpodError

_CANCELS_AT_ONCE = 10


def withdraw(services: Services, page: Page) -> None:
    if page.runpod_job:
        services.runpod.cancel(page.model, page.runpod_job)
    services.pages.release(page, page.retried())


def withdraw_job(services: Services, model: str, job_id: str, stop_at: float) -> bool:
    """Returns whether none is left. RunPod takes 100 cancels in ten seconds, so those being read go first."""
    pages = [page for page in services.pages.in_flight(model) if page.job_id == job_id]
    known = sorted((page for page in pages if page.runpod_job), key=lambda page: (page.first_submitted_at, page.number))
    for start in range(0, len(known), _CANCELS_AT_ONCE):
        try:
            in_threads(partial(withdraw, services), known[start : start + _CANCELS_AT_ONCE])
        except RunpodError as error:
            logger.warning("RunPod kept a stopped job's pages", job_id=job_id, cause=str(error))
            return False
        if time.monotonic() > stop_at:
            return False
    return len(known) == len(pages)
