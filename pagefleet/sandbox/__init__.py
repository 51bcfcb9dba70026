"""Running a function in a child process, so that an untrusted file can crash or exhaust only that process.

The child inherits no credentials through its environment, and its replies are validated as data (see `protocol`).
It runs as the same user as its parent, so it is not cut off from the file system or the network.
"""

import io
import os
import pickle
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from pagefleet.sandbox.protocol import ObjectHook, decode, receive, send

_ALWAYS_INHERITED = "LD_LIBRARY_PATH|LANG|LC_ALL|LC_CTYPE|PYTHON(HOME|UTF8|DONTWRITEBYTECODE|PYCACHEPREFIX)"
_EXIT_SECONDS = 10


class ChildDiedError(Exception):
    """The child gave no valid reply. `status` is its exit status, or None if it missed the deadline."""

    def __init__(self, status: int | None) -> None:
        self.status = status


def inherited(pattern: str) -> dict[str, str]:
    """This process's environment variables whose whole names match the regular expression."""
    return {name: value for name, value in os.environ.items() if re.fullmatch(pattern, name)}


class Sandbox:
    """One child process, which runs one call at a time. It avoids `multiprocessing`, which Lambda cannot support."""

    def __init__(self, name: str, environment: Mapping[str, str], *python_flags: str) -> None:
        """`name` ends the child's command line, where `ps` shows it."""
        self._in_call = threading.RLock()
        # The parent owns the child's temporary folder, because a child that is killed cannot remove it.
        self._scratch = tempfile.TemporaryDirectory(prefix="pagefleet-")
        root = str(Path(__file__).parents[2])
        path = os.pathsep.join(filter(None, sys.path if root in sys.path else [root, *sys.path]))
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                # -P keeps the current folder, which may hold untrusted files, off the import path.
                [sys.executable, "-P", *python_flags, "-m", "pagefleet.sandbox.child", str(os.getpid()), name],
                env={**inherited(_ALWAYS_INHERITED), **environment, "PYTHONPATH": path, "TMPDIR": self._scratch.name},
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C goes to the parent alone, which then ends its children.
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self,
        function: Callable[[], object],
        returns: Any,
        deadline: float,
        output: IO[bytes] | None = None,
        object_hook: ObjectHook | None = None,
    ) -> Any:
        """Returns a value of the type `returns`. If that is `bytes` and `output` is given, they are streamed to it.

        Raises the function's PagefleetError, CallError for its other exceptions, and ChildDiedError.
        """
        request, reply, raw = pickle.dumps(function), io.BytesIO(), io.BytesIO()
        with self._in_call, ExitStack() as on_error:
            on_error.callback(self.close)  # The connection may be left in the middle of a frame.
            try:
                send(self._socket, request, deadline)
                receive(self._socket, reply, deadline)
                receive(self._socket, raw if output is None else output, deadline)
                outcome = decode(reply.getvalue(), returns, object_hook)
            except TimeoutError:
                raise ChildDiedError(None) from None
            except (EOFError, ConnectionError):
                raise ChildDiedError(self._wait() or 1) from None
            except (ValueError, TypeError, RecursionError) as invalid:
                raise ChildDiedError(1) from invalid
            on_error.pop_all()
        if isinstance(outcome, Exception):
            raise outcome
        return raw.getvalue() if returns is bytes else outcome

    def kill(self) -> None:
        """Does not block. A call that is waiting in another thread then raises ChildDiedError."""
        self._process.kill()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.kill()
        with self._in_call:
            self._wait()
            self._socket.close()
            self._scratch.cleanup()

    def _wait(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        return self._process.returncode
