"""Servers on loopback, child processes with a clean environment, and a guard against other network access."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from pagefleet.addresses import is_loopback

CHECKOUT = Path(__file__).parent.parent
# Nothing else is passed on: a proxy, a profile or a real key in the user's shell must not reach a child.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PAGEFLEET_INSTANCE_CEILING")

logging.getLogger("werkzeug").setLevel(logging.ERROR)


class LoopbackServer:
    def __init__(self, answer: Callable[[Request], Response]) -> None:
        self._server = make_server("127.0.0.1", 0, Request.application(answer), threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def refuse_other_addresses(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. It sees Python's sockets, not those that a native library opens for itself."""
    if event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX:
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host and not is_loopback(host.decode() if isinstance(host, bytes) else host):
        raise PermissionError(f"The local stack talks only to loopback, not to {host!r}")


def start_child(
    module: str, environment: dict[str, str], home: Path, log: IO[bytes], *, piped: bool = False
) -> subprocess.Popen[bytes]:
    """The child leads a process group of its own, so that its descendants can be killed with it."""
    home.mkdir(parents=True, exist_ok=True)
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    ours = {"HOME": str(home), "TMPDIR": str(home), "PYTHONPATH": str(CHECKOUT), "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [sys.executable, "-m", module, str(os.getpid())],
        env=inherited | ours | environment,
        cwd=home,
        stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
        stdout=subprocess.PIPE if piped else log,
        stderr=log,
        start_new_session=True,
    )


def end_child(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait(10)
    for pipe in filter(None, (child.stdin, child.stdout)):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()


def become_child() -> None:
    """Called first in every child: allow only loopback, and exit when the parent does, even if the parent is killed."""
    sys.addaudithook(refuse_other_addresses)
    parent = int(sys.argv.pop(1))

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
