"""A burst of pages on one endpoint, in virtual time, with modelled RunPod and workers and the real controller."""

import heapq
import math
import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from devstack.runpod.platform import Delays
from lambdas.scaling.controller import ScalingController
from lambdas.scaling.state import FleetState, WorkerReport
from pagefleet.cloud.runpod import ListedWorker
from pagefleet.config import FleetConfig

IDLE_SECONDS = 5
# RunPod keeps this many hosts beyond the worker limit, and each pulls the image when it is assigned.
SPARE_HOSTS = 2
# From a page's end to its result being counted, and from a dispatch request to its pages reaching RunPod.
REPORT_SECONDS = 3
DISPATCH_SECONDS = 3
SUBMITS_PER_SECOND = 40
SWEEP_SECONDS = 60
_EPOCH = 1_000_000_000


@dataclass
class Worker:
    id: str
    started: float
    ready: bool = False
    running: int = 0
    held: deque[float] = field(default_factory=deque)
    """When each of the pages that wait for a slot was taken."""
    idle_since: float = 0
    pages: int = 0


@dataclass
class Outcome:
    finish: float = 0
    billed: float = 0
    wasted: float = 0
    """Billed to workers that got no page."""
    most_booting: int = 0
    management_calls: int = 0
    ready: list[tuple[float, int]] = field(default_factory=lambda: [(0, 0)])

    @property
    def peak(self) -> tuple[float, int]:
        """When the fleet first had its greatest size, and that size."""
        return max(self.ready, key=lambda point: point[1])


class Ideal:
    """Every page is at RunPod from the start, and a boot begins the moment that demand and the limits allow it."""

    def __init__(
        self, fleet: FleetConfig, pages: int, boot_seconds: float, page_seconds: float, delays: Delays
    ) -> None:
        self.fleet, self.boot_seconds, self._page_seconds, self._delays = fleet, boot_seconds, page_seconds, delays
        self.now = 0.0
        self.queued = self.at_runpod = self.unread = pages
        self.workers: list[Worker] = []
        self.outcome = Outcome()
        self.reserve = 0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._random = random.Random(0)
        self._starting = 0
        # The hosts with no container, and when each has the image. The endpoint starts idle, with a worker limit of 1.
        self.spares = {f"worker-{next(self._order)}": 0.0 for _ in range(1 + SPARE_HOSTS)}

    def run(self) -> Outcome:
        self.begin()
        while self._events:
            self.now, _, event = heapq.heappop(self._events)
            event()
        assert not self.unread
        assert not self.workers
        return self.outcome

    def begin(self) -> None:
        self.scale()

    def worker_limit(self) -> int:
        return min(self.fleet.max_workers, sum(worker.ready for worker in self.workers) + self.fleet.max_parallel_boots)

    def page_read(self, worker: Worker, seconds: float) -> None:
        self.outcome.finish = self.now

    def after(self, seconds: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))

    def scale(self) -> None:
        """RunPod's REQUEST_COUNT policy. A boot that has begun runs to its end, and is billed."""
        room = self.worker_limit() + SPARE_HOSTS - len(self.workers)
        while len(self.spares) > max(0, room):
            self.spares.popitem()
        while len(self.spares) < room:
            self.spares[f"worker-{next(self._order)}"] = self.now + self._delays.pull
            self.after(self._delays.pull, self.scale)
        while self._starting < self._may_start():
            self._starting += 1
            self.after(self._delays.start, self._start)

    def _may_start(self) -> int:
        missing = min(self.worker_limit(), math.ceil(self.at_runpod / self.fleet.pages_per_worker)) - len(self.workers)
        return missing and min(missing, sum(ready <= self.now for ready in self.spares.values()))

    def _start(self) -> None:
        self._starting -= 1
        if self._may_start() > 0:
            name = min(self.spares, key=self.spares.__getitem__)
            del self.spares[name]
            self._boot(Worker(name, self.now))
            self.outcome.most_booting = max(self.outcome.most_booting, sum(not one.ready for one in self.workers))

    def _boot(self, worker: Worker) -> None:
        def become_ready() -> None:
            worker.ready = True
            self._note_size()
            self.feed(worker)
            self.scale()

        self.workers.append(worker)
        self.after(self.boot_seconds, become_ready)

    def feed(self, worker: Worker) -> None:
        slots = self.fleet.pages_per_worker
        while self.queued and worker.running + len(worker.held) < slots + self.reserve:
            self.queued -= 1
            worker.held.append(self.now)
        while worker.held and worker.running < slots:
            self._read(worker, worker.held.popleft())
        if not worker.running and worker.idle_since < worker.started + self.boot_seconds:
            since = worker.idle_since = self.now
            self.after(IDLE_SECONDS, lambda: self._stop_if_idle(worker, since))

    def _read(self, worker: Worker, taken: float) -> None:
        def done() -> None:
            worker.running, worker.pages = worker.running - 1, worker.pages + 1
            self.at_runpod, self.unread = self.at_runpod - 1, self.unread - 1
            self.page_read(worker, self.now - taken)
            self.feed(worker)

        worker.running, worker.idle_since = worker.running + 1, 0
        self.after(self._page_seconds * self._random.uniform(0.5, 1.5), done)

    def _stop_if_idle(self, worker: Worker, since: float) -> None:
        if worker.idle_since == since and not worker.running:
            self.workers.remove(worker)
            self.spares = {worker.id: self.now} | self.spares
            self.outcome.billed += self.now - worker.started
            self.outcome.wasted += 0 if worker.pages else self.now - worker.started
            self._note_size()

    def _note_size(self) -> None:
        self.outcome.ready.append((self.now, sum(worker.ready for worker in self.workers)))


