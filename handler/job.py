"""One RunPod job: fetch a page, read it, and put its result back.

The input is a `PageTask` and the output a `Receipt`, or several of each.
A page that cannot be read is a result, not a failed job.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import httpx
from pydantic import ValidationError

from handler.isolation import IsolationLock, LockTimeoutError
from handler.load import ServerLoad
from pagefleet.config.worker import WorkerConfig
from pagefleet.errors import ServerDeadError, ServerError
from pagefleet.http import describe_failure, retry_temporary
from pagefleet.ocr.reader import PageReader
from pagefleet.schemas.validation import describe
from pagefleet.schemas.worker import (
    PUT_HEADERS,
    Deadlines,
    PageTask,
    PageTasks,
    Receipt,
    StoredPage,
    WorkerError,
    WorkerErrorCode,
)

logger = logging.getLogger(__name__)

_TRANSFER_SECONDS = 240


@dataclass
class Worker:
    config: WorkerConfig
    identity: Mapping[str, object]
    """What every result says of this worker."""
    retire: Callable[[str], None]
    reader: PageReader
    http: httpx.AsyncClient
    load: ServerLoad | None
    _lock: IsolationLock = field(default_factory=IsolationLock)
    _server_crash: str | None = None

    async def handle(self, job: dict[str, object]) -> dict[str, object]:
        given, runpod_job = job.get("input"), str(job.get("id"))
        has_several = isinstance(given, dict) and "pages" in given
        try:
            tasks = PageTasks.model_validate(given).pages if has_several else [PageTask.model_validate(given)]
        except ValidationError as error:
            return _failure(WorkerErrorCode.INVALID_TASK, describe(error))
        if not has_several:
            return await self._handle_page(tasks[0], runpod_job)
        # Every page is tried to its end. The job's error then stands for those that have no result.
        answers = await asyncio.gather(*(self._handle_held(task, runpod_job) for task in tasks), return_exceptions=True)
        if raised := [one for one in answers if isinstance(one, BaseException)]:
            raise raised[0]
        outputs = [one for one in answers if isinstance(one, dict)]
        failures = sorted((one for one in outputs if "error" in one), key=lambda one: "refresh_worker" not in one)
        return failures[0] if failures else {"pages": outputs}

    @cached_property
    def _room(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.config.model.fleet.pages_held)

    async def _handle_held(self, task: PageTask, runpod_job: str) -> dict[str, object]:
        """RunPod's SDK counts jobs, so this is what limits the pages in memory."""
        async with self._room:
            return await self._handle_page(task, runpod_job)

    async def _handle_page(self, task: PageTask, runpod_job: str) -> dict[str, object]:
        if task.settings.engine != self.config.model.engine:
            engines = f"{self.config.model.engine} and not {task.settings.engine}"
            return _failure(WorkerErrorCode.WRONG_ENGINE, f"this worker runs another engine, {engines}")
        try:
            return (await self._read(task, runpod_job)).model_dump()
        except LockTimeoutError:
            return _failure(
                WorkerErrorCode.LOCK_TIMEOUT, "the page waited too long behind pages that are read in isolation"
            )
        except ServerDeadError as error:
            self.retire(error.message)
            return {**_trouble(task, error.message, WorkerErrorCode.SERVER_DIED), "refresh_worker": True}
        except ServerError as error:
            return _trouble(task, error.message)
        except (httpx.HTTPError, TimeoutError) as error:
            return _trouble(task, f"a transfer to or from S3 failed ({describe_failure(error)})")

    async def _read(self, task: PageTask, runpod_job: str) -> Receipt:
        async with asyncio.timeout(_TRANSFER_SECONDS):
            page_file = await self._transfer("GET", task.page_url)
        wait = Deadlines(self.config.model.page_seconds).lock_wait
        async with self._lock.hold(exclusive=bool(task.isolation_url), within=wait):
            if self._server_crash:  # It happened before this page began, so the page is not to blame.
                raise ServerError("server_dead", self._server_crash)
            if task.isolation_url:
                await self._put(task.isolation_url, b"")
            try:
                result = await self.reader.read(page_file, task.page, task.settings)
            except ServerDeadError as error:
                self._server_crash = error.message
                raise
        result.diagnostics |= {**self.identity, "runpod_job": runpod_job}
        if self.load and self.load.latest:
            result.diagnostics["server_load"] = self.load.latest
        stored = StoredPage(job_id=task.job_id, result=result).model_dump_json().encode()
        await self._put(task.result_url, stored)
        logger.info("Job %s page %d: %s", task.job_id, task.page, result.status)
        return Receipt(page=task.page, status=result.status)

    async def _put(self, url: str, content: bytes) -> None:
        try:
            async with asyncio.timeout(_TRANSFER_SECONDS):
                await self._transfer("PUT", url, content)
        except httpx.HTTPStatusError as error:
            if error.response.status_code != 412:  # An earlier run of this job, or of this request, has written it.
                raise

    @retry_temporary
    async def _transfer(self, method: str, url: str, content: bytes | None = None) -> bytes:
        headers = PUT_HEADERS if method == "PUT" else {}
        return (await self.http.request(method, url, content=content, headers=headers)).raise_for_status().content


def _trouble(task: PageTask, cause: str, code: WorkerErrorCode = WorkerErrorCode.FLEET_TROUBLE) -> dict[str, object]:
    logger.warning("Job %s page %d goes back to the queue: %s", task.job_id, task.page, cause)
    return _failure(code, cause)


def _failure(code: WorkerErrorCode, message: str) -> dict[str, object]:
    return {"error": str(WorkerError(code, message))}
