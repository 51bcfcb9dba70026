"""The engine of a served model: a page goes to its server, and comes back as a reading."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from pagefleet.config import ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.errors import PageError, PagefleetError, ServerError, UsageError
from pagefleet.http import async_client
from pagefleet.ocr.engines.base import Reading, ServerTimeouts
from pagefleet.ocr.engines.served import reasons
from pagefleet.ocr.engines.served.accents import DAMAGE, PROBE_TEXT, Vocabulary, damage_trace
from pagefleet.ocr.engines.served.adapter import ModelAdapter
from pagefleet.ocr.engines.served.generation import Generator
from pagefleet.ocr.engines.served.page import Outcome, PageRun
from pagefleet.ocr.engines.served.pictures import Drawer, Picture
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.trace import Budget, Trace
from pagefleet.ocr.pool import ProcessPool, page_timeout
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Settings

logger = logging.getLogger(__name__)


@dataclass
class ServedEngine:
    adapter: ModelAdapter
    server: ModelServer
    pool: ProcessPool
    configured_window: int
    page_seconds: float
    places: asyncio.Semaphore
    vocabulary: Vocabulary | None
    configured_revision: str | None = None
    damages_prompts: bool = False

    @property
    def identity(self) -> dict[str, object]:
        names = dict.fromkeys(filter(None, (self.configured_revision, self.server.model, self.server.weights)))
        return {"model_revision": ", ".join(names), "served_ctx": self.server.window}

    async def read(self, page_file: bytes, settings: Settings) -> Reading:
        assert settings.max_tokens is not None
        assert settings.max_continuations is not None
        served = self.server.window or self.configured_window
        window = min(settings.context_tokens or served, served)
        trace = Trace(Budget(settings.max_tokens, settings.max_continuations, window, served))
        drawer = Drawer(self.pool, page_file, self.adapter, self.page_seconds)
        async with self.places:
            sheet, picture = await drawer.page()
            if picture is None:
                return Reading(sheet, diagnostics={**trace.diagnostics(), "truncated": False})
            generator = Generator(self.server, trace, self.vocabulary, "error" not in self.adapter.retried)
            run = PageRun(self.adapter, generator, sheet, drawer)
            interruption = await self._run(run, picture, trace)
        reading = Reading(run.best.sheet or sheet, run.best.blocks, list(run.best.doubts), evidence=trace.evidence)
        _account_for(run.best, interruption.reason if interruption else None, trace, reading)
        if run.best.fault not in (None, "error") and run.outcomes and run.outcomes[-1].fault == "error":
            reading.doubts.append(reasons.server_failed(run.outcomes[-1].error))
        if self.damages_prompts:
            reading.doubts.append(reasons.damaged_prompt())
        if isinstance(interruption, ServerError):
            reading.outage = interruption
        return reading

    async def _run(self, run: PageRun, picture: Picture, trace: Trace) -> PagefleetError | None:
        """Returns what interrupted it."""
        try:
            async with asyncio.timeout(self.page_seconds):
                await run.read(picture)
        except TimeoutError:
            if "unavailable" in [attempt.reply.finish_reason for attempt in trace.attempts[-1:]]:
                message = f"{self.server.address} had no room for this page within page_seconds. Read it again later."
                return ServerError("server_unavailable", message)
            return page_timeout(self.page_seconds)
        except (PageError, ServerError) as error:
            return error
        return None


def _account_for(outcome: Outcome, interruption: Reason | None, trace: Trace, reading: Reading) -> None:
    reading.diagnostics = outcome.diagnostics | trace.diagnostics()
    if outcome.cut:
        assert outcome.fault
        reading.cut_off = reasons.cut_off(outcome.fault, trace.budget, outcome.places)
        reading.diagnostics["limited_by"] = "window" if outcome.fault == "window" else "cap"
        reading.doubts += [interruption] if interruption else []
    elif outcome.fault and interruption:
        reading.failure = interruption
    elif outcome.fault == "error":
        reading.failure = reasons.server_failed(outcome.error, outcome.places)
    elif outcome.fault:
        looped = outcome.fault == "loop"
        reason = reasons.looped(outcome.places) if looped else reasons.unusable(outcome.fault, outcome.places)
        if any(block.text for block in outcome.blocks):
            reading.doubts.append(reason)
        else:
            reading.failure = reason
    reading.diagnostics["truncated"] = outcome.cut
    if damaged := len(DAMAGE.findall(outcome.reply)):
        reading.doubts.append(reasons.damaged_characters(damaged))
        reading.diagnostics["unreadable_trace"] = damage_trace(outcome.reply)


@asynccontextmanager
async def open_served(
    adapter: ModelAdapter, model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts
) -> AsyncIterator[ServedEngine]:
    if model.server is None:
        raise UsageError(
            "server_required",
            f"The {model.engine} engine reads through a model server. Give its address (the model's `server`, or "
            "--server if it is no fallback), or send the files to a deployment (--api).",
        )
    served = ENGINES[model.engine].served
    assert served
    assert model.ctx
    # No limit on reads: a busy server may be silent for long, and the page's deadline covers that.
    async with async_client(model.server, httpx.Timeout(None, connect=10)) as http:
        server = ModelServer(model.server, http, timeouts)
        await server.attach([name for name in (model.weights, served.weights, model.engine) if name])
        if server.window and server.window != model.ctx:
            logger.warning("The server's window is %d tokens, not the configured %d", server.window, model.ctx)
        path = adapter.find_vocabulary(model) if adapter.find_vocabulary else None
        vocabulary = Vocabulary.from_file(path) if path else None
        damages = adapter.find_vocabulary is not None and await _has_wrong_tokenizer(server, vocabulary)
        places = asyncio.Semaphore(server.slots + 1 if server.slots else model.fleet.pages_held)
        yield ServedEngine(
            adapter, server, pool, model.ctx, model.page_seconds, places, vocabulary, model.pinned_weights, damages
        )


async def _has_wrong_tokenizer(server: ModelServer, vocabulary: Vocabulary | None) -> bool:
    # A round trip through the wrong tokenizer looks fine; only the count gives it away.
    if (count := await server.count_tokens(PROBE_TEXT)) in (None, len(PROBE_TEXT)):
        return False
    logger.warning(
        "The server's tokenizer damages accents (%r counts %d tokens, not %d). It also garbles the prompt, which "
        "cannot be repaired, so the model may read badly. Start the server again with transformers<5.18. Until then, "
        "every page is flagged.%s",
        *(PROBE_TEXT, count, len(PROBE_TEXT)),
        " Accents in replies are recovered from token ids." if vocabulary else "",
    )
    return True