class Controlled(Ideal):
    """As pagefleet works: pages wait in SQS, results arrive with a delay, and dispatch sets the worker limit."""

    def __init__(
        self, fleet: FleetConfig, pages: int, boot_seconds: float, page_seconds: float, delays: Delays
    ) -> None:
        super().__init__(fleet, pages, boot_seconds, page_seconds, delays)
        self.queued = self.at_runpod = self._in_flight = 0
        self.reserve = fleet.pages_held - fleet.pages_per_worker
        self._backlog, self._worker_limit, self._cycle_is_due = pages, 1, False
        self._state = FleetState()
        self._reports: dict[str, WorkerReport] = {}

    def begin(self) -> None:
        if self._backlog + self._in_flight:
            self._wake()
            self.after(SWEEP_SECONDS, self.begin)

    def worker_limit(self) -> int:
        return self._worker_limit

    def page_read(self, worker: Worker, seconds: float) -> None:
        written_at = _EPOCH + self.now

        def collect() -> None:
            report = self._reports.get(worker.id) or WorkerReport(
                id=worker.id, result_at=0, boot_seconds=self.boot_seconds
            )
            report.result_at, report.pages, report.seconds = written_at, report.pages + 1, report.seconds + seconds
            self._reports[worker.id] = report
            self._in_flight -= 1
            self.outcome.finish = self.now
            self._wake()

        self.after(REPORT_SECONDS, collect)

    def _wake(self) -> None:
        if not self._cycle_is_due:
            self._cycle_is_due = True
            self.after(DISPATCH_SECONDS, self._dispatch)

    def _dispatch(self) -> None:
        self._cycle_is_due = False
        controller = ScalingController(
            self.fleet, self._state, _Controls(self), 1, self._in_flight, lambda: _EPOCH + self.now
        )
        room = min(self._backlog, controller.run(self._in_flight + self._backlog) - self._in_flight)
        pages = max(0, min(room, SUBMITS_PER_SECOND * DISPATCH_SECONDS))
        self._backlog, self._in_flight = self._backlog - pages, self._in_flight + pages
        self.queued, self.at_runpod = self.queued + pages, self.at_runpod + pages
        for worker in self.workers:
            if worker.ready:
                self.feed(worker)
        self.scale()
        if room > pages:
            self._wake()


@dataclass
class _Controls:
    run: Controlled

    def workers(self) -> Sequence[ListedWorker]:
        self.run.outcome.management_calls += 1
        running = [
            ListedWorker(id=worker.id, status="RUNNING", startedAt=datetime.fromtimestamp(_EPOCH + worker.started, UTC))
            for worker in self.run.workers
        ]
        return running + [
            ListedWorker(id=name, status="IDLE" if ready <= self.run.now else "INITIALIZING", startedAt=None)
            for name, ready in self.run.spares.items()
        ]

    def reports(self) -> Sequence[WorkerReport]:
        return list(self.run._reports.values())

    def set_worker_limit(self, workers: int) -> None:
        self.run.outcome.management_calls += 1
        assert workers >= len(self.run.workers), "RunPod may have removed a busy worker"
        self.run._worker_limit = workers

    def save(self, state: FleetState) -> None:
        pass
