"""A batch's step: it records the files that are done, and starts more as the pipeline drains.

Only this step writes a batch's progress, all at once at its end, and all that it does before is idempotent. So one
that crashes is simply run again. The sweep requests one every minute, and each does a bounded amount of work.
"""

import time

from lambdas.model.batch import Batch, Progress
from lambdas.model.objects import password_key
from lambdas.pipeline.batches.estimate import estimate
from lambdas.pipeline.batches.feeder import Feeder
from lambdas.pipeline.batches.listing import count_some
from lambdas.pipeline.batches.reporting import report_some
from lambdas.pipeline.batches.sample import project
from lambdas.services import Services, logger
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.errors import PagefleetError

# With so few files left, each one that ends requests a step, so that the batch need not wait for the sweep.
_NEARLY_DONE = 20
_REPEAT_SECONDS = 120
# When a step has started or ended so many files, the active ones may not last until the sweep requests the next.
_MANY_FILES, _SOON_SECONDS = 100, 10


def run_batch_step(services: Services, batch_id: str) -> None:
    def step() -> None:
        if (batch := services.batches.get(batch_id)) and not batch.finished:
            _step(services, batch)

    repeat_until = services.invocation.deadline(_REPEAT_SECONDS)
    services.leases.run(f"batch#{batch_id}", TIMEOUT_SECONDS["assemble"], step, repeat_until=repeat_until)


def wake_if_nearly_done(services: Services, batch_id: str | None) -> None:
    if batch_id and (batch := services.batches.get(batch_id)) and batch.nearly_done:
        services.queues.request_batch_step(batch_id)


def _step(services: Services, batch: Batch) -> None:
    progress = services.batches.progress(batch)
    if not progress.is_over:
        were_active = set(progress.active)
        _advance(services, batch, progress)
        progress.note_rate(time.time())
        services.batches.save_progress(batch, progress)
        if len(were_active ^ set(progress.active)) >= _MANY_FILES and not progress.is_fed:
            services.queues.request_batch_step(batch.id, _SOON_SECONDS)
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
    feeder.record_finished()
    try:
        if not (progress.error or (progress.cancelled and batch.mode == "estimate")):
            if batch.mode != "redo":
                count_some(services, batch, progress)
            if batch.mode == "estimate":
                estimate(services, batch, progress)
                return
            feeder.feed()
            if progress.sample and progress.is_fed and not (progress.active or progress.cancelled):
                progress.projection = project(services, batch, progress)
    except PagefleetError as error:  # The prefix cannot be listed, or a deploy has removed the model.
        progress.error = error.reason
    progress.is_fed |= progress.error is not None
    if batch.mode == "estimate":
        progress.is_over = True
    elif progress.is_fed and not progress.active:
        progress.sample = []
        report_some(services, batch, progress)
    elif progress.cancelled:
        feeder.cancel()
    else:
        feeder.release_held_pages()
