"""Reading a page with one model: the engine reads it, then the verdict gives it a status.

The command line and the worker both run this code.
"""

import time
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pagefleet.config import ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.errors import PageError, ServerError
from pagefleet.ocr.engines.base import Engine, ServerTimeouts
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.verdict import judge
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PageResult, Settings, failed_page


class PageReader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def identity(self) -> dict[str, object]:
        return self._engine.identity

    async def read(self, page_file: bytes, number: int, settings: Settings) -> PageResult:
        """Every page gets a result, unless the server is at fault: that raises ServerError."""
        started = time.monotonic()
        try:
            reading = await self._engine.read(page_file, settings)
            result = judge(number, settings.model, reading)
            if reading.outage:
                reading.outage.partial = result
                raise reading.outage
        except PageError as error:
            result = failed_page(number, settings.model, error.reason)
        except ServerError:
            raise
        except Exception as error:  # noqa: BLE001 - a bug on one page must not stop the others
            message = f"The engine failed on this page ({type(error).__name__}). Report it, with diagnostics.traceback."
            result = failed_page(number, settings.model, Reason(code="engine_error", message=message))
            result.diagnostics["traceback"] = "".join(traceback.format_exception(error))
        result.diagnostics["seconds"] = round(time.monotonic() - started, 3)
        result.diagnostics["finished_at"] = round(time.time(), 3)  # Pages overlap, so speed needs more than `seconds`.
        return result


@asynccontextmanager
async def open_reader(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[PageReader]:
    """Raises UsageError if the engine is not installed, and ServerError if its server cannot be reached."""
    async with ENGINES[model.engine].load().open_engine(model, pool, timeouts) as engine:
        yield PageReader(engine)
