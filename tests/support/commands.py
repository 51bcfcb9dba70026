"""Running the command line as a user does, and waiting with a limit."""

import json
import os
import socket
import subprocess
import sys
import time


def pagefleet(*arguments, cwd, env=None):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PAGEFLEET_")}
    command = [sys.executable, "-m", "pagefleet", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=clean | (env or {}), capture_output=True, text=True, timeout=400)
    assert "Traceback" not in done.stderr
    return done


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
