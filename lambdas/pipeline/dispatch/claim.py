"""Taking pages from a queue and claiming them, so that each is submitted once however often its message comes."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from lambdas.model.job import Job
from lambdas.model.messages import ReadPage
from lambdas.model.page import Page
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.dispatch.budget import BudgetTracker
from lambdas.services import Services, logger
from lambdas.stores.queues import MESSAGES_AT_ONCE
from pagefleet.cloud.names import BACKLOG

Taken = list[tuple[str, str]]
"""Each message's body and receipt."""


class ClaimedPage(NamedTuple):
    job: Job
    page: Page


def take_pages(services: Services, model: str, priority: str, most: int) -> Taken:
    sizes = [min(MESSAGES_AT_ONCE, most - start) for start in range(0, most, MESSAGES_AT_ONCE)]
    return [one for some in in_threads(partial(services.queues.take_pages, model, priority), sizes) for one in some]


def claim_pages(
    services: Services, model: str, priority: str, taken: Taken, to_backlog: Collection[str], budget: BudgetTracker
) -> tuple[list[ClaimedPage], list[str]]:
    """Also returns the receipts of the messages that it has dealt with. One whose claim fails comes again.

    Pages of the jobs in `to_backlog` are moved to that queue instead.
    """

    def claim(receipt: str) -> ClaimedPage | None:
        job, number = jobs[readable[receipt].job_id], readable[receipt].page
        if job.id in to_backlog and priority != BACKLOG:
            services.queues.queue_pages(model, BACKLOG, job.id, [number])
            return None
        page = services.pages.claim(job.id, number)
        return ClaimedPage(job, page) if page else None

    def claim_or_leave(receipt: str) -> ClaimedPage | None:
        try:
            return claim(receipt)
        except Exception:
            logger.exception("A page could not be claimed and will come again", job_id=readable.pop(receipt).job_id)
            return None

    # A message that cannot be parsed is left, and so ends in the dead-letter queue.
    readable = {receipt: message for body, receipt in taken if (message := _parse(body))}
    jobs = services.jobs.get_many(message.job_id for message in readable.values())
    live = [
        receipt
        for receipt, message in readable.items()
        if (job := jobs.get(message.job_id)) and not job.is_stopped and budget.admits(job.batch_id)
    ]
    claimed = list(filter(None, in_threads(claim_or_leave, live)))
    return claimed, list(readable)


def drop_pages(services: Services, model: str, priority: str, receipts: list[str]) -> None:
    chunks = [receipts[start : start + MESSAGES_AT_ONCE] for start in range(0, len(receipts), MESSAGES_AT_ONCE)]
    in_threads(partial(services.queues.drop_pages, model, priority), chunks)


def _parse(body: str) -> ReadPage | None:
    try:
        return ReadPage.model_validate_json(body)
    except ValidationError:
        return None
