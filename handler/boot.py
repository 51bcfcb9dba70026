"""All that must work before the worker takes its first page."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import psutil

from handler.compile_cache import CompileCache
from handler.job import Worker
from handler.load import ServerLoad
from handler.settings import WorkerSettings
from pagefleet.config import ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.errors import ServerDeadError, ServerError
from pagefleet.http import async_client
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.access import Access
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.pool.sizing import pool_size
from pagefleet.ocr.reader import open_reader
from pagefleet.serving.background import in_background
from pagefleet.serving.process import Launch, Vllm, run_vllm

# RunPod would end a slow boot without a word, so we give up first and say why.
_SHARE_OF_BOOT_LIMIT = 0.9
_SERVER_AWAY_SECONDS = 120


@asynccontextmanager
async def boot(settings: WorkerSettings, retire: Callable[[str], None]) -> AsyncIterator[Worker]:
    """`retire` is called, with the cause, on definite evidence that the model server has died."""
    model, spec = settings.config.model, ENGINES[settings.config.model.engine]
    if settings.baked and settings.baked.weights_folder:
        model = model.with_weights_in(settings.baked.weights_folder)
    started = psutil.Process().create_time()
    ready_by = started + _SHARE_OF_BOOT_LIMIT * settings.boot_limit_seconds
    async with AsyncExitStack() as stack:
        vllm: Vllm | None = None
        cache: CompileCache | None = None
        timeouts = ServerTimeouts(ready_by, _SERVER_AWAY_SECONDS)
        if spec.served and not model.server:
            launch = Launch.of(model)
            cache = await _restored_cache(settings, launch)
            vllm = await stack.enter_async_context(run_vllm(launch, cache.environment if cache else {}))
            model, timeouts = launch.model, vllm.timeouts(ready_by)
        size = pool_size(model.fleet.pages_held, spec.process_megabytes, on_gpu=not spec.served)
        pool = await stack.enter_async_context(ProcessPool(size))
        try:
            reader = await stack.enter_async_context(open_reader(model, pool, timeouts))
        except ServerError as error:
            if cache:
                await cache.discard()
            if vllm is None or isinstance(error, ServerDeadError):
                raise
            message = f"vLLM was not ready before RunPod's limit of {settings.boot_limit_seconds} s. {vllm.log.cause()}"
            raise ServerError(error.code, message) from None
        if vllm:
            vllm.on_exit = retire
            vllm.log.begin_serving()
        if cache:
            await stack.enter_async_context(in_background(cache.save()))
        http = await stack.enter_async_context(async_client(None, httpx.Timeout(30)))
        load = await stack.enter_async_context(_watching_load(model)) if model.server else None
        identity = settings.identity | {"worker_boot_seconds": round(time.time() - started, 1)}
        yield Worker(settings.config, identity, retire, reader, http, load)


async def _restored_cache(settings: WorkerSettings, launch: Launch) -> CompileCache | None:
    if settings.cache_folder is None:
        return None
    flags = [argument for argument in launch.arguments if not argument.startswith("--port=")]
    cache = CompileCache(settings.cache_folder, [str(settings.identity["worker_image"]), *flags])
    await cache.restore()
    return cache


@asynccontextmanager
async def _watching_load(model: ModelConfig) -> AsyncIterator[ServerLoad]:
    assert model.server
    async with async_client(model.server, httpx.Timeout(None)) as http:
        http.headers.update(Access.to(model).headers)
        load = ServerLoad(model.server, http)
        async with in_background(load.watch()):
            yield load
