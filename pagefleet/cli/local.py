"""Reading files on this machine."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pagefleet.assembly import DocumentFacts, assemble
from pagefleet.cli.terminal import Report
from pagefleet.config import Config, Limits
from pagefleet.documents import Document, pages_to_read
from pagefleet.documents.guarded import GuardedDocument, open_guarded
from pagefleet.engines.base import ServerTerms
from pagefleet.engines.registry import ENGINES
from pagefleet.errors import DocumentError, PageError, ServerError, UsageError
from pagefleet.http import without_credentials
from pagefleet.options import Options
from pagefleet.pool import ProcessPool
from pagefleet.pool.sizing import pool_size
from pagefleet.reader import PageReader, open_reader
from pagefleet.results import DocumentResult, PageResult, Settings, failed_page
from pagefleet.spool import PageSpool

_SERVER_WAIT_SECONDS = 30


@dataclass
class LocalPlace:
    reader: PageReader
    settings: Settings
    limits: Limits
    password: str | None
    report: Report
    files_at_once: int
    can_reuse: bool = True

    def __post_init__(self) -> None:
        # Shared by all files, so that memory holds a window of pages and never a whole document.
        self._page_places = asyncio.Semaphore(self.files_at_once)

    def open_source(self, path: Path) -> AbstractContextManager[GuardedDocument]:
        return open_guarded(path, self.limits, self.password)

    async def read(self, path: Path, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        async def read_page(number: int) -> None:
            pages.add(await self._read_page(document, number, copying))

        with ExitStack() as stack:
            document = await asyncio.to_thread(stack.enter_context, self.open_source(path))
            facts.page_count = document.page_count
            numbers = pages_to_read(document, self.settings.pages)
            pages.keep_only(set(numbers))
            if pages.numbers:
                self.report.say(f"{facts.name}: {len(pages.numbers)} of {len(numbers)} pages are already read")
            self.report.pages_found(len(numbers) - len(pages.numbers))
            copying = asyncio.Lock()
            try:
                async with asyncio.TaskGroup() as group:
                    for number in (number for number in numbers if number not in pages):
                        group.create_task(read_page(number))
            except* (DocumentError, OSError) as refusals:
                raise refusals.exceptions[0] from None
        return assemble(facts, pages.outlines)

    async def _read_page(self, document: Document, number: int, copying: asyncio.Lock) -> PageResult:
        async with self._page_places:
            try:
                async with copying:
                    page_file = await asyncio.to_thread(document.page_file, number)
                page = await self.reader.read(page_file, number, self.settings)
            except PageError as error:
                page = failed_page(number, self.settings.model, error.reason)
            except ServerError as error:
                page = error.partial or failed_page(number, self.settings.model, error.reason)
        self.report.pages_read(1)
        return page


@asynccontextmanager
async def open_local(config: Config, options: Options, server: str | None, report: Report) -> AsyncIterator[LocalPlace]:
    config = config.with_engine_models()
    if server and options.model is None and not ENGINES[config.models[config.default_model].engine].served:
        options = options.model_copy(update={"model": "surya"})
    settings = config.settings_for(options)
    model, spec = config.model_named(settings.model), ENGINES[settings.engine]
    if server:
        if not spec.served:
            raise UsageError("invalid_options", f"The {spec.name} engine takes no --server. Try --model surya.")
        model = model.model_copy(update={"server": server})
    through = f" through {without_credentials(model.server)}" if model.server else ""
    report.say(f"Reading on this machine with {settings.model}{through}")
    size = pool_size(model.fleet.pages_held, spec.process_megabytes)
    at_once = model.fleet.pages_held if spec.served else size + 1
    terms = ServerTerms(time.time() + _SERVER_WAIT_SECONDS, _SERVER_WAIT_SECONDS)
    async with ProcessPool(size) as pool, open_reader(model, pool, terms) as reader:
        settings = settings.model_copy(update=reader.identity)
        yield LocalPlace(reader, settings, config.limits, options.password, report, at_once)
