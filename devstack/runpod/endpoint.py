"""One endpoint's workers, started and stopped as RunPod's documentation and recordings of its autoscaler show."""

import math
import threading
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from devstack.runpod.hosts import Host, Hosts
from devstack.runpod.jobs import JobQueue
from devstack.runpod.limits import RateLimit
from devstack.runpod.platform import Platform
from devstack.runpod.settings import EndpointSettings, RequestCount

_DAY = 86_400
# After this long with no request, RunPod lowers an endpoint's worker limit to this number.
_LIMITS_WHEN_UNUSED = ((7 * _DAY, 0), (3 * _DAY, 2))
_PAUSED_AFTER_RAISE_SECONDS = 20
_PAUSE_AFTER_FAILED_BOOT = 10
_SPARE_HOSTS = 2
_CALLS_IN_TEN_SECONDS = {"run": 1000, "status": 2000, "cancel": 100, "purge-queue": 2}


@dataclass
class Worker:
    """One run of a container. The next container on the same host has the same worker id."""

    host: Host
    process: Any
    last_busy: float
    has_polled: bool = False
    retiring: bool = False
    is_surplus: bool = False

    @property
    def id(self) -> str:
        return self.host.id

    @property
    def takes_jobs(self) -> bool:
        return not (self.retiring or self.is_surplus)


class Endpoint:
    def __init__(self, jobs_url: str, settings: EndpointSettings, platform: Platform) -> None:
        self.id = uuid.uuid4().hex[:14]
        self.settings = settings
        self.jobs = JobQueue(settings.timeout)
        self.platform, self.hosts = platform, Hosts(platform)
        self.workers: dict[str, Worker] = {}
        """The workers that have a container, and so are billed."""
        self.limits = {call: RateLimit((most, 10)) for call, most in _CALLS_IN_TEN_SECONDS.items()}
        self.version = 1
        self._url = f"{jobs_url}/{self.id}"
        self._lock = threading.RLock()
        self._created = self._last_used = time.time()
        self._no_boot_before = self._paused_until = 0.0
        self._spares = 0

    def describe(self) -> dict[str, Any]:
        return {"id": self.id, "createdAt": _timestamp(self._created), **self.settings.describe()}

    def change(self, settings: EndpointSettings) -> None:
        with self._lock:
            before, self.settings = self.settings, settings
            if settings.workers.max > before.workers.max:
                self._last_used = time.time()
                if not before.workers.max:
                    self._paused_until = time.time() + _PAUSED_AFTER_RAISE_SECONDS
            if any(getattr(before, name) != getattr(settings, name) for name in ("image", "env", "disk", "mounts")):
                self.version += 1

    def accept_request(self) -> bool:
        if not self.settings.workers.max or time.time() < self._paused_until:
            return False
        self._last_used = time.time()
        return True

    def listed_workers(self) -> list[dict[str, Any]]:
        with self._lock:
            return [
                {
                    "id": host.id,
                    "status": host.status,
                    "gpuCount": 1,
                    "version": host.version,
                    "isStale": host.version != self.version,
                    "startedAt": _timestamp(host.started_at),
                }
                for host in self.hosts.listed
            ]

    def tick(self) -> None:
        with self._lock:
            self.jobs.enforce_time_limits()
            for seconds, most in _LIMITS_WHEN_UNUSED:
                if time.time() - self._last_used >= seconds and self.settings.workers.max > most:
                    self.settings = self.settings.patched({"workers": {"max": most}})
            for worker in list(self.workers.values()):
                self._check_worker(worker)
            self._scale()

    def close(self) -> None:
        with self._lock:
            self.settings = self.settings.patched({"workers": {"min": 0, "max": 0}})
            for worker in list(self.workers.values()):
                self._stop(worker)

    def _scale(self) -> None:
        limits = self.settings.workers
        # Which worker a lower maximum stops is not documented, so assume the worst: the longest-running one.
        for worker in list(self.workers.values())[: max(0, len(self.workers) - limits.max)]:
            self._stop(worker)
        wanted = min(max(self._wanted(), limits.min), limits.max)
        if isinstance(self.settings.scaling, RequestCount):  # This policy also scales down as the count falls.
            for rank, worker in enumerate(one for one in self.workers.values() if one.has_polled):
                worker.is_surplus = rank >= max(1, wanted)
        self._spares = _SPARE_HOSTS if wanted else self._spares  # Added with the first job, and then kept.
        self.hosts.resize(limits.max and limits.max + self._spares, self.version)
        may_boot = time.time() >= self._no_boot_before and self.jobs.counts()["IN_QUEUE"] > 0
        more = wanted - len(self.workers) if may_boot else 0
        for host in self.hosts.start(more):
            process = self.platform.containers.start(self._url, host.id, self.settings.env)
            self.workers[host.id] = Worker(host, process, time.time())

    def _wanted(self) -> int:
        scaling = self.settings.scaling
        if isinstance(scaling, RequestCount):
            counts = self.jobs.counts()
            return math.ceil((counts["IN_QUEUE"] + counts["IN_PROGRESS"]) / scaling.request_count)
        return self.settings.workers.max if self.jobs.longest_wait() > scaling.queue_delay else 0

    def _check_worker(self, worker: Worker) -> None:
        now, busy = time.time(), worker.id in self.jobs.busy_workers()
        if busy or not worker.has_polled:
            worker.last_busy = now
        worker.retiring |= worker.host.version != self.version
        boot_limit = float(self.settings.env.get("RUNPOD_INIT_TIMEOUT", math.inf))
        is_overdue = not worker.has_polled and now - worker.host.started_at > boot_limit
        idle_seconds = self.settings.workers.idle_timeout or self.platform.idle_seconds
        if worker.process.poll() is not None or is_overdue:
            self._stop(worker, failed_boot=not worker.has_polled)
        elif worker.host.gpu_is_taken or (not busy and (worker.retiring or now - worker.last_busy > idle_seconds)):
            self._stop(worker)

    def _stop(self, worker: Worker, *, failed_boot: bool = False) -> None:
        worker.retiring = True  # Otherwise its open long poll would take back the jobs that it releases.
        self.platform.containers.end(worker.id, worker.process, failed_boot=failed_boot)
        self.jobs.lose_worker(worker.id)
        self.hosts.stop(worker.host, failed_boot=failed_boot)
        del self.workers[worker.id]
        if failed_boot:
            self._no_boot_before = time.time() + _PAUSE_AFTER_FAILED_BOOT


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
