"""Pages from a queue become RunPod jobs."""

from concurrent.futures import Executor

from pydantic import ValidationError

from lambdas.model.job import Job
from lambdas.pipeline.dispatch.budget import Purse
from lambdas.pipeline.page_endings import retry_after_trouble
from lambdas.services import Services
from lambdas.stores.files import page_key, turn_key
from lambdas.stores.pages import Page
from lambdas.stores.queues import PageMessage
from pagefleet.cloud.names import BACKLOG, NORMAL
from pagefleet.cloud.runpod import RunpodError
from pagefleet.schemas.worker import Deadlines, PageTask


def hand_over(
    services: Services,
    model: str,
    lane: str,
    messages: list[tuple[str, str]],
    threads: Executor,
    to_backlog: set[str],
    purse: Purse,
) -> tuple[int, RunpodError | None]:
    """Returns how many pages RunPod took, and its sternest refusal. Those of the jobs in `to_backlog` only move."""

    def claim_and_submit(message: PageMessage) -> bool | RunpodError:
        job = jobs[message.job_id]
        assert job
        if job.id in to_backlog and lane == NORMAL:
            services.queues.queue_pages(model, BACKLOG, job.id, [message.page])
            return False
        page = services.pages.claim(job.id, message.page)
        return page is not None and _submit(services, job, page)

    # A message that cannot be read is left, and so ends as a dead letter.
    readable = {receipt: message for body, receipt in messages if (message := _parse(body))}
    jobs = {job_id: services.jobs.get(job_id) for job_id in {message.job_id for message in readable.values()}}
    live = (
        message
        for message in readable.values()
        if (job := jobs[message.job_id]) and not job.stopped and purse.admits(job.batch_id)
    )
    answers = list(threads.map(claim_and_submit, list(live)))
    services.queues.drop_pages(model, lane, list(readable))
    refusals = [answer for answer in answers if isinstance(answer, RunpodError)]
    return answers.count(True), max(refusals, key=lambda refusal: refusal.retry_after or 0, default=None)


def _parse(body: str) -> PageMessage | None:
    try:
        return PageMessage.model_validate_json(body)
    except ValidationError:
        return None


def _submit(services: Services, job: Job, page: Page) -> bool | RunpodError:
    deadlines = Deadlines(services.config.models[page.model].page_seconds)
    turn = turn_key(job.id, page.number, page.submission)
    task = PageTask(
        job_id=job.id,
        page=page.number,
        settings=services.config.for_current_engine(job.settings),
        page_url=services.files.work_url(page_key(job.id, page.number), deadlines.urls),
        result_url=services.files.write_once_url(page.latest_reading_key, deadlines.urls),
        turn_url=services.files.write_once_url(turn, deadlines.urls) if page.alone else None,
    )
    try:
        services.pages.mark_alive(page, services.runpod.submit(task, deadlines))
    except RunpodError as error:
        retry_after_trouble(services, page, str(error))
        return error
    return True
