"""Lambda: each function runs in processes of its own, with the template's environment, role and timeout."""

import json
import select
import subprocess
import threading
import time
import uuid
from pathlib import Path
from typing import Any, Protocol

from devstack.aws.credentials import aws_environment
from devstack.loopback import end_child, start_child
from devstack.template import ACCOUNT, REGION, Properties, name_in
from infra.handlers import HANDLERS

_MOST_INSTANCES = 3
_MOST_WAITING_INSTANCES = 12


class InvocationError(Exception):
    """The handler raised, timed out or crashed."""


class Invokable(Protocol):
    """A Lambda function, whether it runs in child processes or in this one."""

    name: str
    arn: str
    role: str
    allows_loops: bool

    def invoke(self, event: object, trace: str | None = None) -> Any: ...

    def close(self) -> None: ...


class Function:
    def __init__(self, name: str, properties: Properties, aws_url: str, folder: Path) -> None:
        self.name = name
        self.arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"
        self.role = name_in(properties["Role"])
        self.allows_loops = properties.get("RecursiveLoop") == "Allow"
        self._timeout = properties["Timeout"]
        self._environment = function_environment(name, properties, aws_url)
        self._folder = folder
        self._log = (folder / f"{properties['Handler'].rpartition('.')[0]}.log").open("ab")
        # Calls to the Mistral function wait for their results, and it needs a free instance to reject further calls.
        waits = properties["Handler"] == HANDLERS["mistral"]
        self._slots = threading.Semaphore(_MOST_WAITING_INSTANCES if waits else _MOST_INSTANCES)
        self._lock = threading.Lock()
        self._instances: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def invoke(self, event: object, trace: str | None = None) -> Any:
        with self._slots:
            instance = self._take_instance()
            request = {
                "event": event,
                "arn": self.arn,
                "trace": trace or new_trace(),
                "deadline": time.time() + self._timeout,
            }
            line = self._exchange(instance, json.dumps(request).encode() + b"\n")
            with self._lock:
                if line:
                    self._idle.append(instance)
                elif instance in self._instances:
                    self._instances.remove(instance)
                    end_child(instance)
        reply = json.loads(line) if line else {"error": "it timed out or crashed"}
        if "error" in reply:
            raise InvocationError(f"{self.name}: {reply['error']}")
        return reply["result"]

    def _take_instance(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise InvocationError(f"{self.name}: the stack is stopping")
            if self._idle:
                return self._idle.pop()
            home = self._folder / "homes" / uuid.uuid4().hex
            self._instances.append(start_child("devstack.aws.runtime", self._environment, home, self._log, piped=True))
            return self._instances[-1]

    def _exchange(self, instance: subprocess.Popen[bytes], request: bytes) -> bytes:
        assert instance.stdin
        assert instance.stdout
        try:
            instance.stdin.write(request)
            instance.stdin.flush()
            return instance.stdout.readline() if select.select([instance.stdout], [], [], self._timeout)[0] else b""
        except (OSError, ValueError):
            return b""

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._instances:
                end_child(self._instances.pop())
        self._log.close()


def function_environment(name: str, properties: Properties, aws_url: str) -> dict[str, str]:
    return {
        **properties.get("Environment", {}).get("Variables", {}),
        **aws_environment(aws_url, name_in(properties["Role"])),
        "_HANDLER": properties["Handler"],
        "AWS_LAMBDA_FUNCTION_NAME": name,
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(properties.get("MemorySize", 128)),
    }


def new_trace() -> str:
    return f"Root=1-{int(time.time()):08x}-{uuid.uuid4().hex[:24]};Sampled=0"
