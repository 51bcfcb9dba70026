"""Pages that have been at RunPod for a while. A job that fails writes nothing, so RunPod must be asked."""

import time
from contextlib import suppress
from functools import cache

from lambdas.pipeline.dispatch.cancel import withdraw
from lambdas.pipeline.page_endings import (
    fail_page,
    may_wait,
    retry_after_failure,
    retry_after_loss,
    retry_after_trouble,
    take_reading,
)
from lambdas.pipeline.readings import InvalidReadingError, load_reading
from lambdas.pipeline.sweep.each import check_each
from lambdas.services import Services, logger
from lambdas.stores.files import page_key
from lambdas.stores.pages import Page
from lambdas.stores.queues import RETRY_DELAY_SECONDS
from lambdas.stores.runpod import RunpodJob
from pagefleet.cloud.runpod import RunpodError
from pagefleet.schemas.worker import FLEET_TROUBLE, NO_TURN, OTHER_ENGINE


def check_pages(services: Services, stop_at: float) -> None:
    job_of = cache(services.jobs.get)
    ended: set[str] = set()
    throttled: set[str] = set()

    def check(page: Page) -> None:
        if page.model in throttled:
            return
        try:
            if (job := job_of(page.job_id)) is None or job.stopped:
                withdraw(services, page)
            elif _has_ended(services, page):
                ended.add(page.model)
        except RunpodError as error:
            logger.warning("RunPod gave no status", model=page.model, cause=str(error))
            if error.status == 429:  # Its limits are for ten seconds, so the next sweep is late enough.
                throttled.add(page.model)
            if not _take_unannounced_result(services, page) and not may_wait(services, page):
                retry_after_trouble(services, page, str(error))

    now = time.time()
    overdue = [page for model in services.config.models for page in services.pages.in_flight(model, due_before=now)]
    check_each(sorted(overdue, key=lambda page: page.due_at), check, stop_at)
    for model in ended:
        services.queues.wake_dispatch(model, RETRY_DELAY_SECONDS + 1)


def _has_ended(services: Services, page: Page) -> bool:
    # No id means that dispatch died between claiming the page and noting RunPod's answer.
    job = services.runpod.status(page.model, page.runpod_job) if page.runpod_job else None
    if job and job.alive:
        services.pages.mark_alive(page, job.id)
        return False
    if not _take_unannounced_result(services, page):
        _retry(services, page, job)
    return True


def _take_unannounced_result(services: Services, page: Page) -> bool:
    with suppress(InvalidReadingError):
        if result := load_reading(services, page.latest_reading_key):
            take_reading(services, page, page.latest_reading_key, result)
            return True
    return False


def _retry(services: Services, page: Page, job: RunpodJob | None) -> None:
    logger.info("A page's job ended with no result", job_id=page.job_id, page=page.number, status=job and job.status)
    if job is None or job.status == "CANCELLED":
        retry_after_loss(services, page)
    elif not str(job.error).startswith(FLEET_TROUBLE):
        # RunPod's error may be a traceback that holds the page's URLs, so only its job is named.
        retry_after_failure(services, page, f"RunPod job {job.id} ended as {job.status} with no result")
    elif not services.files.has_work(page_key(page.job_id, page.number)):
        fail_page(services, page, services.files.expired("This page's file").reason)
    else:
        if not str(job.error).startswith((OTHER_ENGINE, NO_TURN)):
            services.fleets.note_failure(page.model, page.name, FLEET_TROUBLE)
        retry_after_trouble(services, page, f"The last worker said: {str(job.error)[len(FLEET_TROUBLE) + 2 : 500]}")
