"""One endpoint's workers, started and stopped as RunPod's documentation says its autoscaler does."""

import math
import threading
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from devstack.runpod.containers import Containers
from devstack.runpod.jobs import JobQueue
from devstack.runpod.limits import RateLimit
from devstack.runpod.settings import EndpointSettings, RequestCount

_DAY = 86_400
_IDLE_CUTS = ((7 * _DAY, 0), (3 * _DAY, 2))
_PAUSED_AFTER_RAISE_SECONDS = 20
_PAUSE_AFTER_FAILED_BOOT = 10
_UNHEALTHY_LISTED_SECONDS = 120
_CALLS_IN_TEN_SECONDS = {"run": 1000, "status": 2000, "cancel": 100, "purge-queue": 2}


@dataclass
class Platform:
    """What all of an account's endpoints share."""

    containers: Containers
    idle_seconds: float
    """For an endpoint that names no idle timeout."""
    has_gpus: bool = True


@dataclass
class Worker:
    version: int
    id: str = field(default_factory=lambda: f"worker-{uuid.uuid4().hex[:8]}")
    process: Any = None
    started_at: float | None = None
    has_polled: bool = False
    retiring: bool = False
    last_busy: float = 0.0


class Endpoint:
    def __init__(self, jobs_url: str, settings: EndpointSettings, platform: Platform) -> None:
        self.id = uuid.uuid4().hex[:14]
        self.settings = settings
        self.jobs = JobQueue(settings.timeout)
        self.workers: dict[str, Worker] = {}
        self.limits = {call: RateLimit((most, 10)) for call, most in _CALLS_IN_TEN_SECONDS.items()}
        self.version = 1
        self._url, self._platform = f"{jobs_url}/{self.id}", platform
        self._lock = threading.RLock()
        self._unhealthy: list[tuple[float, Worker]] = []
        self._created = self._last_used = time.time()
        self._no_boot_before = self._paused_until = self._next_delay_check = 0.0

    def describe(self) -> dict[str, Any]:
        return {"id": self.id, "createdAt": _timestamp(self._created), **self.settings.describe()}

    def change(self, settings: EndpointSettings) -> None:
        with self._lock:
            before, self.settings = self.settings, settings
            if settings.workers.max > before.workers.max:
                self._last_used = time.time()
                if not before.workers.max:
                    self._paused_until = time.time() + _PAUSED_AFTER_RAISE_SECONDS
            if (before.image, before.env) != (settings.image, settings.env):
                self.version += 1

    def accept_request(self) -> bool:
        if not self.settings.workers.max or time.time() < self._paused_until:
            return False
        self._last_used = time.time()
        return True

    def listed_workers(self) -> list[dict[str, Any]]:
        with self._lock:
            # As on RunPod, a worker that is still loading its model is RUNNING.
            states = [(worker, "RUNNING" if worker.process else "THROTTLED") for worker in self.workers.values()]
            states += [(worker, "UNHEALTHY") for until, worker in self._unhealthy if until > time.time()]
        return [
            {
                "id": worker.id,
                "status": status,
                "gpuCount": 1,
                "version": worker.version,
                "isStale": worker.version != self.version,
                "startedAt": worker.started_at and _timestamp(worker.started_at),
            }
            for worker, status in states
        ]

    def tick(self) -> None:
        with self._lock:
            self.jobs.enforce_time_limits()
            for seconds, most in _IDLE_CUTS:
                if time.time() - self._last_used >= seconds and self.settings.workers.max > most:
                    self.settings = self.settings.patched({"workers": {"max": most}})
            for worker in list(self.workers.values()):
                self._tend(worker)
            self._scale()

    def close(self) -> None:
        with self._lock:
            self.settings = self.settings.patched({"workers": {"min": 0, "max": 0}})
            for worker in list(self.workers.values()):
                self._remove(worker)

    def _scale(self) -> None:
        limits = self.settings.workers
        # Which worker a lower maximum removes is not documented, so take the worst: the one longest at work.
        for worker in list(self.workers.values())[: max(0, len(self.workers) - limits.max)]:
            self._remove(worker)
        if time.time() >= self._no_boot_before:
            for _ in range(min(max(self._wanted(), limits.min), limits.max) - len(self.workers)):
                worker = Worker(self.version)
                self.workers[worker.id] = worker
                self._tend(worker)

    def _wanted(self) -> int:
        scaling, now = self.settings.scaling, time.time()
        if isinstance(scaling, RequestCount):
            counts = self.jobs.counts()
            return math.ceil((counts["IN_QUEUE"] + counts["IN_PROGRESS"]) / scaling.request_count)
        if now >= self._next_delay_check and self.jobs.longest_wait() > scaling.queue_delay:
            self._next_delay_check = now + scaling.queue_delay
            return len(self.workers) + 1
        return 0

    def _tend(self, worker: Worker) -> None:
        now, busy = time.time(), worker.id in self.jobs.busy_workers()
        if busy or not worker.has_polled:
            worker.last_busy = now
        worker.retiring |= worker.version != self.version
        if worker.process is None:
            if worker.retiring or not self.jobs.counts()["IN_QUEUE"]:
                self._remove(worker)
            elif self._platform.has_gpus:
                worker.started_at = now
                worker.process = self._platform.containers.start(self._url, worker.id, self.settings.env)
        elif worker.process.poll() is not None:
            if not worker.has_polled:
                self._no_boot_before = now + _PAUSE_AFTER_FAILED_BOOT
                self._unhealthy = [*self._unhealthy[-20:], (now + _UNHEALTHY_LISTED_SECONDS, worker)]
            self._remove(worker, failed_boot=not worker.has_polled)
        elif not busy:
            idle_seconds = self.settings.workers.idle_timeout or self._platform.idle_seconds
            if worker.retiring or now - worker.last_busy > idle_seconds:
                self._remove(worker)

    def _remove(self, worker: Worker, *, failed_boot: bool = False) -> None:
        if worker.process:
            self._platform.containers.end(worker.id, worker.process, failed_boot=failed_boot)
        self.jobs.lose_worker(worker.id)
        del self.workers[worker.id]


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
