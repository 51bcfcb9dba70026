"""The machines assigned to an endpoint. RunPod lists each as a worker, with or without a container.

A host is INITIALIZING while it pulls the image, then IDLE, and RUNNING from the start of a container. It is
THROTTLED while someone else has its GPU, and INITIALIZING again after that.
"""

import time
import uuid
from dataclasses import dataclass, field
from typing import Literal

from devstack.runpod.platform import Platform

_UNHEALTHY_LISTED_SECONDS = 120
_KEPT_FIRST = ("RUNNING", "IDLE", "INITIALIZING", "THROTTLED")


@dataclass
class Host:
    version: int
    started_at: float
    """When it was assigned, and later when its container last started."""
    since: float
    """When its status last changed."""
    id: str = field(default_factory=lambda: f"worker-{uuid.uuid4().hex[:8]}")
    status: Literal["INITIALIZING", "IDLE", "RUNNING", "THROTTLED", "UNHEALTHY"] = "INITIALIZING"
    wanted_since: float | None = None
    gpu_is_taken: bool = False
    """Another customer has its GPU. Setting this also stops its container."""


class Hosts:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self.listed: list[Host] = []

    def resize(self, count: int, version: int) -> None:
        now = time.time()
        unhealthy = [one for one in self.listed if one.status == "UNHEALTHY"]
        healthy = [one for one in self.listed if one.status != "UNHEALTHY"]
        current = [one for one in healthy if one.version == version or one.status == "RUNNING"]
        kept = sorted(current, key=lambda one: _KEPT_FIRST.index(one.status))[:count]
        kept += [Host(version, now, now) for _ in range(count - len(kept))]
        for host in kept:
            self._advance(host, now)
        self.listed = kept + [one for one in unhealthy if now - one.since < _UNHEALTHY_LISTED_SECONDS]

    def start(self, count: int) -> list[Host]:
        """Ask for `count` more containers. Returns the hosts on which one starts now."""
        now, started = time.time(), []
        idle = [one for one in self.listed if one.status == "IDLE"]
        for rank, host in enumerate(sorted(idle, key=lambda one: (one.wanted_since is None, one.since))):
            host.wanted_since = (host.wanted_since or now) if rank < count else None
            if host.wanted_since and now - host.wanted_since >= self._platform.delays.start:
                host.status, host.started_at, host.since, host.wanted_since = "RUNNING", now, now, None
                started.append(host)
        return started

    def stop(self, host: Host, *, failed_boot: bool) -> None:
        host.status, host.since = "UNHEALTHY" if failed_boot else "IDLE", time.time()

    def _advance(self, host: Host, now: float) -> None:
        if host.gpu_is_taken or not self._platform.has_gpus:
            if host.status != "RUNNING":
                host.status, host.wanted_since = "THROTTLED", None
            return
        if host.status == "THROTTLED":
            host.status, host.since = "INITIALIZING", now
        if host.status == "INITIALIZING" and now - host.since >= self._platform.delays.pull:
            host.status, host.since = "IDLE", now
