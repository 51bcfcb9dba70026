"""A batch's step: it takes in the files that are done, and feeds more as the pipeline drains.

Only this step writes a batch's progress, all at once at its end, and whatever it does before can be done twice. So one
that dies is simply made again. The sweep asks for one every minute, and none does more than a fixed amount of work.
"""

import time
from contextlib import suppress

from lambdas.pipeline.batches.estimating import estimate
from lambdas.pipeline.batches.feeding import Feeder
from lambdas.pipeline.batches.listing import count_some
from lambdas.pipeline.batches.progress import Progress
from lambdas.pipeline.batches.reporting import report_some
from lambdas.services import Services, logger
from lambdas.stores.batches import Batch
from lambdas.stores.files import password_key
from lambdas.stores.leases import LeaseHeldError
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.errors import PagefleetError

# Then each file that ends asks for a step, so that the batch need not wait for the sweep.
_NEARLY_DONE = 20


def step(services: Services, batch_id: str) -> None:
    with suppress(LeaseHeldError):
        for _ in range(3):
            with services.leases.hold(f"batch#{batch_id}", TIMEOUT_SECONDS["assemble"]) as lease:
                if (batch := services.batches.get(batch_id)) and not batch.finished:
                    _step(services, batch)
            if not lease.asked:
                return


def _step(services: Services, batch: Batch) -> None:
    progress = Progress.model_validate(services.batches.progress(batch))
    if not progress.is_over:
        _advance(services, batch, progress)
        progress.note_rate(time.time())
        services.batches.save_progress(batch, progress)
    if progress.is_over:
        if batch.has_password:
            services.files.delete_work(password_key(batch.id))
        services.batches.mark_finished(batch)
        logger.info("Finished a batch", batch_id=batch.id, files=progress.files)
    elif progress.is_fed and len(progress.active) <= _NEARLY_DONE and not batch.nearly_done:
        services.batches.change(batch, nearly_done=True)


def _advance(services: Services, batch: Batch, progress: Progress) -> None:
    progress.cancelled |= batch.wanted == "cancelled" and progress.report is None
    feeder = Feeder(services, batch, progress)
    feeder.take_in_finished()
    try:
        if not (progress.error or (progress.cancelled and batch.mode == "estimate")):
            if batch.mode != "redo":
                count_some(services, batch, progress)
            if batch.mode == "estimate":
                estimate(services, batch, progress)
                return
            feeder.feed()
    except PagefleetError as error:  # The prefix cannot be listed, or a deploy has taken the model away.
        progress.error = error.reason
    progress.is_fed |= progress.error is not None
    if batch.mode == "estimate":
        progress.is_over = True
    elif progress.is_fed and not progress.active:
        report_some(services, batch, progress)
    else:
        feeder.cancel() if progress.cancelled else feeder.release_held_pages()
