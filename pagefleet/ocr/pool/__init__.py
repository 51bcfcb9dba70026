"""A bounded pool of sandbox processes, in which pages are rendered and embedded models run."""

import asyncio
import base64
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar, TypeVarTuple

from pagefleet.documents.decoding import EXPANDS_HUGELY
from pagefleet.errors import PageError
from pagefleet.sandbox import ChildDiedError, Sandbox, inherited
from pagefleet.sandbox.limits import OUT_OF_TIME
from pagefleet.sandbox.protocol import ARRAY_KEY, return_type

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# The only environment variables that an engine inherits, as regular expressions.
_ENGINE_VARIABLES = (
    "PATH|HOME|USER|LOGNAME|LD_PRELOAD|DYLD_.*|MALLOC_.*",
    "(OMP|KMP|MKL|OPENBLAS|OPENCV|ORT|TORCH|PYTORCH|DOCTR)_.*",
    "(CUDA|CUDNN|CUBLAS)_.*|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES|TF32_OVERRIDE)",
    "XDG_CACHE_HOME|HF_HOME|HF_HUB_(CACHE|OFFLINE|DISABLE_TELEMETRY)|DO_NOT_TRACK",
    "(?i:(HTTPS?|NO)_PROXY)|SSL_CERT_(FILE|DIR)",  # docTR downloads its weights.
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
# The pool already has a process for each core, so libraries must not add threads of their own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
_CRASHED = (
    "The process that read this page crashed, because the page is damaged or memory ran out. "
    "Try the page again, or rescan it."
)


class ProcessPool:
    """Unlike in the standard library's pool, a call that crashes or hangs its process fails no other call."""

    def __init__(self, size: int, idle_seconds: float = 120) -> None:
        self.size = size
        self._idle_seconds = idle_seconds
        self._slots = asyncio.Semaphore(size)
        self._threads = ThreadPoolExecutor(size)  # Each waits for one process's reply.
        self._idle: dict[Sandbox, asyncio.TimerHandle] = {}
        self._closing: set[asyncio.Future[None]] = set()

    async def run(self, function: Callable[[*Arguments], T], *args: *Arguments, seconds: float) -> T:
        """Calls a module-level function, or a partial of one. `seconds` counts from when a process is free.

        Its return annotation may combine JSON types, dataclasses, pydantic models and NumPy arrays, or be `bytes`.
        """
        request, returns = partial(function, *args), return_type(function)
        async with self._slots:
            sandbox, loop = self._take_idle() or _start(), asyncio.get_running_loop()
            call = partial(sandbox.call, request, returns, time.monotonic() + seconds, object_hook=_decode_array)
            reply: asyncio.Future[T] = loop.run_in_executor(self._threads, call)
            try:
                return await reply
            except ChildDiedError as crash:
                if crash.status is None:
                    raise page_timeout(seconds) from None
                if crash.status == OUT_OF_TIME:
                    raise PageError("too_large", f"This page {EXPANDS_HUGELY}") from None
                raise PageError("page_crashed", _CRASHED) from crash
            finally:
                if reply.done() and not reply.cancelled() and sandbox.is_alive:
                    self._idle[sandbox] = loop.call_later(self._idle_seconds, self._close, sandbox)
                else:
                    self._close(sandbox)

    def _take_idle(self) -> Sandbox | None:
        while self._idle:
            sandbox, timer = self._idle.popitem()
            timer.cancel()
            if sandbox.is_alive:
                return sandbox
            self._close(sandbox)
        return None

    def _close(self, sandbox: Sandbox) -> None:
        if timer := self._idle.pop(sandbox, None):
            timer.cancel()
        sandbox.kill()
        self._closing.add(closing := asyncio.get_running_loop().run_in_executor(None, sandbox.close))
        closing.add_done_callback(self._closing.discard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for sandbox in list(self._idle):
            self._close(sandbox)
        if self._closing:
            await asyncio.wait(self._closing, timeout=10)


def page_timeout(seconds: float) -> PageError:
    return PageError("page_timeout", f"The page was not read within {seconds:g} s. Raise the model's page_seconds.")


def _start() -> Sandbox:
    allowed = inherited("|".join(_ENGINE_VARIABLES))
    return Sandbox("pool", {name: allowed[name] for name in allowed if not _SECRET_NAME.search(name)} | _ONE_THREAD)


def _decode_array(value: dict[str, Any]) -> object:
    if ARRAY_KEY not in value:
        return value
    import numpy as np

    dtype, shape, data = value[ARRAY_KEY]
    if not re.fullmatch("[<>|][biuf][1248]", dtype):
        raise ValueError("Only arrays of numbers are accepted")
    return np.frombuffer(bytearray(base64.b64decode(data)), dtype).reshape(shape)
