"""The HTTP client for a model server: waiting for it, streaming from it, and telling a busy one from a crashed one."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import httpx
from pydantic_core import from_json, to_json

from pagefleet.errors import ServerDeadError, ServerError, UsageError
from pagefleet.http import without_credentials
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.access import REFUSING_STATUSES, Access
from pagefleet.ocr.engines.served.stream import Reply, error_message

logger = logging.getLogger(__name__)

_PROBE_SECONDS = 10
_MIN_READY_SECONDS = 2
# A cold RunPod endpoint holds a request for up to 300 s. One that we gave up on might stay in its queue, as demand.
_LISTING_SECONDS = 330
_NOTICE_SECONDS, _NOTICE_AGAIN_SECONDS = 10, 300
_UNAVAILABLE_STATUSES = (408, 429, 502, 503, 504, 524)  # 524 is Cloudflare's timeout.
_NO_WORKER = re.compile("no workers available|timed out waiting for worker", re.IGNORECASE)  # RunPod's load balancer.
_NO_CONNECTION = "no connection"
_IF_ABSENT = "Check that it is running and that the address is right."
_IF_COLD = "Look in its log, or raise the model's page_seconds to wait longer."
_LONGEST_ERROR = 500
_MAX_LINE_BYTES = 8 * 2**20
# Tokens arrive one by one. Letting them accumulate in the socket between reads saves most of the client's CPU.
_READ_PAUSE = 0.1
_CONTEXT_EXCEEDED = re.compile(
    "greater than max_model_len|maximum context length|longer than the maximum model length|available context size"
    "|max_tokens must be at least 1"  # vLLM lowers max_tokens to the room that the prompt leaves, and then checks it.
)
_CONTEXT_LENGTH_IN_ERROR = re.compile(
    r"(?:max_model_len(?:=max_total_tokens)?=|maximum (?:context|model) length (?:is |of |\())(\d+)"
)
# Connections are never reused. vLLM silently drops one after it rejects a request. Also, RunPod's SDK forks after boot:
# the child would hold an inherited connection open after a page closed it, and the server would keep generating.
_NO_KEEP_ALIVE = {"connection": "close"}
_ENGINE_DEAD = re.compile("EngineDeadError|EngineCore encountered an issue")


class _NotReady(NamedTuple):
    cause: str
    is_starting: bool


class ModelServer:
    def __init__(self, url: str, http: httpx.AsyncClient, timeouts: ServerTimeouts, access: Access) -> None:
        self._root = url.removesuffix("/v1")
        self._http = http
        self._timeouts = timeouts
        self._access = access
        self._headers = _NO_KEEP_ALIVE | access.headers  # httpx follows no redirect, so the key goes nowhere else.
        self._outage_start: float | None = None
        self._streams = 0
        self._quiet_until = 0.0
        self.is_vllm = False
        self.address = without_credentials(url)
        self.model = self.weights = ""
        self.context_length: int | None = None
        self.slots: int | None = None

    async def attach(self, names: list[str]) -> None:
        """Wait until the server is ready, then learn its context length and which of `names` its model has."""
        models = await self._wait_for_models()
        named = [model for model in models if model["id"] in names]
        if not named and len(models) > 1:
            served = ", ".join(str(model["id"]) for model in models)
            raise UsageError("model_not_served", f"{self.address} serves {served}, but not {names[0]}.")
        entry = (named or models)[0]
        if not named:
            logger.warning("%s serves %s, not %s; reading with it", self.address, entry["id"], names[0])
        self.model, self.weights = entry["id"], str(entry.get("root") or "")
        self.is_vllm = entry.get("owned_by") == "vllm"
        self.context_length = _positive_int(entry.get("max_model_len"))
        if self.context_length is None:  # llama-server reports it elsewhere.
            props = _json_object(await self._probe("GET", "/props"))
            self.slots = _positive_int(props.get("total_slots"))
            settings = props.get("default_generation_settings") or entry.get("meta") or {}
            self.context_length = _positive_int(settings.get("n_ctx"))

    async def _wait_for_models(self) -> list[dict[str, Any]]:
        patience = max(_MIN_READY_SECONDS, self._timeouts.ready_by - time.time())
        limit, loop = max(patience, self._timeouts.cold_start_seconds), asyncio.get_running_loop()
        problem, last_sign = _NotReady("no answer", is_starting=True), loop.time()
        notice = loop.call_later(_NOTICE_SECONDS, self._say_waiting)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(limit):
                    while isinstance(models := await self._list_models(), _NotReady):
                        problem, last_sign = models, loop.time() if models.is_starting else last_sign
                        self._raise_if_exited()
                        if loop.time() - last_sign >= patience:
                            break
                        await asyncio.sleep(1)
                    else:
                        return models
        finally:
            notice.cancel()
        seconds, advice = (limit, _IF_COLD) if problem.is_starting and limit > patience else (patience, _IF_ABSENT)
        raise ServerError(
            "server_unavailable",
            f"The model server at {self.address} was not ready within {seconds:.0f} s ({problem.cause}). {advice}",
        )

    def _say_waiting(self) -> None:
        seconds = self._timeouts.cold_start_seconds
        if seconds > self._timeouts.outage_seconds and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _NOTICE_AGAIN_SECONDS
            logger.warning("Waiting for %s. If it is starting, it gets up to %.0f s.", self.address, seconds)

    async def _list_models(self) -> list[dict[str, Any]] | _NotReady:
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                response = await self._http.get(f"{self._root}/v1/models", headers=self._headers)
        except TimeoutError:
            return _NotReady("no answer", is_starting=True)
        except httpx.HTTPError:
            return _NotReady("no answer", is_starting=False)
        status, body = response.status_code, _json_object(response)
        if status in REFUSING_STATUSES:
            raise UsageError("server_key_refused", self._access.refusal(self.address, status))
        if (is_starting := _is_unavailable(status, response.text)) or response.is_server_error:
            return _NotReady(f"HTTP {status}", is_starting)
        if body.get("status") in ("IN_QUEUE", "IN_PROGRESS"):  # RunPod has stopped waiting for a worker.
            return _NotReady("no worker has answered", is_starting=True)
        models = body.get("data")
        if not isinstance(models, list) or not all(isinstance(model, dict) and "id" in model for model in models):
            raise UsageError(
                "not_a_model_server",
                f"{self.address} gave HTTP {status} and no list of models at /v1/models. Give the address of an "
                "OpenAI-compatible server. That of a RunPod vLLM endpoint ends in /openai/v1.",
            )
        return models or _NotReady("it lists no model", is_starting=False)

    async def count_tokens(self, text: str) -> int | None:
        body = {"model": self.model, "prompt": text, "add_special_tokens": False}
        response = await self._probe("POST", "/tokenize", body)
        return _positive_int(_json_object(response).get("count"))

    async def generate(self, request: dict[str, Any], reply: Reply, should_stop: Callable[[], str | None]) -> None:
        """Stream into `reply`, which always ends with a finish reason. Leaving early cancels the generation."""
        # Without running counts, a stream that we abort would have none. llama-server has its own switch.
        counts = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
        llama_counts = {"timings_per_token": True} if self.slots else {}
        # Only the chosen token's logprob is used. llama-server sends 20 more by default, and none at all for 0.
        logprobs = {"logprobs": True, "top_logprobs": 0 if self.is_vllm else 1}
        body = to_json({**request, "model": self.model, "stream": True, **counts, **llama_counts, **logprobs})
        url, headers = f"{self._root}/v1/chat/completions", {"content-type": "application/json", **self._headers}
        try:
            async with self._http.stream("POST", url, content=body, headers=headers) as response:
                if response.is_success:
                    self._streams += 1
                    try:
                        await _read_stream(response, reply, should_stop)
                    finally:
                        self._streams, self._outage_start = self._streams - 1, None
                else:
                    self._record_http_error(response.status_code, await _error_text(response), reply)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            reply.finish_reason, reply.error = "unavailable", _NO_CONNECTION
        except (httpx.HTTPError, ValueError) as error:
            if reply.finish_reason is None:
                reply.finish_reason, reply.error = "error", f"the stream broke ({type(error).__name__})"
        finally:
            reply.error = reply.error and self._access.redacted(reply.error)[:_LONGEST_ERROR]
        if reply.finish_reason is None:
            reply.finish_reason, reply.error = "error", "the stream ended without a finish reason"
        if reply.finish_reason in ("error", "unavailable"):
            await self._raise_if_dead(reply)

    def _record_http_error(self, status: int, message: str, reply: Reply) -> None:
        if status in REFUSING_STATUSES:
            reply.finish_reason, reply.error = "error", f"HTTP {status}"
            raise ServerError("server_key_refused", self._access.refusal(self.address, status))
        reply.error = f"HTTP {status}: {message}"
        if status == 404 and re.search("model.*(does not exist|not found)", message, re.IGNORECASE):
            reply.finish_reason = "error"
            raise ServerDeadError("server_dead", f"{self.address} no longer serves {self.model}.")
        if status == 400 and _CONTEXT_EXCEEDED.search(message):
            reply.finish_reason = "rejected"
            if self.context_length is None and (named := _CONTEXT_LENGTH_IN_ERROR.search(message)):
                self.context_length = int(named[1])
        else:
            reply.finish_reason = "unavailable" if _is_unavailable(status, message) else "error"

    def _raise_if_exited(self) -> None:
        if cause := self._timeouts.why_dead():
            raise ServerDeadError("server_dead", cause)

    async def _raise_if_dead(self, reply: Reply) -> None:
        self._raise_if_exited()
        # A crashed vLLM answers a request with an error. A 503 is from a gateway, whatever the other routes say.
        if _ENGINE_DEAD.search(reply.error or "") or (
            reply.finish_reason == "error" and await self._reports_dead_engine()
        ):
            if explain := self._timeouts.explain_dead_engine:
                raise ServerDeadError("server_dead", await explain())
            raise ServerDeadError("server_dead", f"The engine of {self.address} is dead. Restart the server.")

    async def _reports_dead_engine(self) -> bool:
        """vLLM then gives an empty 503 at /health, yet lists its model. A gateway or a loading server cannot list."""
        if not await self._health_is_bare_503():
            return False
        models = await self._probe("GET", "/v1/models")
        # Asked twice, since the server may have become ready between the first two answers.
        return models is not None and models.is_success and await self._health_is_bare_503()

    async def _health_is_bare_503(self) -> bool:
        health = await self._probe("GET", "/health")
        return health is not None and health.status_code == 503 and not health.content

    async def wait_out_outage(self, problem: str | None) -> None:
        """Pause before retrying an unavailable server. All pages share one timer, so they give up together."""
        now = time.monotonic()
        if self._streams:  # It is answering other pages, so it is only full. The page's deadline bounds this.
            self._outage_start = None
            await asyncio.sleep(1)
            return
        self._outage_start = self._outage_start or now
        elapsed, limit = now - self._outage_start, self._timeouts.outage_seconds
        if problem != _NO_CONNECTION:  # A gateway still answers, so it may be starting another worker.
            limit = max(limit, self._timeouts.cold_start_seconds)
        if elapsed >= limit:
            raise ServerError(
                "server_unavailable",
                f"The model server at {self.address} has been unavailable for {elapsed:.0f} s ({problem}). "
                "Try again when it is back.",
            )
        if elapsed >= _NOTICE_SECONDS:
            self._say_waiting()
        await asyncio.sleep(min(max(0.25, elapsed), 10, limit - elapsed))

    async def _probe(self, method: str, path: str, body: object = None) -> httpx.Response | None:
        """None means busy or unreachable, never crashed. The timeout covers the whole reply, which may trickle in."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                return await self._http.request(method, self._root + path, json=body, headers=self._headers)
        except (httpx.HTTPError, TimeoutError):
            return None


