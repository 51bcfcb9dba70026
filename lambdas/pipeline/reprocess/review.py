"""A person's review of a finished job's page. It is stored at once, and a redo that reads no page then exports it."""

import tempfile
from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job, Step, next_step
from lambdas.pipeline.assemble.publish import result_was_replaced
from lambdas.pipeline.ingest import create_job
from lambdas.services import Services
from pagefleet.corrections import review
from pagefleet.errors import DocumentError, PagefleetError
from pagefleet.results.load import load_page
from pagefleet.results.reviews import view_of, with_review
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.jobs import RESULT_REPLACED
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.reviews import PageView, ReviewRequest

_ATTEMPTS = 4


def page_view(services: Services, job: Job, number: int) -> PageView:
    """The page may have been reviewed through another job of the same file. This job's files then catch up."""
    sha256, page = _stored_page(services, job, number)
    shown = with_review(page, services.reviews.get(job.owner, sha256, number)[0])
    if shown != page and not (job.review_due_since or services.jobs.running_child(job)):
        _request_export(services, job)
    return view_of(shown)


def save_review(
    services: Services, job: Job, number: int, request: ReviewRequest, by: str, request_id: str
) -> PageView:
    sha256, page = _stored_page(services, job, number)
    for _ in range(_ATTEMPTS):
        earlier, etag = services.reviews.get(job.owner, sha256, number)
        stored = review(page, earlier, sha256, request, by, request_id)
        if stored is earlier or services.reviews.put(job.owner, stored, etag):
            _request_export(services, job)
            return view_of(with_review(page, stored))
    raise PagefleetError("review_conflict", f"Others are changing page {number} just now. Try again.")


def _request_export(services: Services, job: Job) -> None:
    services.jobs.mark_review_due(job.id)
    services.queues.request_step(job.id, Step.EXPORT_REVIEWS, express=True)


def export_reviews(services: Services, job: Job | None) -> None:
    """While a redo runs this waits, so any number of reviews that come meanwhile are exported together."""
    if job is None or next_step(job) is not Step.EXPORT_REVIEWS:
        return
    assert job.review_due_since
    child_id = derived_id(job.id, "review", job.review_due_since, job.child_id or "")
    if services.jobs.running_child(job):
        return
    child = ChildJob(
        **job.model_dump(include={"owner", "name", "settings", "file", "sha256"}),
        id=child_id,
        parent_id=job.id,
        status="running",
        pages_total=0,
        split_done=True,
        exports_to_add=["json"],
    )
    services.jobs.mark_child_deleted(job)  # One that was given up has not erased itself.
    created = create_job(services, child, None)
    if services.jobs.attach_child(job, child_id):
        services.jobs.mark_review_taken(job)
        services.queues.request_next_step(created)


def _stored_page(services: Services, job: Job, number: int) -> tuple[str, PageResult]:
    if not job.finished:
        raise PagefleetError("not_finished", f"The job is {job.status}. Ask again when it is done.")
    page = None
    if job.sha256 and job.result_prefix:
        with tempfile.NamedTemporaryFile() as copy:
            _download_result(services, job, Path(copy.name))
            try:
                page = load_page(Path(copy.name), number)
            except ValueError:
                raise PagefleetError("not_a_result", f"The job's {RESULT_FILE} was changed and is invalid.") from None
    if page is None or job.sha256 is None:
        raise PagefleetError("no_such_page", f"The job's result has no page {number}.")
    return job.sha256, page


def _download_result(services: Services, job: Job, path: Path) -> None:
    """A redo may replace it between the look and the download."""
    files = services.files
    for _ in range(_ATTEMPTS):
        result = files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
        if result is None or result_was_replaced(files, job):
            break
        try:
            return files.download(result, path)
        except DocumentError:
            continue
    raise PagefleetError(*RESULT_REPLACED)
