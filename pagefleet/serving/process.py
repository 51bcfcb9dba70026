"""vLLM as a child process on loopback: starting it, watching it and ending it."""

import asyncio
import contextlib
import logging
import os
import re
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import psutil

from pagefleet.config import ModelConfig
from pagefleet.errors import UsageError
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.serving.background import in_background
from pagefleet.serving.command import VLLM_KEY_VARIABLE, serve_arguments, serve_environment
from pagefleet.serving.log import VllmLog

logger = logging.getLogger(__name__)

_STOPPING_SECONDS = 10
_LOG_LAG_SECONDS = 3
_AWAY_SECONDS = 120


class Vllm:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.on_exit: Callable[[str], None] = lambda _: None
        self.log = VllmLog()
        self._process = process
        self._process_tree: set[psutil.Process] = set()
        self._exited = False
        self._cause_is_known = asyncio.Event()

    def timeouts(self, ready_by: float) -> ServerTimeouts:
        """For its client, which then learns at once that it has crashed, and why."""
        return ServerTimeouts(ready_by, _AWAY_SECONDS, self.why_dead, self.explain_dead_engine)

    def why_dead(self) -> str | None:
        if self.log.engine_is_dead:
            return f"vLLM's engine died. {self.log.cause()}"
        return f"vLLM exited with status {self._process.returncode}. {self.log.cause()}" if self._exited else None

    async def explain_dead_engine(self) -> str:
        """A request may learn of the crash before the output that explains it has been read."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._cause_is_known.wait(), _LOG_LAG_SECONDS)
        return self.why_dead() or f"vLLM's engine died. {self.log.cause()}"

    async def watch(self) -> None:
        relay = asyncio.create_task(self._relay_output())
        try:
            # Polled, since wait() also waits for the output to close, which an engine process can keep open.
            while self._process.returncode is None:
                self._note_process_tree()
                await asyncio.sleep(0.5)
            await asyncio.wait([relay], timeout=1)
        finally:
            relay.cancel()
        self._exited = True
        self._cause_is_known.set()
        self.on_exit(self.why_dead() or "")

    async def _relay_output(self) -> None:
        assert self._process.stdout
        rest = ""
        while data := await self._process.stdout.read(65_536):
            text = data.decode(errors="replace")
            sys.stderr.write(text)
            *lines, rest = re.split("[\r\n]", rest[:2000] + text)
            for line in lines:
                self.log.add(line)
            if self.log.engine_is_dead:
                self._cause_is_known.set()

    def _note_process_tree(self) -> None:
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            self._process_tree |= {child, *child.children(recursive=True)}

    async def stop(self) -> None:
        """Its engine runs in further processes, which would keep the GPU's memory."""
        if self._process.returncode is None:
            self._note_process_tree()
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.communicate(), _STOPPING_SECONDS)
        for process in self._process_tree:
            with contextlib.suppress(psutil.Error):
                process.kill()


@dataclass(frozen=True)
class Launch:
    model: ModelConfig
    """With vLLM's address as its `server`, and vLLM's key if it has one."""
    arguments: list[str]
    environment: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, model: ModelConfig, port: int = 0) -> Self:
        """Port 0 means any free one. A taken one is refused, or another server's answers would pass for ours."""
        try:
            with socket.create_server(("127.0.0.1", port)) as probe:
                port = probe.getsockname()[1]
        except OSError as error:
            message = f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another with --port."
            raise UsageError("invalid_options", message) from None
        key_variable = VLLM_KEY_VARIABLE if os.environ.get(VLLM_KEY_VARIABLE) else ""
        client = model.model_copy(update={"server": f"http://127.0.0.1:{port}/v1", "api_key_env": key_variable})
        return cls(client, serve_arguments(model, port), serve_environment(model))


@contextlib.asynccontextmanager
async def run_vllm(launch: Launch, variables: Mapping[str, str]) -> AsyncIterator[Vllm]:
    command = ["vllm", "serve", *launch.arguments]
    logger.info("Starting %s", shlex.join(command))
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=launch.environment | dict(variables),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
    except OSError as error:
        message = f"vllm cannot be started ({error.strerror}). Use the worker's image, or give the model a `server`."
        raise UsageError("server_required", message) from None
    vllm = Vllm(process)
    try:
        async with in_background(vllm.watch()):
            yield vllm
    finally:
        await vllm.stop()
