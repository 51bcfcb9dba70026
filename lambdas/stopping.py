"""Taking a stopped job's pages back from RunPod, so that no more is spent on them."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lambdas.environment import Services, logger
from lambdas.stores.pages import Page
from lambdas.stores.queues import BATCH
from pagefleet.runpod_api import RunpodError


def withdraw(services: Services, page: Page) -> None:
    if page.runpod_job:
        services.runpod.cancel(page.model, page.runpod_job)
    services.pages.release(page, page.retried())


def withdraw_job(services: Services, model: str, job_id: str, stop_at: float) -> None:
    """RunPod takes 100 cancels in ten seconds. The sweep withdraws whatever is left."""
    pages = [page for page in services.pages.in_flight(model) if page.job_id == job_id and page.runpod_job]
    with ThreadPoolExecutor(BATCH) as threads:
        for start in range(0, len(pages), BATCH):
            try:
                list(threads.map(partial(withdraw, services), pages[start : start + BATCH]))
            except RunpodError as error:
                logger.warning("RunPod kept a stopped job's pages", job_id=job_id, cause=str(error))
                return
            if time.monotonic() > stop_at:
                return
