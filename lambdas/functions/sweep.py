"""Every minute: find whatever has stopped moving, and start it again. It reads two sparse indexes, never the table."""

import time

from lambdas.pipeline.sweep.inbox import check_inbox
from lambdas.pipeline.sweep.jobs import check_jobs
from lambdas.pipeline.sweep.pages import check_pages
from lambdas.services import logger, services

# Each part has its own share of the time, so that a long one cannot starve the next.
_PARTS = ((check_pages, 20), (check_jobs, 12), (check_inbox, 6))


def handler(_event: object, _context: object) -> None:
    for part, seconds in _PARTS:
        try:
            part(services(), time.monotonic() + seconds)
        except Exception:
            logger.exception("A part of the sweep failed", part=part.__name__)
    for model in services().config.models:
        services().queues.wake_dispatch(model)
    for batch_id in services().batches.watched():
        services().queues.ask_batch(batch_id)
