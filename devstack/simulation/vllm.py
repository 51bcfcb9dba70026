"""A fake vLLM with scripted replies and one token per character. Contract tests compare it with the real one."""

import asyncio
import base64
import json
import re
import struct
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from aiohttp import web

from devstack.samples.replies import div
from pagefleet.ocr.engines.served.accents import as_misdecoded

MODEL = "datalab-to/surya-ocr-2"
PROMPT_KINDS = {
    "OCR this image to HTML": "page",
    "Attached is one page": "page",
    "Output the layout": "layout",
    "OCR this block": "block",
    "Convert this page to docling": "page",
    "grounding": "page",
}
END_TOKEN, END_TOKEN_ID = "<|im_end|>", 0x110000
DOCTAGS_SPECIAL_TOKENS = re.compile("</?(doctag|text)>")
ENGINE_DEAD = "EngineCore encountered an issue. See stack trace (above) for the root cause."

Json = dict[str, Any]
Breakage = Literal["disconnect", "error event", "silence", "abort", "stall"]
Route = Callable[[web.Request], Awaitable[web.StreamResponse | None]]


@dataclass
class Say:
    """The whole reply. A continuation gets what follows its prefix."""

    text: str
    forever: Callable[[int], str] | None = None  # Gives the nth piece of an endless loop that follows the text.
    logprob: Callable[[int], float] = lambda position: -0.01
    breaks_after: int | None = None  # The stream fails after this many tokens, in the way that `how` says.
    how: Breakage = "disconnect"
    pause: float = 0.0


@dataclass
class Refuse:
    status: int
    message: str = "Internal Server Error"


@dataclass
class Seen:
    """A completion request that the server received, and what it answered."""

    body: Json
    kind: str
    size: tuple[int, int]
    prefix: str
    prompt_tokens: int
    status: int = 200
    sent: int = 0

    @property
    def temperature(self) -> float:
        return float(self.body["temperature"])


