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
    Greeting,
    Message,
    ReadingWritten,
    RunBatchStep,
    RunDispatch,
    RunErasures,
    RunJobStep,
    UploadArrived,
)
from lambdas.pipeline.assemble.build import build_result, forget_password
from lambdas.pipeline.assemble.notify import publish_batch_event, publish_job_events
from lambdas.pipeline.assemble.webhooks import deliver_webhook
from lambdas.pipeline.batches.step import run_batch_step, wake_if_nearly_done
from lambdas.pipeline.collect import Collector
from lambdas.pipeline.common.job_lease import run_under_lease
from lambdas.pipeline.delete import erase
from lambdas.pipeline.dispatch.dispatcher import Dispatcher
from lambdas.pipeline.erasures.step import run_erasures
from lambdas.pipeline.ingest import ingest
from lambdas.pipeline.reprocess.fallback import job_to_assemble
from lambdas.pipeline.reprocess.plan import wake_if_free
from lambdas.pipeline.reprocess.review import export_reviews
from lambdas.pipeline.split import split
from lambdas.services import Services
from pagefleet.schemas.formats import NEED_THE_SOURCE

# A file within these limits takes little memory, disk and time, so it may share a function with others.
_SMALL_BYTES, _SMALL_PAGES = 16 * 2**20, 50


class Router:
    """For the messages of one invocation."""

    def __init__(self, services: Services, messages: Sequence[Message]) -> None:
        self._services = services
        self._dispatcher, self._collector = Dispatcher(services, messages), Collector(services, messages)

    def prepare(self) -> None:
        self._collector.prepare()

    def route(self, message: Message, *, is_alone: bool = True) -> Message | None:  # noqa: C901 - one case a step
        """Beside other messages, a step that needs the whole function is not begun. It is returned instead."""
        services = self._services
        if isinstance(message, RunBatchStep | RunErasures) and not is_alone:
            return message
        match message:
            # 1. A file arrived. The API has made its job already, or it is in the inbox and gets one now.
            case FileArrived(bucket=bucket, key=key):
                return _split(services, ingest(services, bucket, key), is_alone)
            case UploadArrived(bucket=bucket, key=key):
                services.queues.report_upload(bucket, key)
            # 2. Each page is copied to S3 and queued, and dispatch is woken.
            case RunJobStep(step=Step.SPLIT, job_id=job_id):
                return _split(services, services.jobs.get(job_id), is_alone)
            # 3. The worker limit is set, and RunPod gets the pages that the fleet can hold and the budgets allow.
            case RunDispatch(model=model) | CancelPages(model=model):
                self._dispatcher.run_once(model)
            # 4. A worker (handler/job.py) has put a page's result in S3. The last page requests the next step.
            case ReadingWritten():
                self._collector.collect(message)
            # 5. The result is written and its event published. Or the job was deleted, and is erased.
            case RunJobStep(job_id=job_id):
                return _finish(services, job_id, is_alone)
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
            case Greeting():
                pass
            case _:
                assert_never(message)
        return None

    def flush(self) -> None:
        self._collector.flush()


def _split(services: Services, job: Job | None, is_alone: bool) -> RunJobStep | None:
    if job and next_step(job) is Step.SPLIT:
        if not (is_alone or _is_small(job, Step.SPLIT)):
            return RunJobStep(job_id=job.id, step=Step.SPLIT)
        run = run_under_lease(services, Step.SPLIT, job.id, partial(split, services, is_alone=is_alone))
        job = run.job if run else None
    services.queues.request_next_step(job)  # Split again, if the file is too long for one invocation.
    return None


def _finish(services: Services, job_id: str, is_alone: bool) -> RunJobStep | None:
    if (job := services.jobs.get(job_id)) is None:
        return None
    if job.finished:
        forget_password(services, job)
    latest: Job | None = job
    if (step := next_step(job)) in (Step.ASSEMBLE, Step.ERASE):
        if not (is_alone or _is_small(job, Step.ASSEMBLE)):
            return RunJobStep(job_id=job.id, step=step)
        due = job_to_assemble(services, job)
        run = run_under_lease(services, Step.ASSEMBLE, due.id, partial(_assemble_or_erase, services))
        if run and run.was_flagged:
            services.queues.request_next_step(run.job)
        latest = run.job if run and due is job else services.jobs.get(job_id)
    if isinstance(job, ChildJob):  # Its parent may have been reviewed while it ran.
        export_reviews(services, None if job.is_fallback else services.jobs.get(job.parent_id))
    else:
        export_reviews(services, job)
    publish_job_events(services, latest)
    return None


def _is_small(job: Job, step: Step) -> bool:
    """A job that was in a function when that crashed runs alone, so that no other is blamed for it twice."""
    if step is Step.SPLIT:
        is_light = job.file is not None and job.file.size <= _SMALL_BYTES
    else:
        opens_its_file = NEED_THE_SOURCE.intersection([*job.settings.formats, *job.exports_to_add])
        is_light = not (opens_its_file or isinstance(job, ChildJob))
    return is_light and (job.page_count or 0) <= _SMALL_PAGES and not job.attempts_at(step)


def _assemble_or_erase(services: Services, job: Job, is_poison: bool) -> Job | None:
    finished = None
    if next_step(job) is Step.ASSEMBLE:
        finished = build_result(services, job, is_poison)
        job = finished or services.jobs.get(job.id) or job  # A redo deletes itself as it ends.
    if next_step(job) is Step.ERASE:
        erase(services, job)
    for waiting_id in () if job.is_running else sorted(job.waiting_jobs):
        wake_if_free(services, waiting_id)
    wake_if_nearly_done(services, job.batch_id)
    return finished
