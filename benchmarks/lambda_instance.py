"""A function in a process of its own, so that its memory is its own. It has botocore, but AWS is in our memory."""

import io
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from unittest.mock import patch

import boto3
import psutil
import time_machine
from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from devstack.aws.runtime import Context
from devstack.loopback import become_child, end_child, start_child

_SAMPLE_SECONDS = 0.01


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
    """Takes a function's place on the stack in memory. As on Lambda, it is killed if it passes its memory."""

    def __init__(self, function: Any, stack: Any, home: Path) -> None:
        self._stack, self._limit_mb = stack, int(function.environment["AWS_LAMBDA_FUNCTION_MEMORY_SIZE"])
        with (home / "log").open("ab") as log:
            self._child = start_child("benchmarks.lambda_instance", function.environment, home, log, piped=True)
        self._process, self._is_invoked = psutil.Process(self._child.pid), threading.Event()
        self.peak_mb = self.own_peak_mb = self.cpu_seconds = 0.0
        """Resident memory, with shared libraries counted in each process, and the CPU time of the longest event."""

    def invoke(self, event: object, _trace: object = None) -> Any:
        assert self._child.stdin
        assert self._child.stdout
        before, watcher = self._cpu_seconds(), threading.Thread(target=self._watch, daemon=True)
        self._is_invoked.set()
        watcher.start()
        try:
            _send(self._child.stdin, (time.time(), event))
            while (message := pickle.load(self._child.stdout))[0] != "done":
                _send(self._child.stdin, self._call(*message))
        except (EOFError, BrokenPipeError):
            raise SystemExit(f"A function died at {self.peak_mb:.0f} MB of its {self._limit_mb}.") from None
        finally:
            self._is_invoked.clear()
            watcher.join()
        self.cpu_seconds = max(self.cpu_seconds, self._cpu_seconds() - before)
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

    def _cpu_seconds(self) -> float:
        return float(sum(sum(one.cpu_times()[:4]) for one in [self._process, *self._process.children()]))

    def _watch(self) -> None:
        while self._is_invoked.is_set():
            with suppress(psutil.Error, OSError):
                pids = Path(f"/proc/{self._child.pid}/task/{self._child.pid}/children").read_text().split()
                # One that has not yet become the opener shows its parent's memory.
                children = [pid for pid in pids if b"opener" in Path(f"/proc/{pid}/cmdline").read_bytes()]
                own, *others = (
                    psutil.Process(int(pid)).memory_info().rss / 2**20 for pid in (self._child.pid, *children)
                )
                self.peak_mb, self.own_peak_mb = max(self.peak_mb, own + sum(others)), max(self.own_peak_mb, own)
                if self.peak_mb > self._limit_mb:
                    self._child.kill()
            time.sleep(_SAMPLE_SECONDS)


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
    session.events.register("before-call", call)
    module = import_module(os.environ["_HANDLER"].rpartition(".")[0])
    with patch("boto3.Session", return_value=session):
        while True:
            now, event = pickle.load(requests)
            with time_machine.travel(now, tick=False):
                _send(replies, ("done", module.handler(event, Context(now + 900, "arn"))))


if __name__ == "__main__":
    main()