def _is_unavailable(status: int, message: str) -> bool:
    return status in _UNAVAILABLE_STATUSES or (status >= 400 and bool(_NO_WORKER.search(message)))


async def _read_stream(response: httpx.Response, reply: Reply, should_stop: Callable[[], str | None]) -> None:
    rest = b""
    last_read = time.monotonic()
    async for data in response.aiter_bytes():
        waited = time.monotonic() - last_read
        *lines, rest = (rest + data).split(b"\n")
        if len(rest) > _MAX_LINE_BYTES:
            raise ValueError("a line of the stream has no end")
        for line in lines:
            reply.add_line(line)
        if reply.ended:
            return
        if reply.finish_reason is None:
            if reason := should_stop():
                reply.finish_reason = reason
                return
            if waited > 0.002:  # It had to wait, so the socket is drained.
                await asyncio.sleep(_READ_PAUSE)
        last_read = time.monotonic()
    reply.add_line(rest)


async def _error_text(response: httpx.Response) -> str:
    body = b""
    async for data in response.aiter_bytes():
        body += data
        if len(body) > 65_536:
            break
    try:
        return error_message(from_json(body))
    except ValueError:
        return error_message(body.decode(errors="replace"))


def _json_object(response: httpx.Response | None) -> dict[str, Any]:
    try:
        value = response.json() if response is not None and response.is_success else None
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _positive_int(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
