"""One RunPod job: fetch a page, read it, and put its result back.

The input is a `PageTask` and the output a `Receipt`. A page that cannot be read is a result, not a failed job.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import httpx
from pydantic import ValidationError

from handler.load import ServerLoad
from handler.turns import NoTurnError, Turns
from pagefleet.errors import ServerDeadError, ServerError
from pagefleet.http import describe_failure, retry_temporary
from pagefleet.ocr.reader import PageReader
from pagefleet.schemas.validation import describe
from pagefleet.schemas.worker import (
    FLEET_TROUBLE,
    NO_TURN,
    OTHER_ENGINE,
    PUT_HEADERS,
    SERVER_DIED,
    Deadlines,
    PageTask,
    Receipt,
    StoredPage,
    WorkerConfig,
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
    _turns: Turns = field(default_factory=Turns)
    _death: str | None = None

    async def handle(self, job: dict[str, object]) -> dict[str, object]:
        try:
            task = PageTask.model_validate(job.get("input"))
        except ValidationError as error:
            return {"error": f"invalid_task: {describe(error)}"}
        if task.settings.engine != self.config.model.engine:
            return {"error": f"{OTHER_ENGINE}, {self.config.model.engine} and not {task.settings.engine}"}
        try:
            return (await self._read(task, str(job.get("id")))).model_dump()
        except NoTurnError:
            return {"error": NO_TURN}
        except ServerDeadError as error:
            self.retire(error.message)
            return {**_trouble(task, error.message, SERVER_DIED), "refresh_worker": True}
        except ServerError as error:
            return _trouble(task, error.message)
        except (httpx.HTTPError, TimeoutError) as error:
            return _trouble(task, f"a transfer to or from S3 failed ({describe_failure(error)})")

    async def _read(self, task: PageTask, runpod_job: str) -> Receipt:
        async with asyncio.timeout(_TRANSFER_SECONDS):
            page_file = await self._transfer("GET", task.page_url)
        async with self._turns.take(alone=bool(task.turn_url), within=Deadlines(self.config.model.page_seconds).turn):
            if self._death:  # It came before this page began, so it says nothing against it.
                raise ServerError("server_dead", self._death)
            if task.turn_url:
                await self._put(task.turn_url, b"")
            try:
                result = await self.reader.read(page_file, task.page, task.settings)
            except ServerDeadError as error:
                self._death = error.message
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


def _trouble(task: PageTask, cause: str, code: str = FLEET_TROUBLE) -> dict[str, object]:
    logger.warning("Job %s page %d goes back to the queue: %s", task.job_id, task.page, cause)
    return {"error": f"{code}: {cause}"}
