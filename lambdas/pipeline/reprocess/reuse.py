"""Reuse: a job copies the result that another job of the same API key has for the same file and fingerprint."""

from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.pipeline.assemble.publish import result_of, result_was_replaced
from lambdas.pipeline.reprocess.rerun import load_same_file
from lambdas.services import Services
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.results import DocumentResult


def reuse_id(job: Job, sha256: str) -> str:
    """The id of the reuse record that this job's own result is stored under."""
    return _record_id(job, sha256, fingerprint(job.settings))


def _record_id(job: Job, sha256: str, settings_fingerprint: str) -> str:
    return derived_id(job.owner, sha256, job.settings.pages or "", settings_fingerprint)


def note_reusable(services: Services, job: Job, document: DocumentResult) -> None:
    if _is_reusable(document) and job.sha256:
        finished = job.model_copy(update={"settings": document.settings})
        services.reusable.note(reuse_id(finished, job.sha256), job.id)


def _is_reusable(result: Job | DocumentResult) -> bool:
    """A later revision may have pages that other settings have read."""
    return result.status == "complete" and result.revision == 1


def find_reusable(services: Services, job: Job, sha256: str) -> str | None:
    """The id of the job whose complete result this one can copy, if there is one."""
    record_ids = [_record_id(job, sha256, one) for one in services.reusable.accepted_fingerprints(job.settings)]
    for earlier in map(services.jobs.get, services.reusable.find_each(record_ids)):
        if earlier and _is_reusable(earlier) and has_its_result(services, earlier):
            return earlier.id
    return None


def has_its_result(services: Services, job: Job) -> bool:
    return job.result_prefix is not None and not (job.deleted_at or result_was_replaced(services.files, job))


def load_copy(services: Services, job: Job, pages: PageSpool, folder: Path) -> bool:
    """Loads the other job's pages. Returns False if its result has since been deleted, replaced or changed."""
    other = services.jobs.get(job.copy_of or "")
    result_file = result_of(services.files, other) if other and not other.deleted_at else None
    document = result_file and load_same_file(services, result_file, job.sha256, pages, folder)
    if not document or not (job.copy_of == job.duplicate_of or _is_reusable(document)):
        return False
    wanted = set(job.page_numbers())
    pages.keep_only(wanted)
    return set(pages.numbers) == wanted
