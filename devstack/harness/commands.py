"""Running the command line as a user does, and polling with a timeout."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def running(*arguments: object, cwd: Path, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    """Start `pagefleet` in its own process group, as a shell does. Ctrl-C works even if this process ignores it."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PAGEFLEET_")}
    reset = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{reset}; from pagefleet.__main__ import main; main()", *map(str, arguments)]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=clean | (env or {}), process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def pagefleet(*arguments: object, cwd: Path, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    with running(*arguments, cwd=cwd, env=env) as process:
        stdout, stderr = process.communicate(timeout=400)
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(list(map(str, arguments)), process.returncode, stdout, stderr)


def result_in(folder: Path) -> Any:
    return json.loads((folder / "document.json").read_text())


def eventually(check: Callable[[], T], seconds: float = 180) -> T:
    """Poll until `check` returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"the condition is still false after {seconds} s"
        time.sleep(0.2)
    return value


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
