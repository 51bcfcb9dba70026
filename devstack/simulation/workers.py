"""Scripted workers, which follow the real handler's protocol but do no OCR. A page's text is the hash of its file."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx

from devstack.runpod.endpoint import Endpoint, Worker
from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.worker import PUT_HEADERS, WorkerError, WorkerErrorCode

Task = dict[str, Any]
"""A PageTask, as JSON."""
Fate = Literal[
    "expired", "fails", "times out", "kills", "garbage", "no result", "lost", "lost after its result", "twice"
]
"""A fault to inject when a page ends. See `Workers._end`."""


def text_of(page_file: bytes) -> str:
    return f"Text of {hashlib.sha256(page_file).hexdigest()}"


def tasks_of(job: dict[str, Any]) -> list[Task]:
    return list(job["input"].get("pages", [job["input"]]))


@dataclass
class HeldPage:
    """A page of a RunPod job that a worker has taken."""

    job: dict[str, Any]
    task: Task
    seconds: float
    began: float | None = None
    text: str | None = None


@dataclass
class ScriptedWorker:
    config: WorkerConfig
    image: str
    started: float
    boot_seconds: float
    crashes: bool
    pages: list[HeldPage] = field(default_factory=list)

    @property
    def booting(self) -> bool:
        return time.time() < self.started + self.boot_seconds

    def poll(self) -> int | None:
        return 1 if self.crashes and not self.booting else None


@dataclass
class Workers:
    """The containers of a fake RunPod account. A test sets these fields to script them, and reads what they did."""

    boot_seconds: float = 60
    page_seconds: float = 20
    crash: bool = False
    failure: str | None = None  # The reason code that every page fails with.
    failing_job: str | None = None  # Or only the pages of this job.
    poison: set[str] = field(default_factory=set)  # The texts of pages that crash their worker.
    fate: Callable[[Task], Fate | None] = lambda task: None
    more: dict[str, Any] = field(default_factory=dict)  # Extra fields for every result.
    more_for: Callable[[Task], dict[str, Any]] = lambda task: {}  # Extra fields for one page's result.
    started: list[ScriptedWorker] = field(default_factory=list)
    ended_busy: int = 0  # How many workers were stopped while they held pages.
    read: list[tuple[str, int]] = field(default_factory=list)  # The job and page of each result that was written.

    def seconds_for_a_page(self) -> float:
        return self.page_seconds

    def start(self, endpoint_url: str, worker_id: str, environment: dict[str, str]) -> ScriptedWorker:
        config = WorkerConfig.model_validate_json(environment["PAGEFLEET_WORKER"])
        worker = ScriptedWorker(config, environment["PAGEFLEET_IMAGE"], time.time(), self.boot_seconds, self.crash)
        self.started.append(worker)
        return worker

    def end(self, worker_id: str, container: ScriptedWorker, *, failed_boot: bool) -> None:
        self.ended_busy += bool(container.pages)

    def work(self, endpoint: Endpoint, http: httpx.Client) -> None:
        """Let each booted worker finish the pages that are due, and take new ones."""
        for worker in list(endpoint.workers.values()):
            script = worker.process
            if script.booting or script.crashes:
                continue
            worker.has_polled = True
            stopped = endpoint.jobs.jobs_to_stop(worker.id, 0)
            script.pages = [held for held in script.pages if held.job["id"] not in stopped]
            for held in list(script.pages):
                if held.began is not None and held.began + held.seconds <= time.time() and not script.crashes:
                    script.pages.remove(held)
                    self._end(endpoint, worker, held, http)
            room = script.config.model.fleet.jobs_per_worker - len({held.job["id"] for held in script.pages})
            for job in endpoint.jobs.take(worker.id, room if worker.takes_jobs else 0, 0):
                script.pages += [HeldPage(job, task, self.seconds_for_a_page()) for task in tasks_of(job)]
            self._begin(script, http)

    def _begin(self, script: ScriptedWorker, http: httpx.Client) -> None:
        """Start the worker's pages in order. A page to be read in isolation waits to be first, and blocks the rest."""
        for position, held in enumerate(script.pages):
            isolation_url = held.task["turn_url"]
            if script.crashes or (isolation_url and position):
                return
            if held.began is None:
                page_file = http.get(held.task["page_url"])
                held.began, held.text = time.time(), text_of(page_file.content) if page_file.is_success else None
                if isolation_url:
                    http.put(isolation_url, headers=PUT_HEADERS)
                script.crashes = held.text in self.poison
            if isolation_url:
                return

    def _end(self, endpoint: Endpoint, worker: Worker, held: HeldPage, http: httpx.Client) -> None:
        job_id, fate = held.job["id"], self.fate(held.task)
        report: dict[str, object] = {"output": {}}
        if held.task["settings"]["engine"] != worker.process.config.model.engine:
            report = {"error": str(WorkerError(WorkerErrorCode.WRONG_ENGINE, "this worker runs another engine"))}
        elif not held.text or fate == "expired":
            report = {"error": "fleet_trouble: this worker cannot have the page"}
        elif fate == "fails":
            report = {"error": f"Traceback with {held.task['page_url']}"}
        elif fate == "times out":
            report = {"error": "executionTimeout exceeded"}
        elif fate == "kills":
            worker.process.crashes = True
            return
        elif fate == "garbage":
            http.put(held.task["result_url"], content=b'{"job_id": ', headers=PUT_HEADERS)
        elif fate not in ("no result", "lost"):
            for _ in range(2 if fate == "twice" else 1):
                self._put_result(worker, held, http)
        if fate in ("lost", "lost after its result"):
            endpoint.jobs.lose(job_id)
        _report_after_the_last_page(endpoint, worker, held, report)

    def _put_result(self, worker: Worker, held: HeldPage, http: httpx.Client) -> None:
        script, task = worker.process, held.task
        self.read.append((task["job_id"], task["page"]))
        diagnostics = {
            "worker_id": worker.id,
            "worker_image": script.image,
            "worker_config": script.config.model.config_id,
            "worker_boot_seconds": script.boot_seconds,
            "seconds": held.seconds,
            "finished_at": time.time(),
            "served_context_tokens": script.config.model.ctx,
            "server_load": {"cache_use": 0.25, "running": len(script.pages), "waiting": 0},
        }
        result = {"page": task["page"], "status": "ok", "text": held.text, "model": script.config.name}
        if self.failure and self.failing_job in (None, task["job_id"]):
            result |= {"status": "failed", "text": "", "reasons": [{"code": self.failure, "message": "Scripted."}]}
        result |= {"diagnostics": diagnostics, **self.more, **self.more_for(task)}
        stored = {"job_id": task["job_id"], "result": result}
        http.put(task["result_url"], json=stored, headers=PUT_HEADERS)


def _report_after_the_last_page(endpoint: Endpoint, worker: Worker, held: HeldPage, report: dict[str, object]) -> None:
    if "error" in report:
        held.job.setdefault("failure", report)
    if not any(other.job is held.job for other in worker.process.pages):
        endpoint.jobs.report(worker.id, held.job["id"], held.job.get("failure", report))
