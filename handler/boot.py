"""All that must work before the worker takes its first page."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx
from pydantic import ValidationError

from handler.job import Worker
from pagefleet.engines.registry import ENGINES
from pagefleet.errors import UsageError
from pagefleet.http import async_client
from pagefleet.pool import ProcessPool
from pagefleet.pool.sizing import pool_size
from pagefleet.reader import open_reader
from pagefleet.tasks import WORKER_CONFIG_VARIABLE, WorkerConfig
from pagefleet.validation import describe

_SERVER_WAIT_SECONDS = 360


def read_config(environment: Mapping[str, str]) -> WorkerConfig:
    try:
        return WorkerConfig.model_validate_json(environment.get(WORKER_CONFIG_VARIABLE, ""))
    except ValidationError as error:
        raise UsageError("invalid_config", f"{WORKER_CONFIG_VARIABLE}: {describe(error)}") from None


@asynccontextmanager
async def boot(config: WorkerConfig) -> AsyncIterator[Worker]:
    size = pool_size(config.model.fleet.pages_held, ENGINES[config.model.engine].process_megabytes)
    async with (
        ProcessPool(size) as pool,
        open_reader(config.model, pool, _SERVER_WAIT_SECONDS) as reader,
        async_client(None, httpx.Timeout(30)) as http,
    ):
        yield Worker(config, reader, http)
