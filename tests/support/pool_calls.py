"""Functions for tests to run in a sandbox."""

import os
import pickle
import signal
import socket
import struct
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pagefleet import Reason
from pagefleet.sandbox.limits import resource_limits
from pagefleet.sandbox.protocol import send


def pid_after(seconds) -> int:
    time.sleep(seconds)
    return os.getpid()


def crash() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def note_pid_and_hang(path) -> None:
    path.with_name("scratch").write_text(tempfile.gettempdir())
    path.write_text(str(os.getpid()))
    time.sleep(120)


def exceed_the_cpu_limit() -> None:
    with resource_limits(100, 1):
        while True:
            pass


def environment(*_) -> dict[str, str]:
    return dict(os.environ)


def fail(error) -> None:
    raise error


def fail_on_file(_file, error) -> None:
    raise error


@dataclass
class Sample:
    reason: Reason
    box: tuple[int, int]
    array: NDArray[np.int32]


def as_sample(value) -> Sample | None:
    return value


def as_bytes(value) -> bytes:
    return value


def _connection():
    frame = sys._getframe()
    while not isinstance(frame.f_locals.get("connection"), socket.socket):
        frame = frame.f_back
    return frame.f_locals["connection"]


def reply_with(payload) -> Sample:
    send(_connection(), payload)
    send(_connection(), b"")
    time.sleep(120)


def stall_inside_a_huge_frame() -> None:
    _connection().sendall(struct.pack("!Q", 2**62) + b"[")
    time.sleep(120)


def pickle_that_creates(path):
    return pickle.dumps(type("Call", (), {"__reduce__": lambda _: (Path.touch, (path,))})())


def crash_on_page(*_) -> None:
    crash()


def hang_on_page(*_) -> None:
    time.sleep(120)
