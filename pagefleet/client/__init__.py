"""`pagefleet.Client`: submitting and managing jobs at a deployment."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, overload
from urllib.parse import quote

from pagefleet.client.arguments import (
    Source,
    as_file,
    as_header,
    batch_path,
    check_string,
    checked,
    export_request,
    job_path,
    page_path,
    query_string,
)
from pagefleet.client.transport import Transport
from pagefleet.client.waiting import Poller
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import ApiError, UsageError
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.schemas.batches import BatchList, BatchRedo, BatchRequest, BatchResume, BatchView
from pagefleet.schemas.erasures import ErasureRequest, ErasureView
from pagefleet.schemas.formats import RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.jobs import RESULT_REPLACED, JobList, JobRequest, JobView, ListQuery, RedoRequest
from pagefleet.schemas.options import OptionArguments, Options
from pagefleet.schemas.results import DocumentResult
from pagefleet.schemas.reviews import ChangeArguments, PageView, ReviewRequest, correction, one_change
from pagefleet.schemas.validation import as_path

Waited = TypeVar("Waited", JobView, BatchView, ErasureView)


class Client:
    """`url` and `key` default to PAGEFLEET_API and PAGEFLEET_API_KEY. Threads may share one client.

    Wherever a job or a batch is expected, its id works too. A request that is rejected, or that still fails after six
    attempts, raises ApiError. A file that cannot be read raises nothing: its job ends as `failed`.
    """

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._transport = Transport(url, key)
        self._poller = Poller(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def submit(
        self,
        source: Source,
        *,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[OptionArguments],
    ) -> JobView:
        """Upload a path, bytes or a binary file, or name a file as s3://bucket/key.

        A call that repeats an `idempotency_key` gets the same job.
        """
        is_in_s3 = isinstance(source, str) and source.startswith("s3://")
        asked, header = Options.of(options), as_header(idempotency_key)
        if is_in_s3 and name is not None:
            raise UsageError("invalid_options", "`name` is for an upload. A file in S3 is named by its key.")
        check_string("name", name)
        if is_in_s3:
            request = checked(JobRequest, source=source, options=asked)
            return self._transport.call(JobView, "POST", "/v1/jobs", request, header)
        with as_file(source) as (path, own_name):
            filename = readable_name((own_name or "document") if name is None else name)
            request = checked(JobRequest, filename=filename, options=asked)
            job = self._transport.call(JobView, "POST", "/v1/jobs", request, header)
            try:
                if job.upload:
                    self._transport.upload(job.upload, path)
            except ApiError:
                if not idempotency_key:  # No later call can finish this job, which would wait a day and then fail.
                    with suppress(ApiError):
                        self.delete(job)
                raise
        return job.model_copy(update={"upload": None})

    def job(self, job: JobView | str) -> JobView:
        return self._transport.call(JobView, "GET", job_path(job))

    def jobs(
        self,
        *,
        name: str | None = None,
        status: str | None = None,
        sha256: str | None = None,
        metadata: dict[str, str] | None = None,
        key: str | None = None,
    ) -> Iterator[JobView]:
        """This key's jobs that pass every filter, newest first and without their `files`. They are fetched as needed.

        `name` is any part of a name, and `status` may hold several with commas. An operator chooses a `key` name.
        """
        query = checked(ListQuery, limit=100, name=name, status=status, sha256=sha256, metadata=metadata, key=key)
        cursor: str | None = ""
        while cursor is not None:
            page = self._transport.call(JobList, "GET", f"/v1/jobs?{query_string(query)}&cursor={quote(cursor)}")
            cursor = page.next_cursor
            yield from page.jobs

    @overload
    def wait(
        self, job: Waited, *, timeout: float = ..., on_poll: Callable[[Waited], object] | None = ...
    ) -> Waited: ...

    @overload
    def wait(self, job: str, *, timeout: float = ..., on_poll: Callable[[JobView], object] | None = ...) -> JobView: ...

    def wait(self, job: Any, *, timeout: float = 3600, on_poll: Callable[[Any], object] | None = None) -> Any:
        """Return a job, a batch or an erasure once it has stopped. A string is a job's id.

        After `timeout` seconds this raises WaitTimeoutError, and the work continues.
        """
        steps = self._poller.steps(job, timeout, on_poll)
        while isinstance(step := next(steps), int | float):
            self._pause(step)
        return step

    def result(self, job: JobView | str) -> DocumentResult:
        """A finished job's `document.json`, all of it in memory."""
        with temporary_spool() as pages:
            return self._load(self.job(job), pages).model_copy(update={"pages": list(pages)})

    def download(self, job: JobView | str, folder: str | os.PathLike[str]) -> list[Path]:
        """Save a finished job's files in a folder, and return their paths.

        A result of the same file in that folder is merged with them. A result of another file is replaced.
        """
        from pagefleet.run.downloads import download_into

        return download_into(as_path("folder", folder), partial(self._fetch, job), replaces_others=True)

    def cancel(self, job: JobView | str) -> JobView:
        """Cancel a job. It soon ends as `cancelled`, and keeps the pages that were read."""
        return self._transport.call(JobView, "POST", f"{job_path(job)}/cancel")

    def redo(
        self, job: JobView | str, *, idempotency_key: str | None = None, **options: Unpack[OptionArguments]
    ) -> JobView:
        """Read a finished job's flagged pages, or `pages`, again. After `wait`, `redo_error` says if that failed."""
        request = RedoRequest(options=Options.of(options))
        return self._transport.call(JobView, "POST", f"{job_path(job)}/redo", request, as_header(idempotency_key))

    def export(
        self,
        job: JobView | str,
        formats: Sequence[str],
        *,
        password: str | None = None,
        idempotency_key: str | None = None,
    ) -> JobView:
        """Write more formats of a finished job. After `wait`, `redo_error` and `export_errors` say what failed."""
        request = export_request(formats, password)
        return self._transport.call(JobView, "POST", f"{job_path(job)}/exports", request, as_header(idempotency_key))

    def erase(self, *, name: str | None = None, sha256: str | None = None) -> ErasureView:
        """Begin to erase every job with that whole name or that hash, and its rows in batches' reports."""
        request = checked(ErasureRequest, name=name, sha256=sha256)
        return self._transport.call(ErasureView, "POST", "/v1/erasures", request, as_header(None))

    def start_batch(
        self,
        source: str,
        *,
        out: str | None = None,
        budget_usd: float | None = None,
        dry_run: bool = False,
        sample: int | None = None,
        **options: Unpack[OptionArguments],
    ) -> BatchView:
        """Read every file under s3://bucket/prefix. Starting it again reads only new, changed or unfinished files."""
        asked = Options.of(options)
        request = checked(
            BatchRequest, source=source, out=out, options=asked, budget_usd=budget_usd, dry_run=dry_run, sample=sample
        )
        return self._transport.call(BatchView, "POST", "/v1/batches", request)

    def batch(self, batch: BatchView | str) -> BatchView:
        return self._transport.call(BatchView, "GET", batch_path(batch))

    def batches(self, *, key: str | None = None) -> list[BatchView]:
        """The latest 50."""
        query = checked(ListQuery, key=key)
        return self._transport.call(BatchList, "GET", f"/v1/batches?key={quote(query.key or '')}").batches

    def pause_batch(self, batch: BatchView | str) -> BatchView:
        return self._transport.call(BatchView, "POST", f"{batch_path(batch)}/pause")

    def resume_batch(self, batch: BatchView | str, *, budget_usd: float | None = None) -> BatchView:
        request = checked(BatchResume, budget_usd=budget_usd)
        return self._transport.call(BatchView, "POST", f"{batch_path(batch)}/resume", request)

    def cancel_batch(self, batch: BatchView | str) -> BatchView:
        return self._transport.call(BatchView, "POST", f"{batch_path(batch)}/cancel")

    def redo_batch(
        self, batch: BatchView | str, *, budget_usd: float | None = None, **options: Unpack[OptionArguments]
    ) -> BatchView:
        """Read a finished batch's flagged pages again."""
        request = checked(BatchRedo, options=Options.of(options), budget_usd=budget_usd)
        return self._transport.call(BatchView, "POST", f"{batch_path(batch)}/redo", request)

    def export_batch(self, batch: BatchView | str, formats: Sequence[str], *, password: str | None = None) -> BatchView:
        """Write more formats of a finished batch's files. No page is read."""
        return self._transport.call(
            BatchView, "POST", f"{batch_path(batch)}/exports", export_request(formats, password)
        )

    def delete_batch(self, batch: BatchView | str) -> ErasureView:
        """Begin to erase a finished batch, with its jobs, their results and its report."""
        return self._transport.call(ErasureView, "DELETE", batch_path(batch))

    def page(self, job: JobView | str, page: int) -> PageView:
        """A finished job's page, with its latest review and its version."""
        return self._transport.call(PageView, "GET", page_path(job, page))

    def review(self, job: JobView | str, page: int, request: ReviewRequest) -> PageView:
        """Make several changes to a page at once. After `wait`, the job's files show them."""
        if not isinstance(request, ReviewRequest):
            raise UsageError("invalid_options", "`request` must be a ReviewRequest.")
        return self._transport.call(PageView, "POST", f"{page_path(job, page)}/review", request, as_header(None))

    def correct(
        self,
        job: JobView | str,
        page: int,
        text: str,
        *,
        by: str | None = None,
        version: str | None = None,
        **where: Unpack[ChangeArguments],
    ) -> PageView:
        """As `pagefleet.correct`."""
        return self.review(job, page, one_change(correction(text, where), by, version))

    def accept(self, job: JobView | str, page: int, *, by: str | None = None, version: str | None = None) -> PageView:
        """As `pagefleet.accept`."""
        return self.review(job, page, one_change({"action": "accept"}, by, version))

    def withdraw(
        self,
        job: JobView | str,
        page: int,
        *,
        edit: int | None = None,
        by: str | None = None,
        version: str | None = None,
    ) -> PageView:
        """As `pagefleet.withdraw`."""
        return self.review(job, page, one_change({"action": "withdraw", "edit": edit}, by, version))

    def delete(self, job: JobView | str) -> None:
        """Erase the job, its upload and its results."""
        self._transport.delete(job_path(job))

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def _fetch(self, job: JobView | str, folder: Path) -> list[Path]:
        now = self.job(job)
        names = [name for name in self._load(now, None).files if name in SINGLE_FILES or is_in_a_folder(name)]
        for name in names:
            # Ask for each URL: a job lists only its first tables, and a presigned URL expires within minutes.
            url = self._transport.redirect(f"{job_path(now)}/result?file={quote(name)}")
            draft = (folder / name).with_suffix(".part")
            try:
                draft.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                message = f"Cannot make the folder {draft.parent}: {error.strerror}."
                raise UsageError("invalid_options", message) from None
            try:
                self._transport.download(url, draft)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
        return [folder / name for name in names]

    def _load(self, job: JobView, pages: PageSpool | None) -> DocumentResult:
        if not job.finished:
            raise ApiError("not_finished", f"The job is {job.status}. Wait for it first.")
        if job.files is None and not job.error:
            self._transport.redirect(f"{job_path(job)}/result")  # Its error says why, which may be the key's role.
        if RESULT_FILE not in (job.files or {}):
            raise ApiError(*((job.error.code, job.error.message) if job.error else RESULT_REPLACED))
        with tempfile.NamedTemporaryFile() as copy:
            self._transport.download((job.files or {})[RESULT_FILE], Path(copy.name))
            try:
                return load_result(Path(copy.name), pages)
            except ValueError as error:
                message = f"The job's {RESULT_FILE} cannot be opened: {why_not_a_result(error)}"
                raise ApiError("not_a_result", message) from None
