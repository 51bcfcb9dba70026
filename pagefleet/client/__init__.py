"""`pagefleet.Client`: submitting and managing jobs at a deployment."""

import hashlib
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar, Unpack
from urllib.parse import quote

from pydantic import BaseModel

from pagefleet.client.transport import REQUEST_SECONDS, OutageError, Transport
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import ApiError, UsageError, WaitTimeoutError
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.schemas.formats import RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.jobs import RESULT_REPLACED, JobList, JobRequest, JobView, RedoRequest, parse_job_id
from pagefleet.schemas.options import OptionArguments, Options
from pagefleet.schemas.results import DocumentResult
from pagefleet.schemas.reviews import ChangeArguments, PageView, ReviewRequest, correction, one_change

T = TypeVar("T", bound=BaseModel)
_POLLS_PER_SECOND = 10
_LONGEST_OUTAGE_SECONDS = 300


class Client:
    """`url` and `key` default to PAGEFLEET_API and PAGEFLEET_API_KEY. Threads may share one client.

    Wherever a job is expected, its id works too. A request that is rejected, or that still fails after six attempts,
    raises ApiError. A file that cannot be read raises nothing: its job ends as `failed`.
    """

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self._transport = Transport(url, key)
        self._next_poll, self._polling = 0.0, threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def submit(
        self,
        source: str | os.PathLike[str],
        *,
        name: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[OptionArguments],
    ) -> JobView:
        """Upload a file, or name one as s3://bucket/key. A call that repeats an `idempotency_key` gets the same job."""
        is_in_s3 = isinstance(source, str) and source.startswith("s3://")
        path, asked = Path(source), Options.of(options)
        if is_in_s3 and name is not None:
            raise UsageError("invalid_options", "`name` is for an upload. A file in S3 is named by its key.")
        if is_in_s3:
            origin = {"source": source}
        else:
            _check_readable(path)
            origin = {"filename": readable_name(path.name if name is None else name)}
        request = JobRequest.parse({**origin, "options": asked}, code="invalid_options", origin="Wrong argument")
        job = self._transport.call(JobView, "POST", "/v1/jobs", request, _as_header(idempotency_key))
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
        return self._transport.call(JobView, "GET", _path_of(job))

    def jobs(self) -> Iterator[JobView]:
        """This key's jobs, newest first and without their `files`. They are fetched as they are needed."""
        cursor: str | None = ""
        while cursor is not None:
            page = self._transport.call(JobList, "GET", f"/v1/jobs?limit=100&cursor={quote(cursor)}")
            cursor = page.next_cursor
            yield from page.jobs

    def wait(
        self, job: JobView | str, *, timeout: float = 3600, on_poll: Callable[[JobView], object] | None = None
    ) -> JobView:
        """Return the finished job. After `timeout` seconds this raises WaitTimeoutError, and the job continues."""
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise UsageError("invalid_options", "`timeout` must be a number of seconds, from 0.")
        for seen in self._poll(JobView, _path_of(job), timeout, has_answered=isinstance(job, JobView)):
            if on_poll:
                on_poll(seen)
            if seen.finished:
                return seen
        why = f" {seen.waiting.message}" if seen.waiting else ""
        message = f"The job {seen.id} is still {seen.status} after {timeout:g} s.{why} It continues."
        raise WaitTimeoutError("wait_timed_out", message)

    def result(self, job: JobView | str) -> DocumentResult:
        """A finished job's `document.json`, all of it in memory."""
        with temporary_spool() as pages:
            return self._load(self.job(job), pages).model_copy(update={"pages": list(pages)})

    def download(self, job: JobView | str, folder: str | os.PathLike[str]) -> list[Path]:
        """Save a finished job's files in a folder, `document.json` last, and return their paths."""
        now, folder = self.job(job), Path(folder)
        names = [name for name in self._load(now, None).files if name in SINGLE_FILES or is_in_a_folder(name)]
        for name in names:
            # Ask for each URL: a job lists only its first tables, and a presigned URL expires within minutes.
            url = self._transport.redirect(f"{_path_of(now)}/result?file={quote(name)}")
            draft = (folder / name).with_suffix(".part")
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._transport.download(url, draft)
                draft.replace(folder / name)
            finally:
                draft.unlink(missing_ok=True)
        return [folder / name for name in names]

    def cancel(self, job: JobView | str) -> JobView:
        """Cancel a job. It soon ends as `cancelled`, and keeps the pages that were read."""
        return self._transport.call(JobView, "POST", f"{_path_of(job)}/cancel")

    def redo(
        self, job: JobView | str, *, idempotency_key: str | None = None, **options: Unpack[OptionArguments]
    ) -> JobView:
        """Read a finished job's flagged pages, or `pages`, again. After `wait`, `redo_error` says if that failed."""
        request = RedoRequest(options=Options.of(options))
        return self._transport.call(JobView, "POST", f"{_path_of(job)}/redo", request, _as_header(idempotency_key))

    def page(self, job: JobView | str, page: int) -> PageView:
        """A finished job's page, with its latest review and its version."""
        return self._transport.call(PageView, "GET", _page_path(job, page))

    def review(self, job: JobView | str, page: int, request: ReviewRequest) -> PageView:
        """Make several changes to a page at once. After `wait`, the job's files show them."""
        return self._transport.call(PageView, "POST", f"{_page_path(job, page)}/review", request, _as_header(None))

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
        self._transport.delete(_path_of(job))

    def _load(self, job: JobView, pages: PageSpool | None) -> DocumentResult:
        if not job.finished:
            raise ApiError("not_finished", f"The job is {job.status}. Wait for it first.")
        if RESULT_FILE not in (job.files or {}):
            raise ApiError(*((job.error.code, job.error.message) if job.error else RESULT_REPLACED))
        with tempfile.NamedTemporaryFile() as copy:
            self._transport.download((job.files or {})[RESULT_FILE], Path(copy.name))
            try:
                return load_result(Path(copy.name), pages)
            except ValueError as error:
                message = f"The job's {RESULT_FILE} cannot be opened: {why_not_a_result(error)}"
                raise ApiError("not_a_result", message) from None

    def _poll(self, reply: type[T], path: str, timeout: float, *, has_answered: bool) -> Iterator[T]:
        """Polls `path` until `timeout` has passed, and at least once."""
        started = answered = time.monotonic()
        deadline = started + timeout
        while True:
            try:
                seconds = min(max(deadline - time.monotonic(), 2), REQUEST_SECONDS)
                seen = self._transport.get_once(reply, path, seconds)
            except OutageError as error:
                # If it has never answered, the address may simply be wrong.
                if time.monotonic() > min(deadline, answered + (_LONGEST_OUTAGE_SECONDS if has_answered else 10)):
                    if has_answered:
                        raise OutageError(
                            error.code, "The deployment has stopped answering. Its jobs continue."
                        ) from error
                    raise
            else:
                has_answered, answered = True, time.monotonic()
                yield seen
                if answered >= deadline:
                    return
            self._pause(min(0.5 + (time.monotonic() - started) / 20, 10), deadline)

    def _pause(self, seconds: float, deadline: float) -> None:
        """However many threads wait, together they stay well under the API's rate limit."""
        time.sleep(max(0, min(seconds, deadline - time.monotonic())))
        with self._polling:
            poll_at = self._next_poll = max(time.monotonic(), self._next_poll + 1 / _POLLS_PER_SECOND)
        time.sleep(max(0, min(poll_at, deadline) - time.monotonic()))


def _path_of(job: JobView | str) -> str:
    return f"/v1/jobs/{parse_job_id(job.id if isinstance(job, JobView) else job)}"


def _page_path(job: JobView | str, page: int) -> str:
    if type(page) is not int:
        raise UsageError("invalid_options", "`page` must be a page's number.")
    return f"{_path_of(job)}/pages/{page}"


def _as_header(idempotency_key: str | None) -> str:
    """A header holds only printable ASCII, and a key may be any text, such as a file's name."""
    if not idempotency_key:
        return uuid.uuid4().hex
    is_valid = re.fullmatch(r"[!-~]{1,200}", idempotency_key)
    return idempotency_key if is_valid else hashlib.sha256(os.fsencode(idempotency_key)).hexdigest()


def _check_readable(path: Path) -> None:
    """Fails early, so that no job is created for a file that cannot be uploaded."""
    if not path.is_file():
        raise UsageError("no_such_file", f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise UsageError("unreadable_file", f"{path} cannot be opened ({error.strerror}).") from None
