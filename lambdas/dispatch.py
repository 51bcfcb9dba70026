"""Hand pages to RunPod, as many as the model's fleet can hold. The rest wait in SQS."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pydantic import ValidationError

from lambdas.consuming import consume
from lambdas.environment import Services, logger, services
from lambdas.page_endings import retry_after_trouble
from lambdas.stores.files import reading_key
from lambdas.stores.jobs import Job
from lambdas.stores.leases import LeaseHeldError
from lambdas.stores.pages import Page
from lambdas.stores.queues import BATCH, ModelMessage, PageMessage
from lambdas.stores.runpod import RunpodError
from pagefleet.config import FleetConfig
from pagefleet.deployment import TIMEOUT_SECONDS
from pagefleet.tasks import Deadlines, PageTask

_WORKING_SECONDS = 25


def handler(event: dict[str, Any], _context: object) -> Any:
    stop_at = time.monotonic() + _WORKING_SECONDS
    once_a_model = cache(lambda model: dispatch(services(), model, stop_at))
    return consume(
        services(), "dispatch", event, lambda body: once_a_model(ModelMessage.model_validate_json(body).model)
    )


def most_in_flight(fleet: FleetConfig) -> int:
    """Twice the fleet's slots, so that a worker that finishes a page finds the next one waiting."""
    return 2 * fleet.max_workers * fleet.pages_per_worker


def dispatch(services: Services, model: str, stop_at: float) -> None:
    if model not in services.config.models:
        return
    fill, asked = partial(_fill, services, model, stop_at), True
    # Turned away, we have left word for the holder to look again. Dispatch never wakes itself, since Lambda
    # stops such a chain: when time runs out, the next result or the sweep wakes it.
    with suppress(LeaseHeldError):
        while asked and time.monotonic() < stop_at:
            asked = services.leases.run(f"dispatch#{model}", TIMEOUT_SECONDS["dispatch"], fill)


def _fill(services: Services, model: str, stop_at: float) -> None:
    room = most_in_flight(services.config.models[model].fleet) - sum(1 for _ in services.pages.in_flight(model))
    job_of = cache(services.jobs.get)

    def hand_over(body: str) -> str | None:
        """Returns what is wrong with RunPod, if anything."""
        message = PageMessage.model_validate_json(body)
        job = job_of(message.job_id)
        page = (
            services.pages.claim(job.id, message.page, message.ended_submission) if job and not job.finished else None
        )
        return _submit(services, job, page) if job and page else None

    with ThreadPoolExecutor(BATCH) as threads:
        while room > 0 and time.monotonic() < stop_at and (messages := services.queues.take_pages(model, room)):
            # A message that cannot be read is left, and so ends as a dead letter.
            readable = [(body, receipt) for body, receipt in messages if _is_page_message(body)]
            troubles = list(threads.map(hand_over, [body for body, _ in readable]))
            services.queues.drop_pages(model, [receipt for _, receipt in readable])
            trouble = next(filter(None, troubles), None)
            if trouble or services.fleets.trouble(model):
                services.fleets.set_trouble(model, trouble)
            if trouble:
                logger.warning("RunPod took no page", model=model, cause=trouble)
                return
            room -= len(readable)


def _is_page_message(body: str) -> bool:
    try:
        PageMessage.model_validate_json(body)
    except ValidationError:
        return False
    return True


def _submit(services: Services, job: Job, page: Page) -> str | None:
    deadlines = Deadlines(services.config.models[page.model].page_seconds)
    task = PageTask(
        job_id=job.id,
        page=page.number,
        settings=job.settings,
        page_url=services.files.page_url(job.id, page.number, deadlines.urls),
        result_url=services.files.reading_url(reading_key(job.id, page.number, page.submission), deadlines.urls),
    )
    try:
        services.pages.mark_alive(page, services.runpod.submit(task, deadlines))
    except RunpodError as error:
        retry_after_trouble(services, page, str(error))
        return str(error)
    return None
