"""The backend that sends files to a deployment and waits for their results."""

import asyncio
import resource
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pagefleet.client.operator import Operator
from pagefleet.config import Limits
from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.errors import ApiError, PagefleetError, WaitTimeoutError
from pagefleet.results.provenance import is_final
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.journal import SentJob
from pagefleet.run.observer import Observer
from pagefleet.run.remote_settings import expected_settings
from pagefleet.run.resuming import GrowingResult, accepted_fingerprints
from pagefleet.run.source_file import SourceChangedError, SourceFile
from pagefleet.run.threads import in_thread
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.jobs import JobView
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges
from pagefleet.schemas.results import DocumentResult, Settings

T = TypeVar("T")
_UPLOADS_AT_ONCE = 4
LONGEST_PAGES_OPTION = 2000
# Enough one-page files to fill a fleet, which scales with the number of queued pages.
_FILES_AT_ONCE = 256
# Each file holds a folder lock, two spools, a download and a connection. The rest is headroom.
_DESCRIPTORS_PER_FILE = 8


@dataclass
class RemoteBackend:
    client: Operator
    options: Options
    settings: Settings
    accepted: list[str]
    timeout: int
    observer: Observer
    files_at_once: int
    keeps_results: bool = True

    def __post_init__(self) -> None:
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    def open_source(self, source: SourceFile) -> AbstractContextManager[SandboxedDocument]:
        return source.open(Limits(), self.options.password)

    async def read(self, source: SourceFile, result: GrowingResult) -> DocumentResult | None:
        if result.stored and not result.force:
            await self._take_redo(result.stored.job_id, result)
        joined: set[int] = set()
        for sent in result.journal.jobs():
            joined |= await self._join(sent, source, result)
        wanted = result.wanted()
        left = [number for number in await in_thread(result.still_to_read, wanted) if number not in joined]
        if wanted and not left:
            return None
        options = self.options
        if left != wanted and len(ranges := format_ranges(left)) <= LONGEST_PAGES_OPTION:
            self.observer.say(f"{result.facts.name}: {len(wanted) - len(left)} of {len(wanted)} pages are already read")
            options = options.model_copy(update={"pages": ranges})
        async with self._uploads:
            job = await _in_background(lambda: self.client.create_job(result.facts.name, options))
            result.facts.job_id = job.id
            result.begin(sent := SentJob(api=self.client.url, id=job.id, options=self._how_asked()))
            await self._upload(job, source, partial(result.forget, sent))
        with temporary_spool() as readings:
            new = await self._result_of(await _in_background(lambda: self._wait_for(job)), result, readings)
            if new.sha256 not in (None, source.sha256):
                raise SourceChangedError
            if await in_thread(result.add_own, new, readings):
                return None
        result.forget(sent)
        return new

    def _how_asked(self) -> dict[str, Any]:
        """The options that decide what a page's reading is. The password is never stored."""
        return self.options.model_dump(exclude={"password", "formats", "pages", "metadata"}, exclude_none=True)

    async def _upload(self, job: JobView, source: SourceFile, forget: Callable[[], None]) -> None:
        try:
            with source.checked():
                await _in_background(lambda: self.client.upload(job, source.path))
        except (PagefleetError, OSError):
            with suppress(ApiError):  # It would wait a day for its file, or read a mixture of two.
                await _in_background(lambda: self.client.delete(job))
                forget()
            raise

    async def _join(self, sent: SentJob, source: SourceFile, result: GrowingResult) -> set[int]:
        """Merges an interrupted run's job. Returns the pages that it has read as this run would have."""
        job = await self._look_up(sent.id) if sent.api == self.client.url else None
        is_alike, forget = sent.options == self._how_asked(), partial(result.forget, sent)
        if job is None:
            forget()
            return set()
        if not (is_alike or job.finished or (not result.force and fingerprint(job.settings) in self.accepted)):
            self.observer.say(f"{result.facts.name}: the job {job.id}, which has other options, is left as it is")
            return set()
        self.observer.say(f"{result.facts.name}: joining the job {job.id} of an earlier run")
        if job.upload:
            async with self._uploads:
                await self._upload(job, source, forget)
        finished = await _in_background(partial(self._wait_for, job))
        with temporary_spool() as readings:
            new = await self._result_of(finished, result, readings) if RESULT_FILE in (finished.files or {}) else None
            if new is None or new.error or new.sha256 != source.sha256 or not readings.numbers:
                forget()
                return set()
            await in_thread(partial(result.add, new, readings, force=result.force and is_alike))
            return {page.page for page in readings.summaries if is_final(page) and is_alike}

    async def _take_redo(self, job_id: str, result: GrowingResult) -> None:
        job = await self._look_up(job_id)
        if job and job.finished and job.revision > 1 and RESULT_FILE in (job.files or {}):
            with temporary_spool() as readings:
                new = await self._result_of(job, result, readings)
                if new.sha256 == result.facts.sha256:
                    await in_thread(result.add, new, readings)

    async def _look_up(self, job_id: str) -> JobView | None:
        """None if the job is gone, is another key's, or was a run on this machine."""
        try:
            return await _in_background(lambda: self.client.job(job_id))
        except PagefleetError as error:
            if error.code in ("not_found", "invalid_options"):
                return None
            raise

    async def _result_of(self, job: JobView, result: GrowingResult, readings: PageSpool) -> DocumentResult:
        document = await _in_background(lambda: self.client.spooled_result(job, readings))
        document.name, document.source = result.facts.name, result.facts.source
        return document

    async def redo(self, job_id: str, options: Options, pages: PageSpool) -> DocumentResult:
        try:
            job = await _in_background(lambda: self._wait_for(self.client.redo(job_id, **options.arguments())))
        except ApiError as error:
            advice = " If it was read on this machine, add --local." if error.code == "not_found" else ""
            raise ApiError(error.code, error.message + advice) from None
        if job.redo_error:
            raise ApiError(job.redo_error.code, job.redo_error.message)
        return await _in_background(lambda: self.client.spooled_result(job, pages))

    def _wait_for(self, job: JobView) -> JobView:
        found = done = 0

        def count(now: JobView) -> None:
            nonlocal found, done
            if now.revision == job.revision:  # After a redo, its counts are the whole document's again.
                self.observer.pages_found((now.pages.total or 0) - found)
                self.observer.pages_read(now.pages.done - done)
                found, done = now.pages.total or 0, now.pages.done

        try:
            return self.client.wait(job, timeout=self.timeout, on_poll=count)
        except WaitTimeoutError as error:
            raise ApiError(error.code, f"{error} Fetch it later: pagefleet jobs download {job.id}") from None


async def _in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, this lets Ctrl-C end the program in the middle of an upload or a wait."""
    outcome = Future[T]()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:  # noqa: BLE001 - it is raised where the result is awaited
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _raise_open_file_limit() -> int:
    """Returns how many files can be in flight at once. macOS starts a process with only 256 file descriptors.

    The limit is the whole process's, so only the command line uses this backend, and not the Python interface.
    """
    wanted = _FILES_AT_ONCE * _DESCRIPTORS_PER_FILE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(1, allowed // _DESCRIPTORS_PER_FILE)


@asynccontextmanager
async def open_remote(url: str, options: Options, seconds: int, observer: Observer) -> AsyncIterator[RemoteBackend]:
    with Operator(url) as client:
        model = await _in_background(lambda: client.model(options.model))
        observer.say(f"Reading at {client.url} with {model.id}")
        settings = expected_settings(model, options)
        accepted = accepted_fingerprints(settings, auto_is_full=False) if model.settings else []
        yield RemoteBackend(client, options, settings, accepted, seconds, observer, _raise_open_file_limit())
