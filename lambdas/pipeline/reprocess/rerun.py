"""A job of a batch or of the inbox may find a result of the same bytes under its prefix. It then merges into that.

So starting a batch again, or putting a file again, loses no page, export or redo. The job takes the result over.
"""

from pathlib import Path

from lambdas.model.job import Job, Step
from lambdas.model.objects import S3Object
from lambdas.pipeline.assemble import publish
from lambdas.pipeline.assemble.export import export
from lambdas.services import Services
from pagefleet.errors import DocumentError
from pagefleet.results.assembly import CANCELLED
from pagefleet.results.load import load_result
from pagefleet.results.merge import merge_run
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.schemas.page_ranges import select_pages
from pagefleet.schemas.results import DocumentResult, PageResult


def writer_of(services: Services, existing: S3Object | None) -> Job | None:
    return services.jobs.get(job_id) if (job_id := publish.job_that_wrote(existing)) else None


def may_be_of(sha256: str | None, writer: Job | None) -> bool:
    """Whether that job's result is worth loading for a file. A result outlives its job only if the table was lost."""
    return sha256 is not None and (writer is None or (writer.sha256 == sha256 and not writer.deleted_at))


def load_same_file(
    services: Services, result_file: S3Object, sha256: str | None, pages: PageSpool, folder: Path
) -> DocumentResult | None:
    """None unless it is a result of these bytes that has pages."""
    try:
        services.files.download(result_file, folder / "earlier")
        document = load_result(folder / "earlier", pages)
    except (DocumentError, ValueError):
        return None
    finally:
        (folder / "earlier").unlink(missing_ok=True)
    return document if document.sha256 == sha256 and document.pages else None


def pages_read(job: Job, run: DocumentResult) -> int:
    return sum(not _was_given_up(job, page) for page in run.pages)


def write_result(
    services: Services, job: Job, run: DocumentResult, readings: PageSpool, folder: Path
) -> tuple[DocumentResult, str] | None:
    """Returns the result and its prefix, or None if the pages that the job has left out are no longer there."""
    files = services.files
    with publish.publishing(services, job) as existing, temporary_spool() as pages:
        writer = writer_of(services, existing)
        has_read_nothing = bool(job.error or job.stop_reason) and not pages_read(job, run)
        is_a_retry = publish.job_that_wrote(existing) == job.id and not job.error
        earlier = None
        if existing and may_be_of(job.sha256, writer) and (is_a_retry or not has_read_nothing):
            earlier = load_same_file(services, existing, job.sha256, pages, folder)
        if existing and earlier and is_a_retry:  # An attempt crashed after it had written this.
            publish.remove_outdated(files, existing, earlier)
            return earlier, publish.prefix_of(existing)
        known = {*readings.numbers, *(pages.numbers if earlier else ())}
        if not has_read_nothing and not known.issuperset(select_pages(job.settings.pages, job.page_count or 0)):
            return None
        may_publish = publish.may_publish(files, job, existing)
        if existing is None or earlier is None:
            names = export(services, job, run, readings, folder)
            if may_publish and not (existing and _must_not_replace(existing, writer, job, has_read_nothing)):
                return run, publish.replace(files, job, folder, names)
            return run, publish.set_aside(files, job, existing, folder, names)
        new_pages = (page for page in readings if not (_was_given_up(job, page) and page.page in pages))
        document = merge_run(earlier, pages, run, new_pages, force=not job.reuse)
        keeps_its_files = may_publish and document.revision == earlier.revision
        document.files = document.files if keeps_its_files else []
        only = [*job.settings.formats, *earlier.export_errors] if keeps_its_files else []
        exporting = job.model_copy(update={"settings": document.settings, "exports_to_add": only})
        names = export(services, exporting, document, pages, folder)
        if not may_publish:
            return document, publish.set_aside(files, job, existing, folder, names)
        publish.take_over(files, job, existing, folder, names)
        publish.remove_outdated(files, existing, document)
        return document, publish.prefix_of(existing)


def pass_on_reviews(services: Services, job: Job) -> None:
    """For a job whose result was taken over, perhaps just as one of its pages was being reviewed."""
    writer = writer_of(services, publish.shared_result(services.files, job.shared_prefix))
    if writer and writer.id != job.id and writer.owner == job.owner and may_be_of(job.sha256, writer):
        services.jobs.mark_review_due(writer.id)
        services.queues.request_step(writer.id, Step.EXPORT_REVIEWS)


def _was_given_up(job: Job, page: PageResult) -> bool:
    """Whether the page only says why the job was stopped."""
    return job.stop_reason is not None and [reason.code for reason in page.reasons] == [job.stop_reason.code]


def _must_not_replace(existing: S3Object, writer: Job | None, job: Job, has_read_nothing: bool) -> bool:
    """Pages are never replaced by a failure to read the same file, nor by any part of a cancelled batch."""
    assert job.file
    if writer and (writer.deleted_at or writer.page_count is None):
        return False
    if writer and writer.file:
        is_same_file = writer.file.is_same_version(job.file) or may_be_of(job.sha256, writer)
    else:
        is_same_file = existing.modified_at >= job.file.modified_at
    return (is_same_file and has_read_nothing) or (job.batch_id is not None and job.stop_reason == CANCELLED)
