"""Limits on memory and CPU time. They apply to the whole process, so set them only inside a sandbox."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Iterator
from pathlib import Path

OUT_OF_TIME = -signal.SIGXCPU
"""The exit status of a process that exceeded its CPU time."""


@contextlib.contextmanager
def resource_limits(megabytes: int, cpu_seconds: float) -> Iterator[None]:
    """Both count from now. Beyond the memory limit an allocation fails, and beyond the CPU limit the process ends."""
    wanted = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: math.ceil(time.process_time() + cpu_seconds)}
    if used := megabytes_used():
        wanted[resource.RLIMIT_DATA] = (used + megabytes) * 2**20
    before = {kind: resource.getrlimit(kind) for kind in wanted}
    for kind, (soft, hard) in before.items():
        resource.setrlimit(kind, (wanted[kind] if soft == resource.RLIM_INFINITY else min(soft, wanted[kind]), hard))
    try:
        yield
    finally:
        for kind, limits in before.items():
            resource.setrlimit(kind, limits)


def megabytes_used() -> int:
    """The memory that counts against RLIMIT_DATA. It is 0 on macOS, which would not enforce the limit."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE") // 2**20
    except OSError:
        return 0
