"""One bounded pool of processes, for everything that needs a process to itself."""

import asyncio
import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar, cast

from pagefleet.documents.caps import EXPANDS_HUGELY, OUT_OF_TIME
from pagefleet.errors import PageError
from pagefleet.ocr.pool.framing import HEADER, frame

T = TypeVar("T")
Process = asyncio.subprocess.Process

# The pool already gives each core a process, so libraries must not add threads of their own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


class ProcessPool:
    """Unlike the standard library's pool, a call that crashes or hangs its process fails alone."""

    def __init__(self, size: int, idle_seconds: float = 120) -> None:
        self.size = size
        self._idle_seconds = idle_seconds
        self._slots = asyncio.Semaphore(size)
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Task[object]] = set()

    async def run(self, function: Callable[..., T], *args: object, seconds: float) -> T:
        """Call a module-level function in a process. `seconds` counts from when one is free."""
        request = frame((function, args))
        async with self._slots:
            process = self._take_idle() or await _start()
            try:
                async with asyncio.timeout(seconds):
                    succeeded, value = await _exchange(process, request)
            except BaseException as error:
                try:
                    if isinstance(error, asyncio.IncompleteReadError | ConnectionError):
                        raise await _cause_of_death(process) from None
                finally:
                    self._end(process)
                if isinstance(error, TimeoutError):
                    raise page_timeout(seconds) from None
                raise
            self._idle[process] = asyncio.get_running_loop().call_later(self._idle_seconds, self._end, process)
        if not succeeded:
            raise cast(Exception, value)
        return cast(T, value)

    def _take_idle(self) -> Process | None:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        return None

    def _end(self, process: Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        task = asyncio.create_task(process.communicate())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for process in list(self._idle):
            self._end(process)
        if self._ending:
            await asyncio.wait(self._ending, timeout=10)


def page_timeout(seconds: float) -> PageError:
    return PageError("page_timeout", f"The page was not read within {seconds:g} s. Raise the model's page_seconds.")


async def _cause_of_death(process: Process) -> PageError:
    with contextlib.suppress(TimeoutError):
        if await asyncio.wait_for(process.wait(), 5) == OUT_OF_TIME:
            return PageError("too_large", f"This page {EXPANDS_HUGELY}")
    return PageError(
        "page_crashed",
        "The process that read this page died, from a damaged page or a lack of memory. "
        "Try the page again, or scan it anew.",
    )


async def _start() -> Process:
    # -P keeps the current folder, which may hold strangers' files, off the child's import path.
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "pagefleet.ocr.pool.child", str(os.getpid())),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        process_group=0,  # Ctrl-C is for the parent, which then ends its children.
    )


async def _exchange(process: Process, request: bytes) -> tuple[bool, object]:
    assert process.stdin
    assert process.stdout
    process.stdin.write(request)
    await process.stdin.drain()
    (size,) = HEADER.unpack(await process.stdout.readexactly(HEADER.size))
    return cast(tuple[bool, object], pickle.loads(await process.stdout.readexactly(size)))
