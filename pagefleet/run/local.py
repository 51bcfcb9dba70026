"""The backend that reads files on this machine."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass

from pagefleet.addresses import check_http_url
from pagefleet.config import Config, Limits, ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.config.server_keys import with_default_key_for_one_server, with_server
from pagefleet.documents import pages_to_read
from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.errors import DocumentError, PageError, ServerError, UsageError
from pagefleet.http import without_credentials
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.pool.sizing import pool_size
from pagefleet.ocr.reader import PageReader, open_reader
from pagefleet.results.assembly import assemble
from pagefleet.results.merge import better_reading, pages_for_fallback
from pagefleet.results.spool import temporary_spool
from pagefleet.run.observer import Observer
from pagefleet.run.resuming import GrowingResult, accepted_fingerprints
from pagefleet.run.source_file import SourceFile
from pagefleet.run.threads import in_thread
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import PASSED_OVER_KEY, DocumentResult, PageResult, Settings, failed_page

_SERVER_WAIT_SECONDS = 30


@dataclass
class LocalBackend:
    readers: list[tuple[PageReader, Settings]]
    """The model, and then its fallbacks."""
    limits: Limits
    password: str | None
    observer: Observer
    files_at_once: int
    keeps_results: bool = False

    def __post_init__(self) -> None:
        # Shared by all files, so that memory holds a bounded number of pages and never a whole document.
        self._page_slots = asyncio.Semaphore(self.files_at_once)

    @property
    def settings(self) -> Settings:
        return self.readers[0][1]

    @property
    def accepted(self) -> list[str]:
        return accepted_fingerprints(self.settings, auto_is_full=True)

    def with_request(self, settings: Settings, password: str | None) -> "LocalBackend":
        """The same loaded models and concurrency slots, for a request with other options."""
        backend = copy.copy(self)
        backend.readers, backend.password = [], password
        for reader, loaded in self.readers:
            for name in ("model_source", *reader.identity):
                setattr(settings, name, getattr(loaded, name))
            backend.readers.append((reader, settings))
            settings = settings.fallback or settings
        return backend

    def open_source(self, source: SourceFile) -> AbstractContextManager[SandboxedDocument]:
        return source.open(self.limits, self.password)

    async def read(self, source: SourceFile, result: GrowingResult) -> DocumentResult | None:
        facts = result.facts
        if (wanted := result.wanted()) and not await in_thread(result.still_to_read, wanted):
            return None
        with temporary_spool() as readings:

            def keep(page: PageResult) -> None:
                result.journal.append(page)
                readings.add(page)

            async with self.opened(source) as document:
                facts.page_count = document.page_count
                wanted = pages_to_read(document, facts.settings.pages)
                left = await in_thread(result.still_to_read, wanted)
                if done := len(wanted) - len(left):
                    self.observer.say(f"{facts.name}: {done} of {len(wanted)} pages are already read")
                result.begin()
                await self.read_pages(source, document, left, keep)
            new = assemble(facts, readings.summaries)
            if not left:
                result.add(new, [])  # A journal of version 1 lacks the number of pages.
                return None
            return None if await in_thread(result.add_own, new, readings) else new

    @asynccontextmanager
    async def opened(self, source: SourceFile) -> AsyncIterator[SandboxedDocument]:
        with ExitStack() as stack:
            yield await in_thread(stack.enter_context, self.open_source(source))

    async def read_pages(
        self, source: SourceFile, document: SandboxedDocument, numbers: list[int], keep: Callable[[PageResult], None]
    ) -> None:
        async def read_page(number: int) -> None:
            keep(await self._read_page(source, document, number, copying))

        self.observer.pages_found(len(numbers))
        copying = asyncio.Lock()
        try:
            async with asyncio.TaskGroup() as group:
                for number in numbers:
                    group.create_task(read_page(number))
        except* (DocumentError, OSError) as errors:
            raise errors.exceptions[0] from None

    async def _read_page(
        self, source: SourceFile, document: SandboxedDocument, number: int, copying: asyncio.Lock
    ) -> PageResult:
        passed_over = {}
        async with self._page_slots:
            try:
                async with copying:
                    with source.checked():
                        if self.settings.text_layer == "auto":
                            from_text_layer = await asyncio.to_thread(document.text_layer, number)
                            if isinstance(from_text_layer, PageResult):
                                self.observer.pages_read(1)
                                return from_text_layer
                            passed_over = {PASSED_OVER_KEY: from_text_layer}
                        page_file = await asyncio.to_thread(document.page_file, number)
            except PageError as error:
                page = failed_page(number, self.settings.model, error.reason)
            else:
                page = await _read(*self.readers[0], page_file, number)
                for reader, settings in self.readers[1:]:
                    if pages_for_fallback([page]):
                        page = better_reading(page, await _read(reader, settings, page_file, number), settings)
        page.diagnostics |= passed_over
        self.observer.pages_read(1)
        return page


async def _read(reader: PageReader, settings: Settings, page_file: bytes, number: int) -> PageResult:
    if settings.verify == "auto":  # No rented GPU is waiting for this machine's cores.
        settings = settings.model_copy(update={"verify": "full"})
    try:
        return await reader.read(page_file, number, settings)
    except ServerError as error:
        return error.partial or failed_page(number, settings.model, error.reason)


def _timeouts(model: ModelConfig) -> ServerTimeouts:
    ready_by = time.time() + _SERVER_WAIT_SECONDS
    return ServerTimeouts(ready_by, _SERVER_WAIT_SECONDS, cold_start_seconds=model.page_seconds)


@asynccontextmanager
async def open_local(
    config: Config, options: Options, server: str | None, observer: Observer, *, with_fallbacks: bool = True
) -> AsyncIterator[LocalBackend]:
    config = config.with_engine_models()
    try:
        server = None if server is None else check_http_url(server)
    except ValueError as error:
        raise UsageError("invalid_options", f"The server {error}.") from None
    if server and options.model is None and not ENGINES[config.models[config.default_model].engine].served:
        options = options.model_copy(update={"model": "surya"})
    chain = [config.settings_for(options)]
    while with_fallbacks and chain[-1].fallback:
        chain.append(chain[-1].fallback)
    models, specs = [config.model_named(one.model) for one in chain], [ENGINES[one.engine] for one in chain]
    if server:
        if not specs[0].served:
            raise UsageError("invalid_options", f"The {specs[0].name} engine takes no --server. Try --model surya.")
        models[0] = with_server(models[0], server)
    models = with_default_key_for_one_server(models)
    through = f" through {without_credentials(models[0].server)}" if models[0].server else ""
    then = "".join(f", then {one.model} for flagged pages" for one in chain[1:])
    observer.say(f"Reading on this machine with {chain[0].model}{through}{then}")
    held, megabytes = models[0].fleet.pages_held, sum(spec.process_megabytes for spec in specs)
    size = pool_size(held, megabytes, on_gpu=not all(spec.served for spec in specs))
    async with ProcessPool(size) as pool, AsyncExitStack() as stack:
        readers = [await stack.enter_async_context(open_reader(model, pool, _timeouts(model))) for model in models]
        for reader, settings, model in zip(readers, chain, models, strict=True):
            # A local run uses no image, and the engine's own `model_revision` identifies the weights.
            settings.model_source = model.model_copy(update={"image": None, "weights": None}).source_id
            for name, value in reader.identity.items():
                setattr(settings, name, value)
        at_once = held if any(spec.served for spec in specs) else size + 1
        yield LocalBackend(list(zip(readers, chain, strict=True)), config.limits, options.password, observer, at_once)
