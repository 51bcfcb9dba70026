"""Reuse: if an API key sends the same file under the same fingerprint, it gets the earlier complete result."""

from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job
from lambdas.pipeline.assemble.publish import revising
from lambdas.services import Services
from pagefleet.errors import DocumentError
from pagefleet.results.load import load_result
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.fingerprint import fingerprint


def reuse_id(job: Job, sha256: str) -> str:
    """The id of the reuse record that this job's own result is stored under."""
    return _record_id(job, sha256, fingerprint(job.settings))


def _record_id(job: Job, sha256: str, settings_fingerprint: str) -> str:
    return derived_id(job.owner, sha256, job.settings.pages or "", settings_fingerprint)


def find_earlier(services: Services, job: Job, sha256: str) -> str | None:
    """The id of the job whose result this one can copy, if there is one."""
    if not job.reuse or isinstance(job, ChildJob):
        return None
    for accepted in services.reusable.accepted_fingerprints(job.settings):
        if earlier := services.reusable.find(_record_id(job, sha256, accepted)):
            return earlier
    return None


def load_earlier(services: Services, job: Job, pages: PageSpool, folder: Path) -> bool:
    """Loads the earlier job's pages. Returns False if its result has since been deleted, replaced or changed."""
    earlier = services.jobs.get(job.copy_of or "")
    if earlier is None or earlier.deleted_at or earlier.status != "complete":
        return False
    try:
        with revising(services, earlier) as result_file:
            services.files.download(result_file, folder / "earlier")
        document = load_result(folder / "earlier", pages)
    except (DocumentError, ValueError):
        return False
    is_same = (document.sha256, document.settings.pages) == (job.sha256, job.settings.pages)
    return is_same and document.status == "complete" and document.revision == 1
