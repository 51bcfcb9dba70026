"""Find whatever has stalled, and start it again. It queries two sparse indexes, and never scans the table."""

import time

from lambdas.pipeline.sweep.inbox import check_inbox
from lambdas.pipeline.sweep.jobs import check_jobs
from lambdas.pipeline.sweep.pages import check_pages
from lambdas.services import Services, logger

# Each part has its own share of the time, so that a long one cannot starve the next.
_PARTS = ((check_pages, 20), (check_jobs, 12), (check_inbox, 6))


def sweep(services: Services) -> None:
    for part, seconds in _PARTS:
        try:
            part(services, time.monotonic() + seconds)
        except Exception:
            logger.exception("A part of the sweep failed", part=part.__name__)
    for model in services.config.models:
        services.queues.wake_dispatch(model)
    for batch_id in services.batches.watched():
        services.queues.request_batch_step(batch_id)
    if any(services.erasures.unfinished()):
        services.queues.request_erasures()
