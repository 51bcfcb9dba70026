"""The backend that sends files to a deployment and waits for their results."""

import asyncio
import resource
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pagefleet.client.operator import Operator
from pagefleet.config import Limits
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import ApiError, WaitTimeoutError
from pagefleet.results.assembly import DocumentFacts
from pagefleet.results.spool import PageSpool
from pagefleet.run.observer import Observer
from pagefleet.schemas.jobs import JobView
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import DocumentResult, Settings

T = TypeVar("T")
_UPLOADS_AT_ONCE = 4
# Enough one-page files to fill a fleet, which scales with the number of queued pages.
_FILES_AT_ONCE = 256
# Each file holds a folder lock, a journal and a connection. The rest is headroom.
_DESCRIPTORS_PER_FILE = 8


@dataclass
class RemoteBackend:
    client: Operator
    options: Options
    settings: Settings
    timeout: int
    observer: Observer
    files_at_once: int
    can_reuse: bool = False

    def __post_init__(self) -> None:
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    def open_source(self, path: Path) -> AbstractContextManager[SandboxedDocument]:
        return open_sandboxed(path, Limits(), self.options.password)

    async def read(self, path: Path, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        async with self._uploads:
            job = await _in_background(lambda: self.client.submit(path, name=facts.name, **self.options.arguments()))
        facts.job_id, facts.settings = job.id, job.settings
        document = await _in_background(lambda: self.client.spooled_result(self._wait_for(job), pages))
        document.source = facts.source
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
        settings = Settings(model=model.id, engine=model.engine, formats=["json"], pages=options.pages)
        yield RemoteBackend(client, options, settings, seconds, observer, _raise_open_file_limit())
