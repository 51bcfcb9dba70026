"""Every minute: ask RunPod about overdue pages, since a job that fails writes nothing, and wake dispatch."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from lambdas.environment import Services, logger, services
from lambdas.page_endings import (
    InvalidReadingError,
    load_reading,
    retry_after_failure,
    retry_after_trouble,
    take_reading,
)
from lambdas.stores.files import reading_key
from lambdas.stores.pages import Page
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from lambdas.stores.runpod import RunpodJob
from pagefleet.runpod_api import RunpodError
from pagefleet.tasks import FLEET_TROUBLE

_WORKING_SECONDS = 35
_CHECKS_AT_ONCE = 10


def handler(_event: object, _context: object) -> None:
    sweep(services(), time.time())


def sweep(services: Services, now: float) -> None:
    stop_at = time.monotonic() + _WORKING_SECONDS
    for model in services.config.models:
        services.queues.wake_dispatch(model)
    overdue = [page for model in services.config.models for page in services.pages.in_flight(model, due_before=now)]
    throttled = threading.Event()
    with ThreadPoolExecutor(_CHECKS_AT_ONCE) as threads:
        ended = list(threads.map(partial(_check, services, stop_at, throttled), overdue))
    for model in {page.model for page, has_ended in zip(overdue, ended, strict=True) if has_ended}:
        services.queues.wake_dispatch(model, RETRY_DELAY_SECONDS + 1)


def _check(services: Services, stop_at: float, throttled: threading.Event, page: Page) -> bool:
    """Returns whether the page's job has ended."""
    if time.monotonic() > stop_at or throttled.is_set():
        return False
    try:
        # No id means that dispatch died between claiming the page and noting RunPod's answer.
        job = services.runpod.status(page.model, page.runpod_job) if page.runpod_job else None
    except RunpodError as error:
        logger.warning("RunPod gave no status", model=page.model, cause=str(error))
        if error.status == 429:  # Its limits are for ten seconds, so the next sweep is late enough.
            throttled.set()
        if time.time() - page.first_submitted_at >= services.config.max_wait:
            retry_after_trouble(services, page, str(error))
        return False
    if job and job.alive:
        services.pages.mark_alive(page, job.id)
        return False
    if not _accept_unannounced_result(services, page):
        _retry(services, page, job)
    return True


def _accept_unannounced_result(services: Services, page: Page) -> bool:
    key = reading_key(page.job_id, page.number, page.submission)
    with suppress(InvalidReadingError):
        if result := load_reading(services, key):
            take_reading(services, page, key, result)
            return True
    return False


def _retry(services: Services, page: Page, job: RunpodJob | None) -> None:
    logger.info("A page's job ended with no result", job_id=page.job_id, page=page.number, status=job and job.status)
    if job is None or job.status == "CANCELLED":
        retry_after_trouble(services, page, "RunPod dropped its job, as it does when no GPU is to be had.")
    elif str(job.error).startswith(FLEET_TROUBLE):
        services.fleets.note_failure(page.model, page.name, FLEET_TROUBLE)
        retry_after_trouble(services, page, f"The last worker said: {str(job.error)[len(FLEET_TROUBLE) + 2 : 500]}")
    else:
        # RunPod's error may be a traceback that holds the page's URLs, so only its job is named.
        retry_after_failure(services, page, f"RunPod job {job.id} ended as {job.status} with no result")
