"""A simulated vLLM with a fixed number of slots, as a process: `PORT SECONDS_PER_PAGE TOKENS_PER_CHUNK [REPLIES]`.

Each slot generates at the same speed however many are busy, and prefill takes no time. Replies are made up,
unless REPLIES names a JSON file of `true_replies`.
"""

import asyncio
import hashlib
import json
import random
import signal
import sys
import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from devstack.samples.prose import page_reply, prose
from devstack.samples.replies import div
from devstack.simulation.vllm import FakeVllm, Say, Seen

SLOTS = 32
MEAN_TOKENS = 2400
LOOP_EVERY = 25
LOOP_ONSET = 1200
_TICK_SECONDS = 0.02

# surya's client checks each block's pixels, so blocks that overlapped would count against it.
tiled_reply = partial(page_reply, tiled=True)


class SimulatedServer(FakeVllm):
    def __init__(self, port: int, page_seconds: float, tokens_per_chunk: int) -> None:
        super().__init__(script=self._next_reply, port=port, tokens_per_chunk=tokens_per_chunk)
        self.routes["/record"] = self._give_record
        self._token_seconds = page_seconds / MEAN_TOKENS
        self._slots = asyncio.Semaphore(SLOTS)
        self._pages = 0
        self._record: list[dict[str, Any]] = []
        # Each run of 25 pages has the same lengths, from half the mean to one and a half times, and one loop.
        lengths = [round(MEAN_TOKENS * (0.5 + index / (LOOP_EVERY - 2))) for index in range(LOOP_EVERY - 1)]
        random.Random(0).shuffle(lengths)
        self._replies = [Say(tiled_reply(length, index)) for index, length in enumerate(lengths)]
        # A short exact loop, which surya's client also notices, though only when the reply has ended.
        self._replies.insert(LOOP_EVERY // 2, Say(tiled_reply(LOOP_ONSET), lambda _: div(f"<p>{prose(80)}</p>")))
        self._retry = Say(tiled_reply(MEAN_TOKENS))

    def _next_reply(self, seen: Seen) -> Say:
        self.seen.clear()
        if seen.temperature:
            return self._retry
        self._pages += 1
        return self._replies[(self._pages - 1) % LOOP_EVERY]

    async def reply(self, request: web.Request, seen: Seen, say: Say) -> web.StreamResponse:
        async with self._slots:
            start = time.time()
            try:
                response = await super().reply(request, seen, say)
            finally:
                kind = "loop" if say.forever else "retry" if seen.temperature else seen.kind
                self._record.append({"start": start, "end": time.time(), "tokens": seen.sent, "kind": kind})
        return response

    async def pace(self, seen: Seen, say: Say, text: str) -> AsyncIterator[tuple[int, str]]:
        """Paced by the wall clock, so that a busy machine delays chunks but does not slow the simulated GPU."""
        began, token_seconds = time.monotonic(), say.pause or self._token_seconds
        step = self.tokens_per_chunk if seen.body.get("stream") else len(text)
        for start in range(0, len(text), step):
            piece = text[start : start + step]
            if (early := began + (start + len(piece)) * token_seconds - time.monotonic()) > _TICK_SECONDS:
                await asyncio.sleep(early)
            seen.sent += len(piece)
            yield start, piece

    async def _give_record(self, _request: web.Request) -> web.Response:
        return web.Response(text=json.dumps(self._record))


class TruthfulServer(SimulatedServer):
    """A page takes as long as its made-up reply would. One in 25 has a mistake, which a second request corrects."""

    def __init__(self, port: int, page_seconds: float, tokens_per_chunk: int, replies: Path) -> None:
        super().__init__(port, page_seconds, tokens_per_chunk)
        self._true_replies = json.loads(replies.read_bytes())

    def _next_reply(self, seen: Seen) -> Say:
        (url,) = (part["image_url"]["url"] for part in seen.body["messages"][0]["content"] if "image_url" in part)
        if seen.kind == "block":
            return Say(self._true_replies.get(image_key(url), [""])[0])
        if (made_up := super()._next_reply(seen)).forever:
            return made_up
        true, spoilt = self._true_replies[image_key(url)]
        text = spoilt if self._pages % LOOP_EVERY == 0 else true
        return Say(text, pause=self._token_seconds * len(made_up.text) / len(text))


def image_key(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()


if __name__ == "__main__":
    arguments = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
    with TruthfulServer(*arguments, Path(sys.argv[4])) if sys.argv[4:] else SimulatedServer(*arguments):
        signal.pause()
