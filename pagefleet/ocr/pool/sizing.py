"""How many processes this machine, or this container, can run."""

import logging
import os
import shutil
from pathlib import Path

import psutil

from pagefleet.errors import UsageError

logger = logging.getLogger(__name__)

_OVERRIDE_VARIABLE = "PAGEFLEET_INSTANCE_CEILING"
_MAX_PER_GPU = 8  # Each process loads its own copy of the model, and all must fit in 24 GB of GPU memory.
_CGROUP = Path("/sys/fs/cgroup")


def pool_size(wanted: int, process_megabytes: int, cgroup: Path = _CGROUP, *, on_gpu: bool = False) -> int:
    """At most one process for each core, within half of the free memory. The environment can override both limits."""
    limits = {"the pages read at once": wanted}
    if override := os.environ.get(_OVERRIDE_VARIABLE):
        if not override.isdecimal() or int(override) < 1:
            raise UsageError("invalid_config", f"{_OVERRIDE_VARIABLE} must be a whole number from 1, not {override!r}")
        limits[_OVERRIDE_VARIABLE] = int(override)
    else:
        if on_gpu and shutil.which("nvidia-smi"):
            limits["the GPU's memory"] = _MAX_PER_GPU
        limits["the cores"] = _cores(cgroup)
        limits["half of the free memory"] = _free_bytes(cgroup) // 2 // (process_megabytes * 2**20)
    reason = min(limits, key=lambda name: limits[name])
    size = max(1, limits[reason])
    logger.info("Pool of %d processes, limited by %s", size, reason)
    return size


def _numbers(cgroup: Path, *names: str) -> list[int]:
    """The numbers in a container's limit files; none where a file is absent or says "no limit"."""
    try:
        numbers = [int(word) for name in names for word in (cgroup / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if numbers and min(numbers) >= 0 else []


def _cores(cgroup: Path) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers(cgroup, "cpu.max") or _numbers(cgroup, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, quota[0] // quota[1]) if quota else cores


def _free_bytes(cgroup: Path) -> int:
    free = psutil.virtual_memory().available
    limit = _numbers(cgroup, "memory.max", "memory.current") or _numbers(
        cgroup, "memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"
    )
    return min(free, limit[0] - limit[1] + _reclaimable_bytes(cgroup)) if limit else free


def _reclaimable_bytes(cgroup: Path) -> int:
    """A container's memory usage includes the page cache, which fills up when a model's weights are loaded."""
    for path in (cgroup / "memory.stat", cgroup / "memory/memory.stat"):
        if path.exists():
            counts = dict(line.split() for line in path.read_text().splitlines())
            return int(counts.get("inactive_file", 0)) + int(counts.get("active_file", 0))
    return 0
