"""One endpoint's workers: started when its jobs need them, each a process that runs the real handler."""

import logging
import math
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from devstack.loopback import end_child, start_child
from devstack.runpod.jobs import JobQueue
from devstack.template import Properties

logger = logging.getLogger(__name__)

WORKER_KEY = "devstack-worker-key"
# Far longer than RunPod's own, so that a developer does not wait for a boot at every request.
_IDLE_SECONDS = 600
_PAUSE_AFTER_FAILED_BOOT = 10


@dataclass
class Worker:
    starts_at: float
    id: str = field(default_factory=lambda: f"worker-{uuid.uuid4().hex[:8]}")
    process: subprocess.Popen[bytes] | None = None
    has_polled: bool = False
    retiring: bool = False
    last_busy: float = 0.0


class Endpoint:
    def __init__(self, url: str, settings: Properties, boot_seconds: float, folder: Path) -> None:
        self.jobs = JobQueue(settings["timeout"])
        self.workers: dict[str, Worker] = {}
        self._url, self._settings, self._boot_seconds, self._folder = url, settings, boot_seconds, folder
        self._no_boot_before = 0.0

    def run(self, stopping: threading.Event) -> None:
        try:
            while not stopping.wait(0.1):
                self.jobs.enforce_time_limits()
                self._add_workers()
                for worker in list(self.workers.values()):
                    self._tend(worker)
        finally:
            for worker in list(self.workers.values()):
                self._remove(worker)

    def _add_workers(self) -> None:
        counts, limits = self.jobs.counts(), self._settings["workers"]
        demand = math.ceil((counts["IN_QUEUE"] + counts["IN_PROGRESS"]) / self._settings["scaling"]["requestCount"])
        for _ in range(min(max(demand, limits["min"]), limits["max"]) - len(self.workers)):
            worker = Worker(max(time.monotonic(), self._no_boot_before) + self._boot_seconds)
            self.workers[worker.id] = worker

    def _tend(self, worker: Worker) -> None:
        now = time.monotonic()
        busy = worker.id in self.jobs.busy_workers()
        if busy or not worker.has_polled:
            worker.last_busy = now
        if worker.process is None:
            if now >= worker.starts_at:
                with self._log(worker).open("ab") as log:
                    home = self._folder / "homes" / worker.id
                    worker.process = start_child("devstack.runpod.worker", self._environment(worker), home, log)
        elif worker.process.poll() is not None:
            if not worker.has_polled:
                self._no_boot_before = now + _PAUSE_AFTER_FAILED_BOOT
                logger.warning("A worker died while booting: %s", self._log(worker).read_text()[-600:].strip())
            self._remove(worker)
        elif not busy and (worker.retiring or now - worker.last_busy > _IDLE_SECONDS):
            self._remove(worker)

    def _remove(self, worker: Worker) -> None:
        if worker.process:
            end_child(worker.process)
        self.jobs.lose_worker(worker.id)
        del self.workers[worker.id]

    def _log(self, worker: Worker) -> Path:
        return self._folder / f"{worker.id}.log"

    def _environment(self, worker: Worker) -> dict[str, str]:
        """No AWS credentials: a worker has only the URLs in its jobs."""
        host = self._url.rpartition("/v2/")[0]
        return {
            **self._settings["env"],
            "PAGEFLEET_IMAGE": "checkout",
            "RUNPOD_POD_ID": worker.id,
            "RUNPOD_AI_API_KEY": WORKER_KEY,
            # The SDK fills in the $ names, and appends to the query.
            "RUNPOD_WEBHOOK_GET_JOB": f"{self._url}/job-take/$ID?gpu=none",
            "RUNPOD_WEBHOOK_POST_OUTPUT": f"{self._url}/job-done/$RUNPOD_POD_ID/$ID?gpu=none",
            "RUNPOD_WEBHOOK_PING": f"{self._url}/ping/$RUNPOD_POD_ID?gpu=none",
            "RUNPOD_ENDPOINT_BASE_URL": f"{host}/v2",
            "RUNPOD_API_BASE_URL": host,
            "RUNPOD_SKIP_AUTO_SYSTEM_CHECKS": "true",
            "RUNPOD_SKIP_GPU_CHECK": "true",
            "HF_HUB_OFFLINE": "1",
        }
