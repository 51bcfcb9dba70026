"""Publishing the event that a job or a batch has finished, to EventBridge and the webhooks.

The write that finishes one also sets its `event_due_since`, and the sweep watches it until that is cleared here. So
whoever receives an event finds it finished, and a crash loses no event, though it may repeat one.
"""

import time
from datetime import datetime

from lambdas.model.batch import status_of
from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job
from lambdas.services import Services, logger
from pagefleet.schemas.events import Event, FinishedBatch, FinishedJob
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.reasons import Reason


def publish_job_events(services: Services, job: Job | None) -> None:
    """The job's own, and that of the job whose redo or fallback it is."""
    parent = services.jobs.get(job.parent_id) if isinstance(job, ChildJob) else None
    for one in filter(None, (job, parent)):
        # While its redo runs it does not show as finished, and the end of that redo has an event.
        if one.event_due_since and not services.jobs.running_child(one):
            if not isinstance(one, ChildJob):
                _send_for_job(services, one, one, one.redo_error)
            elif parent and not one.is_fallback:  # A redo finishes by itself only when the sweep gives it up.
                _send_for_job(services, one, parent, one.error)
            services.jobs.mark_event_published(one)


def _send_for_job(services: Services, finished: Job, subject: Job, redo_error: Reason | None) -> None:
    assert finished.event_due_since
    data = FinishedJob(
        **subject.model_dump(include={"name", "source", "batch_id", "status", "revision", "error", "metadata"}),
        job_id=subject.id,
        pages=subject.counts,
        result=subject.result_prefix and services.files.result_uri(subject.result_prefix + RESULT_FILE),
        redo_error=redo_error,
    )
    _send(services, finished.id, finished.event_due_since, subject.owner, data)


def publish_batch_event(services: Services, batch_id: str) -> None:
    batch = services.batches.get(batch_id)
    if batch is None or batch.event_due_since is None:
        return
    progress = services.batches.progress(batch)
    data = FinishedBatch(
        batch_id=batch.id,
        source=batch.source,
        status=status_of(batch, progress),
        run=batch.run,
        metadata=batch.options.metadata or {},
        files=progress.files,
        spent_usd=round(batch.spent_usd, 4),
        report=None if batch.mode == "estimate" else services.files.result_uri(batch.report_key("report.json")),
        error=progress.error,
    )
    _send(services, batch.id, batch.event_due_since, batch.owner, data)
    services.batches.mark_event_published(batch)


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
                services.queues.request_webhook(name, event)
    except Exception:
        if time.time() - event.timestamp.timestamp() < services.config.max_wait:
            raise
        logger.exception("Gave up on an event", subject=subject)
