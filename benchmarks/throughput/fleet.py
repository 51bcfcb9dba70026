"""GPU workers that take jobs as RunPod's SDK does. They start and stop as the fake RunPod's autoscaler decides."""

import json
import random
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from benchmarks.throughput import costs
from benchmarks.throughput.functions import Functions
from devstack.runpod.endpoint import Worker
from devstack.runpod.platform import Delays
from devstack.simulation.scheduler import ThreadPool
from devstack.simulation.stack import MemoryStack
from devstack.simulation.workers import Task, tasks_of
from devstack.simulation.world import World
from pagefleet.config import FleetConfig

# The SDK sleeps for a second whenever its worker is full.
_FULL_SECONDS = 1
_TAKE_SECONDS = 0.1


class Fleet:
    def __init__(self, world: World[MemoryStack], functions: Functions, config: FleetConfig) -> None:
        self._world, self._scheduler, self._meter, self._config = world, functions.scheduler, functions.meter, config
        self._random = random.Random(1)
        self.page_seconds = config.pages_per_worker / costs.PAGES_A_SECOND
        self.pages_read = 0
        self.seconds_of: dict[str, float] = {}
        """How long the last page of each job was in its worker."""
        self._reading, self._slot_seconds, self._counted_at = 0, 0.0, self._scheduler.now
        world.runpod.platform.delays = Delays()
        self._scheduler.spawn(self._autoscale)

    def slot_seconds(self, more_reading: int = 0) -> float:
        """The time for which GPU slots have been busy, summed."""
        self._slot_seconds += self._reading * (self._scheduler.now - self._counted_at)
        self._reading, self._counted_at = self._reading + more_reading, self._scheduler.now
        return self._slot_seconds

    def _autoscale(self) -> None:
        while True:
            self._world.runpod.tick()
            for worker in self._world.endpoint.workers.values():
                if not worker.has_polled and not worker.process.booting:
                    worker.has_polled = True
                    self._scheduler.spawn(partial(self._take_jobs, worker))
            self._scheduler.sleep(0.5)

    def _take_jobs(self, worker: Worker) -> None:
        jobs, slots = self._world.endpoint.jobs, ThreadPool(self._scheduler, self._config.pages_per_worker)
        pages, held = ThreadPool(self._scheduler, self._config.pages_held), set[str]()

        def run(job: dict[str, Any]) -> None:
            for page in [pages.submit(self._read, worker, slots, task) for task in tasks_of(job)]:
                page.result()
            self._scheduler.sleep(costs.CALL_SECONDS["runpod"])
            jobs.report(worker.id, job["id"], {"output": {}})
            held.remove(job["id"])

        while worker is self._world.endpoint.workers.get(worker.id):
            room = self._config.jobs_held - len(held)
            self._scheduler.sleep(_TAKE_SECONDS if room else _FULL_SECONDS)
            for job in jobs.take(worker.id, room, 0) if room and worker.takes_jobs else ():
                held.add(job["id"])
                self._scheduler.spawn(partial(run, job))

    def _read(self, worker: Worker, slots: ThreadPool, task: Task) -> None:
        began, seconds = self._scheduler.now, self.page_seconds * self._random.uniform(0.5, 1.5)
        self._scheduler.sleep(costs.WORKER_TRANSFER_SECONDS)
        slots.submit(self._use_slot, seconds).result()
        self._scheduler.sleep(costs.WORKER_TRANSFER_SECONDS)
        diagnostics = {"worker_id": worker.id, "worker_boot_seconds": worker.process.boot_seconds, "seconds": seconds}
        result = {"page": task["page"], "status": "ok", "text": "Text", "model": "ocr", "diagnostics": diagnostics}
        where = parse_qs(urlsplit(task["result_url"]).query)
        content = json.dumps({"job_id": task["job_id"], "result": result}).encode()
        self._world.stack.s3.put_object(where["bucket"][0], where["key"][0], content)
        self._meter.units.update(["S3 reads", "S3 writes and listings", "SQS requests"])
        self.pages_read += 1
        self.seconds_of[task["job_id"]] = self._scheduler.now - began

    def _use_slot(self, seconds: float) -> None:
        self.slot_seconds(+1)
        self._scheduler.sleep(seconds)
        self.slot_seconds(-1)
