"""Functions for the pool's tests to run in its processes."""

import os
import signal
import time

from pagefleet.documents.caps import capped


def pid_after(seconds):
    time.sleep(seconds)
    return os.getpid()


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def note_pid_and_hang(path):
    path.write_text(str(os.getpid()))
    time.sleep(120)


def spin_under_a_cap():
    with capped(100, 1):
        while True:
            pass
