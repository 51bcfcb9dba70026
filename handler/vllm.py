"""vLLM as a child process on loopback: its command line, its output and its end."""

import asyncio
import contextlib
import logging
import os
import re
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import psutil

from handler.background import running_beside
from pagefleet.config import ModelConfig
from pagefleet.engines.registry import ENGINES
from pagefleet.errors import UsageError

logger = logging.getLogger(__name__)

_STOPPING_SECONDS = 10
_ERROR_LINE = re.compile(r"\w*(Error|Exception|error): ")


def serve_arguments(model: ModelConfig, port: int) -> list[str]:
    """What follows `vllm serve`."""
    served, slots = ENGINES[model.engine].served, model.fleet.pages_per_worker
    assert served
    assert model.ctx
    return [
        model.weights_source,
        *([f"--revision={model.revision}"] if model.revision else []),
        f"--served-model-name={served.weights}",
        "--host=127.0.0.1",
        f"--port={port}",
        f"--max-model-len={model.ctx}",
        f"--max-num-seqs={slots}",
        f"--max-num-batched-tokens={8192 if slots <= 32 else 16384}",
        "--gpu-memory-utilization=0.85",
        '--limit-mm-per-prompt={"video":0}',  # Profiling a video would take about 9 GB at start-up.
        "--disable-uvicorn-access-log",
        *served.vllm_flags,
    ]


class Vllm:
    def __init__(self, process: asyncio.subprocess.Process, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/v1"
        self.on_exit: Callable[[str], None] = lambda _: None
        self._process = process
        self._family: set[psutil.Process] = set()
        self._first_error = self._last_line = ""
        self._exited = False

    def why_dead(self) -> str | None:
        return f"vLLM exited with status {self._process.returncode}. {self.last_words()}" if self._exited else None

    def last_words(self) -> str:
        """The first error is the cause: later ones only say that the engine failed."""
        first_error = f"Its first error: {self._first_error} " if self._first_error else ""
        return f"{first_error}Its last line: {self._last_line or 'none'}"

    async def watch(self) -> None:
        relay = asyncio.create_task(self._relay_output())
        try:
            # Polled, since wait() also waits for the output to close, which an engine process can keep open.
            while self._process.returncode is None:
                self._note_family()
                await asyncio.sleep(0.5)
            await asyncio.wait([relay], timeout=1)
        finally:
            relay.cancel()
        self._exited = True
        self.on_exit(self.why_dead() or "")

    async def _relay_output(self) -> None:
        assert self._process.stdout
        rest = ""
        while data := await self._process.stdout.read(65_536):
            text = data.decode(errors="replace")
            sys.stderr.write(text)
            *lines, rest = re.split("[\r\n]", rest[-2000:] + text)
            for line in filter(None, map(str.strip, lines)):
                self._last_line = line[-500:]
                if not self._first_error and _ERROR_LINE.search(line):
                    self._first_error = self._last_line

    def _note_family(self) -> None:
        with contextlib.suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            self._family |= {child, *child.children(recursive=True)}

    async def stop(self) -> None:
        """Its engine runs in further processes, which would keep the GPU's memory."""
        if self._process.returncode is None:
            self._note_family()
            with contextlib.suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.communicate(), _STOPPING_SECONDS)
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                process.kill()


@contextlib.asynccontextmanager
async def run_vllm(model: ModelConfig) -> AsyncIterator[Vllm]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["vllm", "serve", *serve_arguments(model, port)]
    logger.info("Starting %s", shlex.join(command))
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=_environment(model),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
    except OSError as error:
        message = f"vllm cannot be started ({error.strerror}). Use the worker's image, or give the model a `server`."
        raise UsageError("server_required", message) from None
    vllm = Vllm(process, port)
    try:
        async with running_beside(vllm.watch()):
            yield vllm
    finally:
        await vllm.stop()


def _environment(model: ModelConfig) -> dict[str, str]:
    """vLLM has a Python of its own, needs no key of RunPod's, and must not report its use."""
    ours = ("RUNPOD_", "PAGEFLEET_", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    offline = {"HF_HUB_OFFLINE": "1"} if Path(model.weights_source).is_dir() else {}
    return environment | offline | {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
