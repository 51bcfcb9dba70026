"""Sending files to a deployment and waiting for their results."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pagefleet.assembly import DocumentFacts
from pagefleet.cli.terminal import Report
from pagefleet.client import ApiClient, ApiError, open_client
from pagefleet.config import Limits
from pagefleet.documents.guarded import GuardedDocument, open_guarded
from pagefleet.errors import UsageError
from pagefleet.exports import RESULT_FILE
from pagefleet.http import without_credentials
from pagefleet.jobs import UNFINISHED, JobView
from pagefleet.options import Options
from pagefleet.results import DocumentResult, Settings
from pagefleet.spool import PageSpool
from pagefleet.stored import load_result
from pagefleet.validation import suggest

_UPLOADS_AT_ONCE = 4
_POLLS_A_SECOND = 10


@dataclass
class RemotePlace:
    client: ApiClient
    options: Options
    settings: Settings
    timeout: int
    report: Report
    # Enough one-page files to fill a fleet, which grows with the pages that wait.
    files_at_once: int = 256
    can_reuse: bool = False

    def __post_init__(self) -> None:
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._waiting = 0

    def open_source(self, path: Path) -> AbstractContextManager[GuardedDocument]:
        return open_guarded(path, Limits(), self.options.password)

    async def read(self, path: Path, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        async with self._uploads:
            job = await self.client.create_job(facts.name, self.options)
            facts.job_id, facts.settings = job.id, job.settings
            if job.upload:
                await self.client.upload(job.upload, path)
        self._waiting += 1
        try:
            job = await self._wait_for(job)
        finally:
            self._waiting -= 1
        document = await self._fetch(job, pages)
        document.source = facts.source
        return document

    async def redo(self, job_id: str, options: Options, pages: PageSpool) -> DocumentResult:
        try:
            job = await self._wait_for(await self.client.redo(job_id, options))
        except ApiError as error:
            advice = " If it was read on this machine, add --local." if error.code == "not_found" else ""
            raise ApiError(error.code, error.message + advice) from None
        if job.redo_error:
            raise ApiError(job.redo_error.code, job.redo_error.message)
        return await self._fetch(job, pages)

    async def _fetch(self, job: JobView, pages: PageSpool) -> DocumentResult:
        if RESULT_FILE not in (job.files or {}):
            raise ApiError("download_failed", job.error.message if job.error else "The job's result is gone.")
        assert job.files
        with tempfile.NamedTemporaryFile() as copy:
            await self.client.download_to(job.files[RESULT_FILE], Path(copy.name))
            return await asyncio.to_thread(load_result, Path(copy.name), pages)

    async def _wait_for(self, job: JobView) -> JobView:
        started = time.monotonic()
        while job.status in UNFINISHED:
            waited = time.monotonic() - started
            if waited > self.timeout:
                why = f" {job.waiting.message}" if job.waiting else ""
                raise ApiError(
                    "wait_timed_out",
                    f"The job was not done within --timeout ({self.timeout} s).{why} It goes on: "
                    f"fetch it later from /v1/jobs/{job.id}.",
                )
            await asyncio.sleep(max(min(0.5 + waited / 20, 10), self._waiting / _POLLS_A_SECOND))
            before, job = job, await self.client.job(job.id)
            if job.revision != before.revision:  # Its counts are the whole document's again.
                continue
            self.report.pages_found((job.pages.total or 0) - (before.pages.total or 0))
            self.report.pages_read(job.pages.done - before.pages.done)
        return job


@asynccontextmanager
async def open_remote(url: str, key: str, options: Options, seconds: int, report: Report) -> AsyncIterator[RemotePlace]:
    async with open_client(url, key) as client:
        models = {model.id: model for model in (await client.models()).data}
        name = options.model or next(model.id for model in models.values() if model.default)
        if name not in models:
            raise UsageError("unknown_model", f"The deployment has no model {name!r}; {suggest(name, list(models))}")
        report.say(f"Reading at {without_credentials(url)} with {name}")
        settings = Settings(model=name, engine=models[name].engine, formats=["json"], pages=options.pages)
        yield RemotePlace(client, options, settings, seconds, report)
