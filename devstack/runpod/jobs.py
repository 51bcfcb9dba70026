"""One endpoint's jobs, from the queue to their deletion."""

import threading
import time
import uuid
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_KEPT_SECONDS = 1800
_DEFAULT_TTL_MS = 86_400_000


@dataclass
class Job:
    input: dict[str, Any]
    execution_seconds: float
    submitted: float
    deleted_at: float
    id: str = field(default_factory=lambda: f"{uuid.uuid4()}-u1")
    status: str = "IN_QUEUE"
    worker: str | None = None
    started: float | None = None
    ended: float | None = None
    cancelled_at: float | None = None
    """When a cancel that was asked for takes effect."""
    retries: int = 0
    result: dict[str, Any] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        view = {"id": self.id, "status": self.status, **self.result}
        if self.started is not None:
            view |= {"workerId": self.worker, "delayTime": round((self.started - self.submitted) * 1000)}
            if self.ended is not None:
                view["executionTime"] = round((self.ended - self.started) * 1000)
        return view | ({"retries": self.retries} if self.retries else {})


class JobQueue:
    def __init__(self, timeout_ms: int, clock: Callable[[], float] = time.time) -> None:
        self._timeout_ms, self._clock = timeout_ms, clock
        self._changed = threading.Condition()
        self._jobs: dict[str, Job] = {}
        # Finished jobs are kept separately, in order of expiry, so that a tick does not have to scan them.
        self._ended: OrderedDict[str, Job] = OrderedDict()
        self._ended_counts: Counter[str] = Counter()
        self._to_stop: dict[str, list[str]] = defaultdict(list)

    def submit(self, job_input: dict[str, Any], policy: dict[str, Any]) -> dict[str, Any]:
        now = self._clock()
        execution, ttl = policy.get("executionTimeout", self._timeout_ms), policy.get("ttl", _DEFAULT_TTL_MS)
        job = Job(job_input, execution / 1000, now, now + ttl / 1000)
        with self._changed:
            self._jobs[job.id] = job
            self._changed.notify_all()
            return job.describe()

    def status(self, job_id: str) -> dict[str, Any] | None:
        with self._changed:
            job = self._jobs.get(job_id) or self._ended.get(job_id)
            return job.describe() if job else None

    def counts(self) -> Counter[str]:
        with self._changed:
            return Counter(job.status for job in self._jobs.values()) + self._ended_counts

    def busy_workers(self) -> set[str | None]:
        with self._changed:
            return {job.worker for job in self._with_status("IN_PROGRESS")}

    def slow_cancels(self) -> int:
        with self._changed:
            return sum(job.cancelled_at is not None for job in self._jobs.values())

    def longest_wait(self) -> float:
        with self._changed:
            return max((self._clock() - job.submitted for job in self._with_status("IN_QUEUE")), default=0)

    def lose(self, job_id: str) -> None:
        """Forget the job, as when RunPod's queue fails."""
        with self._changed:
            self._jobs.pop(job_id, None)
            if job := self._ended.pop(job_id, None):
                self._ended_counts[job.status] -= 1

    def purge(self) -> int:
        with self._changed:
            return len([self._jobs.pop(job.id) for job in self._with_status("IN_QUEUE")])

    def cancel(self, job_id: str, seconds_if_running: float = 0) -> float:
        """Returns how long it takes until the job is over."""
        with self._changed:
            job = self._jobs.get(job_id)
            if job and job.status == "IN_PROGRESS" and seconds_if_running:
                job.cancelled_at = job.cancelled_at or self._clock() + seconds_if_running
                return max(0, job.cancelled_at - self._clock())
            if job:
                self._interrupt(job, "CANCELLED", {})
            return 0

    def take(
        self, worker: str, most: int, wait_seconds: float, may_take: Callable[[], bool] = lambda: True
    ) -> list[dict[str, Any]]:
        with self._changed:
            self._changed.wait_for(lambda: may_take() and self._with_status("IN_QUEUE"), wait_seconds)
            jobs = self._with_status("IN_QUEUE")[:most] if may_take() else []
            for job in jobs:
                job.status, job.worker, job.started = "IN_PROGRESS", worker, self._clock()
            return [{"id": job.id, "input": job.input} for job in jobs]

    def report(self, worker: str, job_id: str, body: dict[str, Any]) -> None:
        with self._changed:
            job = self._jobs.get(job_id)
            if job and (job.status, job.worker) == ("IN_PROGRESS", worker) and body.get("status") != "IN_PROGRESS":
                result: dict[str, Any] = {key: body[key] for key in ("output", "error") if key in body}
                self._end(job, "FAILED" if body.get("error") else "COMPLETED", result)

    def jobs_to_stop(self, worker: str, wait_seconds: float) -> list[str]:
        with self._changed:
            self._changed.wait_for(lambda: self._to_stop[worker], wait_seconds)
            return self._to_stop.pop(worker, [])

    def lose_worker(self, worker: str) -> None:
        """Requeue the worker's jobs. A job that was already requeued once fails."""
        with self._changed:
            self._to_stop.pop(worker, None)
            for job in self._with_status("IN_PROGRESS"):
                if job.worker == worker and job.retries:
                    self._end(job, "FAILED", {"error": "job timed out after 1 retries"})
                elif job.worker == worker:
                    job.status, job.started, job.retries = "IN_QUEUE", None, 1
            self._changed.notify_all()

    def enforce_time_limits(self) -> None:
        now = self._clock()
        with self._changed:
            for job in list(self._jobs.values()):
                if now > job.deleted_at:
                    self._interrupt(job, "CANCELLED", {})
                    self.lose(job.id)
                elif job.cancelled_at is not None and now >= job.cancelled_at:
                    self._interrupt(job, "CANCELLED", {})
                elif job.started is not None and job.ended is None and now - job.started > job.execution_seconds:
                    self._interrupt(job, "FAILED", {"error": "executionTimeout exceeded"})
            while (oldest := next(iter(self._ended.values()), None)) and now > oldest.deleted_at:
                self.lose(oldest.id)

    def _with_status(self, status: str) -> list[Job]:
        return [job for job in self._jobs.values() if job.status == status]

    def _interrupt(self, job: Job, status: str, result: dict[str, Any]) -> None:
        if job.status == "IN_PROGRESS" and job.worker:
            self._to_stop[job.worker].append(job.id)
        self._end(job, status, result)

    def _end(self, job: Job, status: str, result: dict[str, Any]) -> None:
        job.status, job.result, job.ended = status, result, self._clock()
        job.deleted_at = job.ended + _KEPT_SECONDS
        self._ended[job.id] = self._jobs.pop(job.id)
        self._ended_counts[status] += 1
        self._changed.notify_all()
