"""The engine for a served model: it sends a page to the model server and turns the best outcome into a reading."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx

from pagefleet.config import ModelConfig
from pagefleet.errors import PageError, PagefleetError, ServerError, UsageError
from pagefleet.http import async_client
from pagefleet.ocr.engines.base import Reading, ServerTimeouts
from pagefleet.ocr.engines.served import reasons
from pagefleet.ocr.engines.served.accents import DAMAGE, PROBE_TEXT, Vocabulary, damage_trace
from pagefleet.ocr.engines.served.access import Access
from pagefleet.ocr.engines.served.adapter import ModelAdapter
from pagefleet.ocr.engines.served.generation import Generator
from pagefleet.ocr.engines.served.images import PageImages, PageRenderer
from pagefleet.ocr.engines.served.page import Outcome, PageRun
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.tiled import TiledRun
from pagefleet.ocr.engines.served.trace import Budget, Trace
from pagefleet.ocr.engines.served.verification import verify
from pagefleet.ocr.image.rendered_page import reasons_at
from pagefleet.ocr.image.smudges import overlap
from pagefleet.ocr.pool import ProcessPool, page_timeout
from pagefleet.ocr.verify.verifier import Verifier
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import PICTURE_LABELS, Settings

logger = logging.getLogger(__name__)


@dataclass
class ServedEngine:
    adapter: ModelAdapter
    server: ModelServer
    pool: ProcessPool
    configured_context_length: int
    page_seconds: float
    slots: asyncio.Semaphore
    verifier: Verifier
    vocabulary: Vocabulary | None
    configured_revision: str | None = None
    damages_prompts: bool = False

    @property
    def identity(self) -> dict[str, object]:
        names = dict.fromkeys(filter(None, (self.configured_revision, self.server.model, self.server.weights)))
        return {"model_revision": ", ".join(names), "served_ctx": self.server.context_length}

    async def read(self, page_file: bytes, settings: Settings) -> Reading:
        assert settings.max_tokens is not None
        assert settings.max_continuations is not None
        served = self.server.context_length or self.configured_context_length
        context_length = min(settings.context_tokens or served, served)
        trace = Trace(Budget(settings.max_tokens, settings.max_continuations, context_length, served))
        renderer = PageRenderer(self.pool, page_file, self.adapter, self.page_seconds)
        with self.verifier.verifying(page_file, settings.verify or "auto") as verification:
            async with self.slots:
                page = await renderer.page()
                if page.rendered.blank:
                    return Reading(page.rendered, diagnostics={**trace.diagnostics(), "truncated": False})
                verification.start(page.rendered)
                generator = Generator(self.server, trace, self.vocabulary, "error" not in self.adapter.retried_faults)
                if page.image:
                    run = PageRun(self.adapter, generator, page.rendered, renderer)
                    read = run.read(page.image)
                else:
                    run = TiledRun(self.adapter, generator, page.rendered, renderer, tiles=page.tiles)
                    read = run.read_tiles()
                deadline = asyncio.get_running_loop().time() + self.page_seconds
                reading = self._reading(run, await self._run(run, read, deadline), trace)
                reading.warnings += _smudge_warnings(page, reading)
            if settings.verify != "off" and not (reading.failure or reading.outage):
                await verify(reading, verification, run, deadline)
                reading.diagnostics |= trace.diagnostics()
        return reading

    def _reading(self, run: PageRun, interruption: PagefleetError | None, trace: Trace) -> Reading:
        best = run.best
        reading = Reading(best.rendered or run.rendered, best.blocks, list(best.warnings), evidence=trace.evidence)
        _add_reasons(best, interruption.reason if interruption else None, trace, reading)
        if best.fault not in (None, "error") and run.outcomes and run.outcomes[-1].fault == "error":
            reading.warnings.append(reasons.server_failed(run.outcomes[-1].error))
        if self.damages_prompts:
            reading.warnings.append(reasons.damaged_prompt())
        if isinstance(interruption, ServerError):
            reading.outage = interruption
        return reading

    async def _run(self, run: PageRun, read: Awaitable[None], deadline: float) -> PagefleetError | None:
        """Returns the error that interrupted the run, if any."""
        try:
            async with asyncio.timeout_at(deadline):
                await read
        except TimeoutError:
            if "unavailable" in [attempt.reply.finish_reason for attempt in run.generator.trace.attempts[-1:]]:
                message = f"{self.server.address} was unavailable or full until page_seconds ran out. Try again later."
                return ServerError("server_unavailable", message)
            return page_timeout(self.page_seconds)
        except (PageError, ServerError) as error:
            return error
        return None


def _smudge_warnings(page: PageImages, reading: Reading) -> list[Reason]:
    """A model guesses at words that it cannot see, and the second reader cannot judge them."""
    if reading.rendered.rotation != page.rendered.rotation:
        return []
    pictures = [block.bbox for block in reading.blocks if block.bbox and block.label in PICTURE_LABELS]
    smudges = [box for box in page.smudges if not any(overlap(box, picture) for picture in pictures)]
    message = "A blot or a blur hides some of the text, {where}. The model may have guessed it, so check the scan."
    return reasons_at("smudged", message, smudges, page.rendered)


def _add_reasons(outcome: Outcome, interruption: Reason | None, trace: Trace, reading: Reading) -> None:
    reading.diagnostics = outcome.diagnostics | trace.diagnostics()
    if outcome.cut:
        assert outcome.fault
        reading.cut_off = reasons.cut_off(outcome.fault, trace.budget, outcome.faulty_boxes)
        reading.diagnostics["limited_by"] = "window" if outcome.fault == "window" else "cap"
        reading.warnings += [interruption] if interruption else []
    elif outcome.fault and interruption:
        reading.failure = interruption
    elif outcome.fault == "error":
        reading.failure = reasons.server_failed(outcome.error, outcome.faulty_boxes)
    elif outcome.fault:
        boxes = outcome.faulty_boxes
        reason = reasons.looped(boxes) if outcome.fault == "loop" else reasons.unusable(outcome.fault, boxes)
        if any(block.text for block in outcome.blocks):
            reading.warnings.append(reason)
        else:
            reading.failure = reason
    reading.diagnostics["truncated"] = outcome.cut
    if damaged := len(DAMAGE.findall(outcome.reply)):
        reading.warnings.append(reasons.damaged_characters(damaged))
        reading.diagnostics["unreadable_trace"] = damage_trace(outcome.reply)


@asynccontextmanager
async def open_served(
    adapter: ModelAdapter, model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts
) -> AsyncIterator[ServedEngine]:
    if model.server is None:
        raise UsageError(
            "server_required",
            f"The {model.engine} engine reads through a model server. Give its address (the model's `server`, or "
            "--server if it is no fallback), or send the files to a deployment (--api). pagefleet serve starts one.",
        )
    served = model.served_defaults
    assert model.ctx
    # There is no read timeout: a busy server may be silent for a long time, and the page's deadline covers that.
    async with async_client(model.server, httpx.Timeout(None, connect=10)) as http:
        server = ModelServer(model.server, http, timeouts, Access.to(model))
        await server.attach([name for name in (model.weights, served.weights, model.engine) if name])
        if server.context_length and server.context_length != model.ctx:
            logger.warning("The server's context length is %d, not the configured %d", server.context_length, model.ctx)
        path = adapter.find_vocabulary(model) if adapter.find_vocabulary else None
        vocabulary = Vocabulary.from_file(path) if path else None
        damages = adapter.find_vocabulary is not None and await _has_wrong_tokenizer(server, vocabulary)
        slots = asyncio.Semaphore(server.slots + 1 if server.slots else model.fleet.pages_held)
        verifier, seconds = Verifier(pool, adapter.dpi, model.page_seconds), model.page_seconds
        yield ServedEngine(
            adapter, server, pool, model.ctx, seconds, slots, verifier, vocabulary, model.pinned_weights, damages
        )


async def _has_wrong_tokenizer(server: ModelServer, vocabulary: Vocabulary | None) -> bool:
    # A round trip through the wrong tokenizer looks fine, so only the token count reveals it.
    if (count := await server.count_tokens(PROBE_TEXT)) is None or count <= len(PROBE_TEXT):
        return False
    logger.warning(
        "The server's tokenizer damages accents (%r counts %d tokens, not %d). It also garbles the prompt, which "
        "cannot be repaired, so the model may read badly. Start the server again with transformers<5.18. Until then, "
        "every page is flagged.%s",
        *(PROBE_TEXT, count, len(PROBE_TEXT)),
        " Accents in replies are recovered from token ids." if vocabulary else "",
    )
    return True
