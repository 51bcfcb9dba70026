"""A redo's last step: its pages go into the result of the job that it belongs to."""

from collections.abc import Iterable

from lambdas.model.job import Job
from lambdas.pipeline.assemble.export import export, scratch_folder
from lambdas.pipeline.assemble.publish import remove_outdated, revise, revising, was_revised_by
from lambdas.services import Services, logger
from pagefleet.errors import DocumentError
from pagefleet.results.load import load_result
from pagefleet.results.merge import merge
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult, PageResult


def finish_redo(services: Services, redo: Job, readings: Iterable[PageResult] | Reason) -> None:
    assert redo.redo_of
    job = services.jobs.get(redo.redo_of)
    if job and job.redo_id == redo.id and not job.deleted_at:
        try:
            outcome = readings if isinstance(readings, Reason) else _merge(services, job, redo, readings)
        except DocumentError as error:
            outcome = error.reason
        services.jobs.end_redo(redo, outcome)
        logger.info("Finished a redo", job_id=job.id, error=outcome.code if isinstance(outcome, Reason) else None)
    services.jobs.mark_deleted(redo.id)


def _merge(services: Services, job: Job, redo: Job, readings: Iterable[PageResult]) -> DocumentResult:
    with revising(services, job) as standing, temporary_spool() as pages, scratch_folder() as folder:
        services.files.download(standing, folder / "earlier")
        try:
            document = load_result(folder / "earlier", pages)
        except ValueError:
            raise DocumentError("not_a_result", "The job's document.json was changed, and cannot be opened.") from None
        if not was_revised_by(standing, redo.id):  # As it was by a try that died before it could say so.
            if not redo.exports_to_add:
                document = merge(document, pages, readings, redo.settings)
            revise(services.files, standing, redo.id, folder, export(services, redo, document, pages, folder))
        remove_outdated(services.files, standing, document.files)
    return document
