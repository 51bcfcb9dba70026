"""Builds the tiny checkpoint, and starts the real vLLM server."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from devstack.harness.commands import eventually, free_port
from devstack.samples.files import CHECKOUT
from devstack.samples.replies import DOCTAGS_REPLY, PAGE_REPLY
from pagefleet.config import ModelConfig
from pagefleet.ocr.engines import granite, surya
from pagefleet.serving.command import serve_arguments, serve_environment

ENVIRONMENT = CHECKOUT / ".venv/vllm"
PATH = f"{Path(__file__).with_name('bin')}{os.pathsep}{os.environ['PATH']}"
BOOT_SECONDS = 900
LAYOUT = [
    {"label": "Text", "bbox": "20 15 980 270", "count": 45},
    {"label": "Footnote", "bbox": "31 275 1000 1000", "count": 60},
]
BLOCK_TEXT = "Lu à part, après la mise en page."


def build_checkpoint(folder: Path, page_reply: str = PAGE_REPLY) -> Path:
    adapter = surya.adapter()
    assert adapter.block_mode
    replies = {
        adapter.page_prompt.text: page_reply,
        adapter.block_mode.layout_prompt.text: json.dumps(LAYOUT),
        adapter.block_mode.block_prompt.text: f"<p>{BLOCK_TEXT}</p>",
        granite.adapter().page_prompt.text: DOCTAGS_REPLY,
    }
    return checkpoint_with(replies, folder)


def checkpoint_with(replies: dict[str, str], folder: Path, pieces: Collection[str] = ()) -> Path:
    script = Path(__file__).with_name("tiny_checkpoint.py")
    command: list[str | Path] = [ENVIRONMENT / "bin/python", script, folder, *pieces]
    subprocess.run(command, input=json.dumps(replies), text=True, check=True, timeout=600)
    return folder


def process_in(log: str, name: str) -> int:
    """The id of one of vLLM's processes, taken from the prefix of its log lines."""
    return int(re.findall(rf"\({name} pid=(\d+)\)", log)[-1])


@dataclass
class RealVllm:
    url: str
    process: subprocess.Popen[bytes]
    log: Path

    def is_ready(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/models", trust_env=False).is_success
        return False

    def tokens_generated(self) -> float:
        metrics = httpx.get(self.url.replace("/v1", "/metrics"), trust_env=False, timeout=60).text
        return float(re.findall(r"^vllm:generation_tokens_total\{.*\} (\S+)$", metrics, re.MULTILINE)[0])

    def kill_engine(self) -> None:
        os.kill(process_in(self.log.read_text(), "EngineCore"), signal.SIGKILL)


@contextmanager
def serving(model: ModelConfig, folder: Path, without: Collection[str] = ()) -> Iterator[RealVllm]:
    """Run vLLM with the worker's own flags and environment variables, except those in `without`."""
    port, log = free_port(), folder / "vllm.log"
    command = ["vllm", "serve", *(argument for argument in serve_arguments(model, port) if argument not in without)]
    environment = {name: value for name, value in serve_environment(model).items() if name not in without}
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, env=environment | {"PATH": PATH}, stdout=output, stderr=output, process_group=0
        ) as process,
    ):
        try:
            server = RealVllm(f"http://127.0.0.1:{port}/v1", process, log)
            eventually(server.is_ready, BOOT_SECONDS)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