@dataclass
class FakeVllm:
    script: Callable[[Seen], Say | Refuse | str] = lambda seen: div("<p>Read by the test server.</p>")
    context_length: int = 18_432
    reports_context_length: bool = True  # Whether /v1/models reports it.
    bad_tokenizer: bool = False
    ignores_continuation: bool = False
    gives_logprobs: bool = True
    tokens_per_chunk: int = 3
    owner: str = "vllm"
    version: str = "0.20.1"
    engine_is_dead: bool = False
    port: int = 0
    api_key: str | None = None
    routes: dict[str, Route] = field(default_factory=dict)  # Handlers that replace ours, by path.
    seen: list[Seen] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    authorizations: set[str | None] = field(default_factory=set)
    running: int = 0
    most_running: int = 0

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result(10)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(10)
        self._loop.close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def kinds(self) -> list[str]:
        return ["continuation" if seen.prefix else seen.kind for seen in self.seen]

    def call_soon(self, function: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(function)

    async def _start(self) -> None:
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", self._route)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, keepalive_timeout=5)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    async def _route(self, request: web.Request) -> web.StreamResponse:
        self.paths.append(request.path)
        self.authorizations.add(request.headers.get("authorization"))
        if (replacement := self.routes.get(request.path)) and (response := await replacement(request)) is not None:
            return response
        is_guarded = self.api_key and request.path.startswith("/v1")
        if is_guarded and request.headers.get("authorization") != f"Bearer {self.api_key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        match request.path:
            case "/version":
                return web.json_response({"version": self.version})
            case "/health":
                return web.Response(status=503 if self.engine_is_dead else 200)
            case "/v1/models":
                context_length = {"max_model_len": self.context_length} if self.reports_context_length else {}
                model = {"id": MODEL, "object": "model", "owned_by": self.owner, **context_length}
                return web.json_response({"object": "list", "data": [model]})
            case "/metrics":
                gauges = {"kv_cache_usage_perc": 0.42, "num_requests_running": self.running, "num_requests_waiting": 3}
                lines = [
                    f'vllm:{name}{{engine="0",model_name="{MODEL}"}} {value:f}\n' for name, value in gauges.items()
                ]
                return web.Response(text="# TYPE vllm:num_requests_running gauge\n" + "".join(lines))
            case "/tokenize":
                prompt = (await request.json())["prompt"]
                return web.json_response({"count": len(prompt.encode() if self.bad_tokenizer else prompt)})
            case "/v1/chat/completions":
                return await self._complete(request)
        return web.json_response({"detail": "Not Found"}, status=404)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        seen = self.read_request(await request.json())
        self.seen.append(seen)
        action = self.refusal(seen) or self.script(seen)
        if isinstance(action, Refuse):
            seen.status = action.status
            return await _refuse(request, action)
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            return await self.reply(request, seen, action if isinstance(action, Say) else Say(action))
        finally:
            self.running -= 1

    def read_request(self, body: Json) -> Seen:
        image, prompt = sorted(body["messages"][0]["content"], key=lambda part: part["type"])
        header = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/png;base64,")[:32])
        size = struct.unpack(">II", header[16:24])
        continues = body.get("continue_final_message") and not self.ignores_continuation
        prefix = body["messages"][-1]["content"].rstrip() if continues else ""  # As a chat template trims it.
        kind = next(kind for start, kind in PROMPT_KINDS.items() if prompt["text"].startswith(start))
        return Seen(body, kind, size, prefix, size[0] * size[1] // 1024 + 130 + len(prefix))

    def refusal(self, seen: Seen) -> Refuse | None:
        body = seen.body
        if self.engine_is_dead:
            return Refuse(500, ENGINE_DEAD)
        if body["model"] != MODEL:
            return Refuse(404, f"The model `{body['model']}` does not exist.")
        if body.get("continue_final_message") and body.get("add_generation_prompt", True):
            return Refuse(400, "Cannot set both `continue_final_message` and `add_generation_prompt` to True.")
        if body["max_tokens"] < 1:
            return Refuse(400, "max_tokens must be at least 1, got 0.")
        if body["max_tokens"] > self.context_length:
            return Refuse(
                400, f"max_tokens={body['max_tokens']} cannot be greater than max_model_len={self.context_length}"
            )
        if 130 + len(seen.prefix) + body["max_tokens"] > self.context_length:
            return Refuse(400, f"This model's maximum context length is {self.context_length} tokens.")
        if max(seen.size) > 200 * min(seen.size):
            return Refuse(400, "Failed to apply Qwen3VLProcessor on data")
        if seen.prompt_tokens == self.context_length:
            return Refuse(400, "max_tokens must be at least 1, got 0.")
        if seen.prompt_tokens > self.context_length:
            return Refuse(400, f"Input length exceeds model's maximum context length ({self.context_length}).")
        return None

    def generate(self, seen: Seen, say: Say) -> tuple[str, str]:
        """The text that fits max_tokens and the context length, and its finish reason."""
        limit = min(seen.body["max_tokens"], self.context_length - seen.prompt_tokens)
        whole, number = say.text, 0
        while say.forever and len(whole) <= len(seen.prefix) + limit:
            whole, number = whole + say.forever(number), number + 1
        assert whole.startswith(seen.prefix), "the client changed the text that it asked to continue"
        text = whole[len(seen.prefix) :]
        if whole.startswith("<doctag>") and seen.body.get("skip_special_tokens", True):
            text = DOCTAGS_SPECIAL_TOKENS.sub("", text)
        return text[:limit], "length" if len(text) >= limit else "stop"

    async def reply(self, request: web.Request, seen: Seen, say: Say) -> web.StreamResponse:
        text, finish_reason = self.generate(seen, say)
        if not seen.body.get("stream"):
            async for _ in self.pace(seen, say, text):
                pass
            choice: Json = self._choice(seen, say, text, 0) | {"finish_reason": finish_reason}
            choice["message"] = {"role": "assistant", **choice.pop("delta")}
            return web.json_response({"id": "test", "choices": [choice], "usage": self._usage(seen)})
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        options = seen.body.get("stream_options", {})

        async def send(choice: Json | None) -> None:
            counted = options.get("continuous_usage_stats") or choice is None
            chunk = {"id": "chatcmpl-test", "object": "chat.completion.chunk", "created": 0, "model": MODEL}
            chunk |= {"choices": [choice] if choice else [], "usage": self._usage(seen) if counted else None}
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        await send({"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None})
        ends_well = say.breaks_after is None
        last = self._choice(seen, say, "", 0)
        async for start, piece in self.pace(seen, say, text[: say.breaks_after]):
            if self.engine_is_dead:
                return await _break(request, response, "error event", ENGINE_DEAD)
            if ends_well and start + len(piece) == len(text):
                last = self._choice(seen, say, piece, start)
            else:
                await send(self._choice(seen, say, piece, start))
        if not ends_well and say.how != "abort":
            return await _break(request, response, say.how)
        if ends_well and finish_reason == "stop":
            _add_end_token(seen, last)
        await send(last | {"finish_reason": finish_reason if ends_well else "abort"})
        if options.get("include_usage"):
            await send(None)
        await response.write(b"data: [DONE]\n\n")
        return response

    async def pace(self, seen: Seen, say: Say, text: str) -> AsyncIterator[tuple[int, str]]:
        for start in range(0, len(text), self.tokens_per_chunk):
            await asyncio.sleep(say.pause)
            piece = text[start : start + self.tokens_per_chunk]
            seen.sent += len(piece)
            yield start, piece

    def _usage(self, seen: Seen) -> Json:
        total = seen.prompt_tokens + seen.sent
        return {"prompt_tokens": seen.prompt_tokens, "completion_tokens": seen.sent, "total_tokens": total}

    def _choice(self, seen: Seen, say: Say, piece: str, start: int) -> Json:
        decode: Callable[[str], str] = as_misdecoded if self.bad_tokenizer else str
        choice: Json = {"index": 0, "delta": {"content": decode(piece)}, "logprobs": None, "finish_reason": None}
        if seen.body.get("logprobs") and self.gives_logprobs:
            entries = [
                {"token": decode(token), "logprob": say.logprob(position), "bytes": list(token.encode())}
                for position, token in enumerate(piece, len(seen.prefix) + start)
            ]
            top = seen.body.get("top_logprobs")
            choice["logprobs"] = {"content": [entry | {"top_logprobs": [entry] if top else []} for entry in entries]}
        if seen.body.get("return_token_ids"):
            choice["token_ids"] = [ord(token) for token in piece]
        return choice


def _add_end_token(seen: Seen, choice: Json) -> None:
    """vLLM counts the end token and lists its logprob, but sends no text for it."""
    seen.sent += 1
    if choice["logprobs"]:
        choice["logprobs"]["content"].append({"token": END_TOKEN, "logprob": -3.0, "top_logprobs": []})
    if "token_ids" in choice:
        choice["token_ids"].append(END_TOKEN_ID)


async def _refuse(request: web.Request, refusal: Refuse) -> web.Response:
    response = web.json_response({"error": {"message": refusal.message, "code": refusal.status}}, status=refusal.status)
    if refusal.status == 400:  # vLLM drops the connection a moment later, without `Connection: close`.
        await response.prepare(request)
        await response.write_eof()
        await asyncio.sleep(0.05)
        if request.transport:
            request.transport.close()
    return response


async def _break(
    request: web.Request, response: web.StreamResponse, how: Breakage, message: str = "Out of memory"
) -> web.StreamResponse:
    if how == "disconnect" and request.transport:
        request.transport.close()
    elif how == "error event":
        event = json.dumps({"error": {"message": message, "code": 500}})
        await response.write(f"data: {event}\n\ndata: [DONE]\n\n".encode())
    elif how == "stall":
        for _ in range(600):  # Bytes keep coming, so no read ever times out.
            await response.write(b": keep-alive\n\n")
            await asyncio.sleep(0.1)
    return response


def write_vocabulary(folder: Path) -> Path:
    """A per-character tokenizer whose ids are the ones that the server above sends."""
    folder.mkdir(exist_ok=True)
    model = {"type": "WordLevel", "vocab": {chr(number): number for number in (*range(0x2100), 0xFFFD)}}
    end = {"id": END_TOKEN_ID, "content": END_TOKEN, "special": True}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "added_tokens": [end]}))
    return folder
