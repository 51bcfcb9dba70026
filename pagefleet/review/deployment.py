"""An API key's jobs at a deployment as an archive. Scans are downloaded, and rendered on this machine."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

from pagefleet.client.operator import Operator
from pagefleet.config import load_config
from pagefleet.documents import file_sha256
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import ApiError, DocumentError, UsageError
from pagefleet.exports.report.records import FileRecord, outcome_of
from pagefleet.review.archive import REDO_SECONDS, Choices, Heading, Listed, identity_of
from pagefleet.review.queue import Entry
from pagefleet.run.scans import scan_path
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.jobs import JobView, ModelList, parse_job_id
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import DocumentResult
from pagefleet.schemas.review_app import KeyView, ScanView
from pagefleet.schemas.reviews import PageView, ReviewRequest

_HEADINGS_KEPT = 100


class ReviewClient(Operator):
    def key(self) -> KeyView:
        return self._transport.call(KeyView, "GET", "/v1/key")

    def model_names(self) -> list[str]:
        return [model.id for model in self._transport.call(ModelList, "GET", "/v1/models").data]

    def header_of(self, job_id: str) -> DocumentResult:
        return self._load(self.job(job_id), None)

    def download_scan(self, job_id: str, path: Path) -> None:
        """If the file is gone, the job's searchable PDF shows the same pages."""
        try:
            scan = self._transport.call(ScanView, "GET", f"/v1/jobs/{parse_job_id(job_id)}/scan")
        except ApiError as error:
            if error.code != "not_found":
                raise
            if not (searchable := (self.job(job_id).files or {}).get(FILE_NAMES["pdf"])):
                raise DocumentError("source_unreadable", f"{error} Name a folder of copies with --source.") from None
            self._transport.download(searchable, path)
            return
        self._transport.download(scan.url, path)
        if file_sha256(path) != scan.sha256:
            raise DocumentError("source_changed", "The job's file has been replaced since it was read.")


class DeploymentArchive:
    def __init__(self, client: ReviewClient, choices: Choices) -> None:
        self._client, self._choices, self._limits = client, choices, load_config(choices.config).limits
        key = client.key()
        if "read" not in key.rights:
            message = f"This key has the role {key.role}, and may not read documents. Use a reviewer's key."
            raise UsageError("forbidden", message)
        self.title, self.identity = f"{key.name} at {client.url}", identity_of(f"{client.url} {key.name}")
        self.can_edit, self.models = "review" in key.rights, client.model_names()
        self._job = lru_cache(_HEADINGS_KEPT)(client.job)

    def close(self) -> None:
        self._client.close()

    def warnings(self) -> list[str]:
        return []

    def documents(self) -> Iterator[Listed]:
        results = set[str | None]()
        for job in self._client.jobs():
            if job.result and job.result in results:  # A newer job has written to the same folder.
                continue
            results.add(job.result)
            stamp = identity_of(job.model_dump_json(include={"status", "revision", "flags", "risks"}))
            yield Listed(job.id, stamp, partial(_entry, job))

    def heading(self, document: str) -> Heading:
        job = self._job(document)
        return Heading(job.name, job.settings, "")

    def page(self, document: str, number: int) -> PageView:
        return self._client.page(document, number)

    def review(self, document: str, number: int, request: ReviewRequest) -> PageView:
        return self._client.review(document, number, request)

    def redo(self, document: str, options: Options) -> None:
        self._client.wait(document, timeout=REDO_SECONDS / 4)  # It may still be exporting a review.
        asked = options.model_copy(update={"password": self._choices.password})
        job = self._client.wait(self._client.redo(document, **asked.arguments()), timeout=REDO_SECONDS * 3 / 4)
        if job.redo_error:
            raise ApiError(job.redo_error.code, job.redo_error.message)

    @contextmanager
    def open_scan(self, document: str) -> Iterator[SandboxedDocument]:
        with tempfile.TemporaryDirectory(prefix="pagefleet-") as folder:
            if self._choices.source:
                path = scan_path(self._client.header_of(document), self._choices.source)
            else:
                self._client.download_scan(document, path := Path(folder, "scan"))
            with open_sandboxed(path, self._limits, self._choices.password) as scan:
                yield scan


def _entry(job: JobView) -> Entry | None:
    """While a job runs, even to export a review, its flags are not up to date."""
    if not job.finished:
        return None
    if not job.pages.by_status:
        return Entry(job.name, problem=job.error.message if job.error else "It was not read.")
    record = FileRecord(name=job.name, outcome=outcome_of(job.status, job.error)[0], flags=job.flags, risks=job.risks)
    return Entry(job.name, record.flagged_pages())
