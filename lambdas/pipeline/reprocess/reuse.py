"""Not paying twice: a key's identical file under identical settings gets its earlier, complete result."""

from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import ChildJob, Job
from lambdas.pipeline.assemble.publish import revising
from lambdas.services import Services
from pagefleet.errors import DocumentError
from pagefleet.results.load import load_result
from pagefleet.results.spool import PageSpool


def reuse_id(job: Job, sha256: str) -> str:
    return derived_id(job.owner, sha256, job.settings.pages or "", job.settings.how_read())


def find_earlier(services: Services, job: Job, sha256: str) -> str | None:
    return services.reusable.find(reuse_id(job, sha256)) if job.reuse and not isinstance(job, ChildJob) else None


def load_earlier(services: Services, job: Job, pages: PageSpool, folder: Path) -> bool:
    """False if that result has since been deleted, replaced or changed."""
    earlier = services.jobs.get(job.copy_of or "")
    if earlier is None or earlier.deleted_at or earlier.status != "complete":
        return False
    try:
        with revising(services, earlier) as standing:
            services.files.download(standing, folder / "earlier")
        document = load_result(folder / "earlier", pages)
    except (DocumentError, ValueError):
        return False
    is_same = (document.sha256, document.settings.pages) == (job.sha256, job.settings.pages)
    return is_same and document.status == "complete" and document.revision == 1
