"""Running the command line as a user does, and waiting with a limit."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager


@contextmanager
def running(*arguments, cwd, env=None):
    """In a process group of its own, as a shell starts it, and heeding Ctrl-C even if these tests do not."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PAGEFLEET_")}
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{heed}; from pagefleet.__main__ import main; main()", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=clean | (env or {}), process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def pagefleet(*arguments, cwd, env=None):
    with running(*arguments, cwd=cwd, env=env) as process:
        stdout, stderr = process.communicate(timeout=400)
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def result_in(folder):
    return json.loads((folder / "document.json").read_text())


def eventually(check, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.2)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
