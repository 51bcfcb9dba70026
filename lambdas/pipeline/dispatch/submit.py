"""Claimed pages become RunPod jobs."""

import time
from collections.abc import Sequence

from lambdas.model.objects import isolation_marker_key, page_key
from lambdas.model.retry_policy import FleetFault
from lambdas.pipeline.common.attempts import end_attempt
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.dispatch.claim import ClaimedPage
from lambdas.scaling.backoff import after_submitting
from lambdas.scaling.state import Refusal
from lambdas.services import Services, logger
from pagefleet.cloud.runpod import RunpodError
from pagefleet.schemas.worker import Deadlines, PageTask

# RunPod takes 200 submissions at once. This leaves room for several invocations.
_AT_ONCE = 32
# After this many refusals, or this far into the invocation, the remaining pages go back to the queue untried.
_MOST_REFUSALS, _LAST_SUBMISSION_SECONDS = 10, 40
_TOO_SLOW = RunpodError("RunPod was too slow to take pages.")


def submit_pages(services: Services, model: str, claimed: Sequence[ClaimedPage], last: Refusal | None) -> bool:
    """Returns whether it has recorded a refusal, or the end of a run of them, which the next cycle acts on."""
    refusals: list[RunpodError] = []

    def submit(pages: list[ClaimedPage]) -> bool:
        try:
            if len(refusals) >= _MOST_REFUSALS:
                raise refusals[-1]
            if time.monotonic() > services.invocation.deadline(_LAST_SUBMISSION_SECONDS):
                raise _TOO_SLOW
            _submit(services, model, pages)
        except RunpodError as error:
            refusals.append(error)
            for one in pages:
                end_attempt(services, one.page, FleetFault(str(error)))
            return False
        return True

    if not claimed:
        return False
    accepted = in_threads(submit, _by_runpod_job(claimed, services.config.models[model].fleet.pages_per_job), _AT_ONCE)
    error = max(refusals, key=lambda one: one.retry_after or 0, default=None)
    if error:
        logger.warning("RunPod refused a page", model=model, cause=str(error))
    if refusal := after_submitting(last, error, time.time(), any_accepted=any(accepted)):
        services.fleets.note_refusal(model, refusal)
    return refusal is not None


def _by_runpod_job(claimed: Sequence[ClaimedPage], size: int) -> list[list[ClaimedPage]]:
    """A document's pages are kept together, so that their job can be cancelled. One in isolation has its own."""
    order = {job_id: rank for rank, job_id in enumerate(dict.fromkeys(one.job.id for one in claimed))}
    usual = sorted((one for one in claimed if not one.page.needs_isolation), key=lambda one: order[one.job.id])
    isolated = [[one] for one in claimed if one.page.needs_isolation]
    return [usual[start : start + size] for start in range(0, len(usual), size)] + isolated


def _submit(services: Services, model: str, pages: list[ClaimedPage]) -> None:
    deadlines = Deadlines(services.config.models[model].page_seconds)
    runpod_job = services.runpod.submit([_task(services, one, deadlines) for one in pages], deadlines)
    for one in pages:
        services.pages.mark_submitted(one.page, runpod_job, is_shared=any(job.id != one.job.id for job, _ in pages))


def _task(services: Services, claimed: ClaimedPage, deadlines: Deadlines) -> PageTask:
    job, page = claimed
    marker = isolation_marker_key(job.id, page.number, page.submission)
    return PageTask(
        job_id=job.id,
        page=page.number,
        settings=services.config.for_current_engine(job.settings),
        page_url=services.files.work_url(page_key(job.id, page.number), deadlines.urls),
        result_url=services.files.write_once_url(page.latest_reading_key, deadlines.urls),
        isolation_url=services.files.write_once_url(marker, deadlines.urls) if page.needs_isolation else None,
    )
