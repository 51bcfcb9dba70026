"""Telling EventBridge and the webhooks that a job or a batch has finished.

The write that finishes one also marks it `unannounced`, and the sweep watches it until that mark is taken off here.
So whoever hears an event finds it finished, and a death loses no event, though it may repeat one.
"""

import time
from datetime import datetime

from lambdas.model.ids import derived_id
from lambdas.pipeline.batches.progress import Progress, status_of
from lambdas.pipeline.batches.reporting import report_key
from lambdas.services import Services, logger
from pagefleet.schemas.events import Event, FinishedBatch, FinishedJob
from pagefleet.schemas.formats import RESULT_FILE


def announce_job(services: Services, job_id: str) -> None:
    job = services.jobs.get(job_id)
    # While its redo runs it does not show as finished, and that redo's end is announced.
    if job is None or job.unannounced is None or services.jobs.running_redo(job):
        return
    # A redo is finished, and not erased, only when the sweep has given it up.
    subject = services.jobs.get(job.redo_of) if job.redo_of else job
    if subject and not job.is_fallback:
        data = FinishedJob(
            **subject.model_dump(include={"name", "source", "batch_id", "status", "revision", "error"}),
            job_id=subject.id,
            pages=subject.counts,
            result=subject.result_prefix and services.files.result_uri(subject.result_prefix + RESULT_FILE),
            redo_error=job.error if job.redo_of else job.redo_error,
        )
        _send(services, job.id, job.unannounced, subject.owner, data)
    services.jobs.mark_announced(job)


def announce_batch(services: Services, batch_id: str) -> None:
    batch = services.batches.get(batch_id)
    if batch is None or batch.unannounced is None:
        return
    progress = Progress.model_validate(services.batches.progress(batch))
    data = FinishedBatch(
        batch_id=batch.id,
        source=batch.source,
        status=status_of(batch, progress),
        run=batch.run,
        files=progress.files,
        spent_usd=round(batch.spent_usd, 4),
        report=None if batch.mode == "estimate" else services.files.result_uri(report_key(batch, "report.json")),
        error=progress.error,
    )
    _send(services, batch.id, batch.unannounced, batch.owner, data)
    services.batches.mark_announced(batch)


def _send(services: Services, subject: str, finished_at: str, owner: str, data: FinishedJob | FinishedBatch) -> None:
    event = Event(
        id=derived_id(subject, finished_at),
        type="job.finished" if isinstance(data, FinishedJob) else "batch.finished",
        timestamp=datetime.fromisoformat(finished_at),
        stage=services.config.stage,
        key=owner,
        data=data,
    )
    try:
        services.events.put(event)
        for name, webhook in services.config.webhooks.items():
            if event.type in webhook.events and webhook.key in (None, owner):
                services.queues.ask_webhook(name, event)
    except Exception:
        if time.time() - event.timestamp.timestamp() < services.config.max_wait:
            raise
        logger.exception("Gave up on an event", subject=subject)
