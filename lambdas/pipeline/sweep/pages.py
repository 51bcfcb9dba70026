"""Pages that have been at RunPod for a while. A crashed worker writes nothing, so RunPod must be asked."""

import time
from contextlib import suppress
from functools import cache

from lambdas.model.objects import page_key
from lambdas.model.page import Page
from lambdas.model.retry_policy import (
    Conditions,
    Crashed,
    FleetFault,
    Outcome,
    Read,
    Unreadable,
    Vanished,
    is_within_max_wait,
)
from lambdas.pipeline.common.attempts import began_in_isolation, end_attempt
from lambdas.pipeline.common.readings import InvalidReadingError, load_reading
from lambdas.pipeline.dispatch.cancel import cancel_page
from lambdas.pipeline.sweep.each import check_each
from lambdas.services import Services, logger
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from lambdas.stores.runpod import RunpodJob
from pagefleet.cloud.runpod import RunpodError
from pagefleet.schemas.worker import Deadlines, WorkerError, WorkerErrorCode

# A worker of an older image finds a job of several pages invalid.
_TRIP_THE_BREAKER = (WorkerErrorCode.FLEET_TROUBLE, WorkerErrorCode.INVALID_TASK)
_NOT_THE_PAGES_FAULT = (*_TRIP_THE_BREAKER, WorkerErrorCode.WRONG_ENGINE, WorkerErrorCode.LOCK_TIMEOUT)


def check_pages(services: Services, stop_at: float) -> None:
    job_of = cache(services.jobs.get)
    ended: set[str] = set()
    throttled: set[str] = set()

    def check(page: Page) -> None:
        if page.model in throttled:
            return
        try:
            if (job := job_of(page.job_id)) is None or job.is_stopped:
                cancel_page(services, page)
            elif _end_if_over(services, page):
                ended.add(page.model)
        except RunpodError as error:
            logger.warning("RunPod gave no status", model=page.model, cause=str(error))
            if error.status == 429:  # Its rate limits are for ten seconds, so the next sweep is late enough.
                throttled.add(page.model)
            if reading := _uncollected_reading(services, page):
                end_attempt(services, page, reading)
            elif not is_within_max_wait(page, Conditions(time.time(), services.config.max_wait)):
                end_attempt(services, page, FleetFault(str(error)))

    now = time.time()
    overdue = [page for model in services.config.models for page in services.pages.in_flight(model, due_before=now)]
    check_each(sorted(overdue, key=lambda page: page.due_at), check, stop_at)
    for model in ended:
        services.queues.wake_dispatch(model, RETRY_DELAY_SECONDS + 1)


def _end_if_over(services: Services, page: Page) -> bool:
    # No id means that dispatch crashed between claiming the page and recording RunPod's answer.
    job = services.runpod.status(page.model, page.runpod_job) if page.runpod_job else None
    if job and job.alive:
        services.pages.mark_alive(page, job.id)
        return False
    end_attempt(services, page, _uncollected_reading(services, page) or _why_no_result(services, page, job))
    return True


def _uncollected_reading(services: Services, page: Page) -> Read | None:
    with suppress(InvalidReadingError):
        if result := load_reading(services, page.latest_reading_key):
            return Read(page.latest_reading_key, result)
    return None


def _why_no_result(services: Services, page: Page, job: RunpodJob | None) -> Outcome:
    logger.info("A page's job ended with no result", job_id=page.job_id, page=page.number, status=job and job.status)
    if job is None or job.status == "CANCELLED":
        if began_in_isolation(services, page):
            return Crashed("its job was gone after it had begun", began_in_isolation=True)
        ttl = Deadlines(services.config.models[page.model].page_seconds).ttl
        return Vanished(has_expired=time.time() - page.submitted_at >= ttl)
    error = WorkerError.parse(str(job.error))
    if error is None or error.code not in _NOT_THE_PAGES_FAULT:
        # RunPod's error may be a traceback that holds the page's URLs, so only its job is named.
        cause = f"RunPod job {job.id} ended as {job.status} with no result"
        return Crashed(cause, began_in_isolation(services, page))
    if not services.files.has_work(page_key(page.job_id, page.number)):
        return Unreadable(services.files.expired("This page's file").reason)
    return FleetFault(f"The last worker said: {error.message[:500]}", error.code in _TRIP_THE_BREAKER)
