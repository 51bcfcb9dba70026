"""The whole flow, from an upload to its result. Every message of the pipeline is routed here.

    file -> ingest -> split -> (page queues) -> dispatch -> RunPod worker -> collect -> assemble -> notify

`model/job.py` says which step a job needs next. `model/retry_policy.py` says what becomes of a page whose attempt
failed. `sweep/` runs every minute, finds crashed workers and lost messages, and requests the missing step again.
"""

from collections.abc import Sequence
from functools import partial
from typing import assert_never

from lambdas.model.job import ChildJob, Job, Step, next_step
from lambdas.model.messages import (
    CancelPages,
    DeliverWebhook,
    FileArrived,
    Message,
    ReadingWritten,
    RunBatchStep,
    RunDispatch,
    RunErasures,
    RunJobStep,
)
from lambdas.pipeline.assemble.build import build_result, forget_password
from lambdas.pipeline.assemble.notify import publish_batch_event, publish_job_events
from lambdas.pipeline.assemble.webhooks import deliver_webhook
from lambdas.pipeline.batches.step import run_batch_step, wake_if_nearly_done
from lambdas.pipeline.collect import Collector
from lambdas.pipeline.common.job_lease import run_under_lease
from lambdas.pipeline.delete import erase
from lambdas.pipeline.dispatch.cycle import Dispatcher
from lambdas.pipeline.erasures.step import run_erasures
from lambdas.pipeline.ingest import ingest
from lambdas.pipeline.reprocess.fallback import job_to_assemble
from lambdas.pipeline.reprocess.plan import wake_if_free
from lambdas.pipeline.reprocess.review import export_reviews
from lambdas.pipeline.split import split
from lambdas.services import Services


class Router:
    """For the messages of one invocation."""

    def __init__(self, services: Services, messages: Sequence[Message]) -> None:
        self._services = services
        self._dispatcher, self._collector = Dispatcher(services, messages), Collector(services)

    def route(self, message: Message) -> None:
        services = self._services
        match message:
            # 1. A file arrived. The API has made its job already, or it is in the inbox and gets one now.
            case FileArrived(bucket=bucket, key=key):
                if job_id := ingest(services, bucket, key):
                    _split(services, job_id)
            # 2. Each page is copied to S3 and queued, and dispatch is woken.
            case RunJobStep(step=Step.SPLIT, job_id=job_id):
                _split(services, job_id)
            # 3. The worker limit is set, and RunPod gets the pages that the fleet can hold and the budgets allow.
            case RunDispatch(model=model) | CancelPages(model=model):
                self._dispatcher.run_once(model)
            # 4. A worker (handler/job.py) has put a page's result in S3. The last page requests the next step.
            case ReadingWritten():
                self._collector.collect(message)
            # 5. The result is written and its event published. Or the job was deleted, and is erased.
            case RunJobStep(job_id=job_id):
                _finish(services, job_id)
            # 6. The event goes to each webhook that subscribes to it.
            case DeliverWebhook():
                deliver_webhook(services, message)
            # A batch makes jobs of the files under an S3 prefix, as fast as the pipeline drains.
            case RunBatchStep(batch_id=batch_id):
                run_batch_step(services, batch_id)
                publish_batch_event(services, batch_id)
            # A document is erased from every job and batch that has it, or a batch is deleted.
            case RunErasures():
                run_erasures(services)
            case _:
                assert_never(message)

    def flush(self) -> None:
        self._collector.flush()


def _split(services: Services, job_id: str) -> None:
    job = services.jobs.get(job_id)
    if job and next_step(job) is Step.SPLIT:
        if not run_under_lease(services, Step.SPLIT, job_id, partial(split, services)):
            return
        job = services.jobs.get(job_id)
    services.queues.request_next_step(job)  # Split again, if the file is too long for one invocation.


def _finish(services: Services, job_id: str) -> None:
    if (job := services.jobs.get(job_id)) is None:
        return
    if job.finished:
        forget_password(services, job)
    if next_step(job) in (Step.ASSEMBLE, Step.ERASE):
        due = job_to_assemble(services, job)
        lease = run_under_lease(services, Step.ASSEMBLE, due.id, partial(_assemble_or_erase, services))
        if lease and lease.was_flagged:
            services.queues.request_next_step(services.jobs.get(due.id))
    if isinstance(job, ChildJob):  # Its parent may have been reviewed while it ran.
        export_reviews(services, None if job.is_fallback else services.jobs.get(job.parent_id))
    else:
        export_reviews(services, job)
    publish_job_events(services, job_id)


def _assemble_or_erase(services: Services, job: Job, is_poison: bool) -> None:
    if next_step(job) is Step.ASSEMBLE:
        build_result(services, job, is_poison)
        job = services.jobs.get(job.id) or job  # A redo deletes itself as it ends.
    if next_step(job) is Step.ERASE:
        erase(services, job)
    for waiting_id in () if job.is_running else sorted(job.waiting_jobs):
        wake_if_free(services, waiting_id)
    wake_if_nearly_done(services, job.batch_id)
