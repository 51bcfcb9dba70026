"""Writing a result's export files to the function's disk. The formats are in `pagefleet/exports`."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.cloud.names import TIMEOUT_SECONDS
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import DocumentError
from pagefleet.exports.writing import write_exports
from pagefleet.results.reviews import formats_to_write
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.formats import NEED_THE_SOURCE
from pagefleet.schemas.results import DocumentResult

# After this many crashes, the exports that need the scan are given up, so that the text is still written.
_CRASHES_BEFORE_TEXT_ONLY = 2
# The rest of the function's time is kept for document.json and the uploads.
EXPORT_SECONDS = TIMEOUT_SECONDS["assemble"] - 330


_folders_in_use: set[Path] = set()
_folders_lock = threading.Lock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """/tmp outlives a function that crashes, so the folders that this process is not using are removed first."""
    parent = Path(tempfile.gettempdir(), "pagefleet-scratch")
    with _folders_lock:
        parent.mkdir(exist_ok=True)
        for left in set(parent.iterdir()) - _folders_in_use:
            shutil.rmtree(left, ignore_errors=True)
        _folders_in_use.add(folder := Path(tempfile.mkdtemp(dir=parent)))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with _folders_lock:
            _folders_in_use.remove(folder)


def export(services: Services, job: Job, document: DocumentResult, pages: PageSpool, folder: Path) -> list[str]:
    """Returns the names that were written."""
    source, password, refusal = folder / "source", None, None
    resources = services.invocation.resources(EXPORT_SECONDS)
    only = formats_to_write(document, pages, services.reviews.of_file(job.owner, document.sha256), job.only_formats)
    # Fetched beforehand, so that a temporary S3 error brings a retry and not a failed export.
    if job.file and NEED_THE_SOURCE.intersection(only or document.settings.formats) and not document.error:
        try:
            if job.assemble_attempts >= _CRASHES_BEFORE_TEXT_ONLY:
                message = "Making it ran out of time or memory. Raise lambda_memory_mb, or use `pagefleet export`."
                raise DocumentError("export_failed", message)
            services.files.download(job.file, source)
            password = services.files.password_of(job.id) if job.has_password else None
        except DocumentError as error:
            refusal = error

    def open_source() -> AbstractContextManager[SandboxedDocument]:
        if refusal:
            raise refusal
        return open_sandboxed(source, services.config.limits, password, resources)

    return write_exports(document, pages, open_source, folder, only, resources)
