"""A cap on the memory and CPU time that a stranger's file may take. It holds the whole process, so use a child."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Iterator
from pathlib import Path

OUT_OF_TIME = -signal.SIGXCPU
"""The exit status of a process that passed its time."""
EXPANDS_HUGELY = "takes far more memory or time to open than a scan does. Print it to a new PDF, or scale it down."


@contextlib.contextmanager
def capped(megabytes: int, cpu_seconds: float) -> Iterator[None]:
    """Both count from now. Past the first an allocation fails, and past the second the process ends."""
    wanted = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: math.ceil(time.process_time() + cpu_seconds)}
    with contextlib.suppress(OSError):  # macOS has no such file, and would not hold to the limit.
        used = int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE")
        wanted[resource.RLIMIT_DATA] = used + megabytes * 2**20
    before = {kind: resource.getrlimit(kind) for kind in wanted}
    for kind, (soft, hard) in before.items():
        resource.setrlimit(kind, (wanted[kind] if soft == resource.RLIM_INFINITY else min(soft, wanted[kind]), hard))
    try:
        yield
    finally:
        for kind, limits in before.items():
            resource.setrlimit(kind, limits)
