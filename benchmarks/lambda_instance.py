"""Runs a function in a child process, to measure its memory. Its botocore calls go to the parent's in-memory AWS."""

import io
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any
from unittest.mock import patch

import boto3
import psutil
import time_machine
from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from devstack.aws.runtime import Context
from devstack.loopback import become_child, end_child, start_child
from pagefleet.documents.lambda_resources import MB_PER_CORE

if TYPE_CHECKING:  # The child imports this module too, and these would add to its measured memory.
    from devstack.simulation.stack import MemoryStack
    from devstack.simulation.world import InlineFunction

_SAMPLE_SECONDS, _SLICE_SECONDS = 0.02, 0.3


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _to_disk(body: IO[bytes]) -> Path:
    with tempfile.NamedTemporaryFile(delete=False) as copy:
        shutil.copyfileobj(body, copy)
    return Path(copy.name)


def _from_disk(path: Path) -> IO[bytes]:
    body = path.open("rb")
    path.unlink()
    return body


class Instance:
    """Replaces a function of the in-memory stack.

    As on Lambda, it gets only its share of a core, and it is killed if it exceeds its memory or its timeout.
    """

    def __init__(self, function: "InlineFunction", stack: "MemoryStack", home: Path) -> None:
        properties = stack.template.properties(function.name)
        self._stack, self._limit_mb, self._timeout = stack, properties["MemorySize"], properties["Timeout"]
        with (home / "log").open("ab") as log:
            self._child = start_child("benchmarks.lambda_instance", function.environment, home, log, piped=True)
        self._is_invoked = threading.Event()
        self.peak_mb = self.own_peak_mb = self.longest_seconds = 0.0
        """Resident memory, with shared libraries counted in each process, and the time of the longest event."""

    def invoke(self, event: object, _trace: object = None) -> Any:
        assert self._child.stdin
        assert self._child.stdout
        began, watcher = time.monotonic(), threading.Thread(target=self._watch, daemon=True)
        self._is_invoked.set()
        watcher.start()
        try:
            _send(self._child.stdin, (time.time(), event))
            while (message := pickle.load(self._child.stdout))[0] != "done":
                _send(self._child.stdin, self._call(*message))
        except (EOFError, BrokenPipeError):
            seconds = time.monotonic() - began
            raise SystemExit(
                f"A function was killed or crashed after {seconds:.0f} s, with {self.peak_mb:.0f} MB."
            ) from None
        finally:
            self._is_invoked.clear()
            watcher.join()
        self.longest_seconds = max(self.longest_seconds, time.monotonic() - began)
        return message[1]

    def close(self) -> None:
        end_child(self._child)

    def _call(self, service: str, operation: str, parameters: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        with _from_disk(parameters["Body"]) if "Body" in parameters else io.BytesIO() as body:
            try:
                given = parameters | ({"Body": body} if "Body" in parameters else {})
                answer = getattr(getattr(self._stack, service), operation)(**given) or {}
            except ClientError as error:
                return 400, dict(error.response)
        return 200, answer | ({"Body": _to_disk(answer["Body"])} if "Body" in answer else {})

    def _processes(self) -> list[psutil.Process]:
        """The function's own process comes first."""
        pids = Path(f"/proc/{self._child.pid}/task/{self._child.pid}/children").read_text().split()
        # A child that has forked but not yet executed the opener would show its parent's memory.
        openers = [int(pid) for pid in pids if b"opener" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        return [psutil.Process(pid) for pid in (self._child.pid, *openers)]

    def _sample(self) -> float:
        """Records the peak memory, and returns the CPU seconds so far."""
        tree = self._processes()
        sizes = [process.memory_info().rss / 2**20 for process in tree]
        self.peak_mb, self.own_peak_mb = max(self.peak_mb, sum(sizes)), max(self.own_peak_mb, sizes[0])
        return float(sum(sum(process.cpu_times()[:4]) for process in tree))

    def _watch(self) -> None:
        began, cpu_before, share = time.monotonic(), self._sample(), min(1, self._limit_mb / MB_PER_CORE)
        while self._is_invoked.is_set():
            with suppress(psutil.Error, OSError):
                ahead = (self._sample() - cpu_before) / share - (time.monotonic() - began)
                if self.peak_mb > self._limit_mb or time.monotonic() - began > self._timeout:
                    os.killpg(self._child.pid, signal.SIGKILL)
                elif ahead > _SLICE_SECONDS:
                    self._suspend(ahead)
            time.sleep(_SAMPLE_SECONDS)

    def _suspend(self, seconds: float) -> None:
        """Each process is stopped by itself, since the opener has a process group of its own."""
        with ExitStack() as stopped:
            for process in self._processes():
                process.suspend()
                stopped.callback(process.resume)
            time.sleep(seconds)


def main() -> None:
    become_child()
    requests, replies, lock = sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)

    def keep(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
        context["given"] = dict(params)

    def call(model: Any, context: dict[str, Any], **_: object) -> tuple[object, dict[str, Any]]:
        given = context["given"]
        if body := given.get("Body"):
            given["Body"] = _to_disk(io.BytesIO(body) if isinstance(body, bytes) else body)
        with lock:
            _send(replies, (model.service_model.service_name, xform_name(model.name), given))
            status, answer = pickle.load(requests)
        if "Body" in answer:
            size = answer["Body"].stat().st_size
            answer["Body"] = StreamingBody(_from_disk(answer["Body"]), size)
        return SimpleNamespace(status_code=status, raw=None), answer

    session = boto3.Session()
    session.events.register("provide-client-params", keep)
    session.events.register("before-call", call)  # type: ignore[arg-type]
    module = import_module(os.environ["_HANDLER"].rpartition(".")[0])
    with patch("boto3.Session", return_value=session):
        while True:
            now, event = pickle.load(requests)
            with time_machine.travel(now):
                _send(replies, ("done", module.handler(event, Context(now + 900, "arn"))))


if __name__ == "__main__":
    main()
