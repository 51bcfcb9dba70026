"""A cap on the memory and CPU time that a stranger's file may take. It holds the whole process, so use a child."""

import contextlib
import math
import mmap
import os
import resource
import signal
import time
from collections.abc import Iterator
from pathlib import Path

OUT_OF_TIME = -signal.SIGXCPU
"""The exit status of a process that passed its time."""
EXPANDS_HUGELY = "takes far more memory or time to open than a scan does. Print it to a new PDF, or scale it down."
# The most that a decoder was seen to take, which was 19 for JPEG 2000 in colour, with room for an alpha channel.
_MOST_BYTES_A_PIXEL = 28


@contextlib.contextmanager
def capped(megabytes: int, cpu_seconds: float) -> Iterator[None]:
    """Both count from now. Past the first an allocation fails, and past the second the process ends."""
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
    """As the cap counts them. It is 0 on macOS, which would not hold to the cap."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE") // 2**20
    except OSError:
        return 0


def has_room_to_decode(pixels: int) -> bool:
    """Whether any decoder could have that much under the cap. The memory is only asked for, and never touched."""
    try:
        mmap.mmap(-1, max(1, pixels) * _MOST_BYTES_A_PIXEL, flags=mmap.MAP_PRIVATE).close()
    except (OSError, OverflowError):
        return False
    return True


@contextlib.contextmanager
def decoding(pixels: int) -> Iterator[None]:
    """A decoder that is refused memory reports a damaged image, so near the cap its failure is put down to the cap."""
    try:
        yield
    except Exception as error:
        if has_room_to_decode(pixels):
            raise
        raise MemoryError from error
