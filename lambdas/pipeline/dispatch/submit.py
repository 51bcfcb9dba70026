"""Pages from a queue become RunPod jobs."""

from concurrent.futures import Executor

from pydantic import ValidationError

from lambdas.model.job import Job
from lambdas.model.messages import ReadPage
from lambdas.model.objects import isolation_marker_key, page_key
from lambdas.model.page import Page
from lambdas.model.retry_policy import FleetFault
from lambdas.pipeline.common.attempts import end_attempt
from lambdas.pipeline.dispatch.budget import BudgetTracker
from lambdas.services import Services
from pagefleet.cloud.names import BACKLOG, NORMAL
from pagefleet.cloud.runpod import RunpodError
from pagefleet.schemas.worker import Deadlines, PageTask


def submit_pages(
    services: Services,
    model: str,
    priority: str,
    messages: list[tuple[str, str]],
    threads: Executor,
    to_backlog: set[str],
    budget: BudgetTracker,
) -> tuple[int, RunpodError | None]:
    """Returns how many pages RunPod took, and its refusal with the longest Retry-After.

    Pages of the jobs in `to_backlog` are moved to that queue instead.
    """

    def claim_and_submit(message: ReadPage) -> bool | RunpodError:
        job = jobs[message.job_id]
        assert job
        if job.id in to_backlog and priority == NORMAL:
            services.queues.queue_pages(model, BACKLOG, job.id, [message.page])
            return False
        page = services.pages.claim(job.id, message.page)
        return page is not None and _submit(services, job, page)

    # A message that cannot be parsed is left, and so ends in the dead-letter queue.
    readable = {receipt: message for body, receipt in messages if (message := _parse(body))}
    jobs = {job_id: services.jobs.get(job_id) for job_id in {message.job_id for message in readable.values()}}
    live = (
        message
        for message in readable.values()
        if (job := jobs[message.job_id]) and not job.is_stopped and budget.admits(job.batch_id)
    )
    answers = list(threads.map(claim_and_submit, list(live)))
    services.queues.drop_pages(model, priority, list(readable))
    refusals = [answer for answer in answers if isinstance(answer, RunpodError)]
    return answers.count(True), max(refusals, key=lambda refusal: refusal.retry_after or 0, default=None)


def _parse(body: str) -> ReadPage | None:
    try:
        return ReadPage.model_validate_json(body)
    except ValidationError:
        return None


def _submit(services: Services, job: Job, page: Page) -> bool | RunpodError:
    deadlines = Deadlines(services.config.models[page.model].page_seconds)
    marker = isolation_marker_key(job.id, page.number, page.submission)
    task = PageTask(
        job_id=job.id,
        page=page.number,
        settings=services.config.for_current_engine(job.settings),
        page_url=services.files.work_url(page_key(job.id, page.number), deadlines.urls),
        result_url=services.files.write_once_url(page.latest_reading_key, deadlines.urls),
        isolation_url=services.files.write_once_url(marker, deadlines.urls) if page.needs_isolation else None,
    )
    try:
        services.pages.mark_alive(page, services.runpod.submit(task, deadlines))
    except RunpodError as error:
        end_attempt(services, page, FleetFault(str(error)))
        return error
    return True
