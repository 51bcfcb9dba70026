"""Workers that keep the handler's contract but read nothing. A page's text is the hash of its file."""

import hashlib
import time
from dataclasses import dataclass, field

from pagefleet.config.worker import WorkerConfig
from pagefleet.schemas.worker import PUT_HEADERS, WorkerError, WorkerErrorCode


def text_of(page_file):
    return f"Text of {hashlib.sha256(page_file).hexdigest()}"


@dataclass
class Held:
    job: dict
    seconds: float
    began: float | None = None
    text: str | None = None

    @property
    def task(self):
        return self.job["input"]


@dataclass
class ScriptedWorker:
    config: WorkerConfig
    image: str
    started: float
    boot_seconds: float
    crashes: bool
    pages: list = field(default_factory=list)

    @property
    def booting(self):
        return time.time() < self.started + self.boot_seconds

    def poll(self):
        return 1 if self.crashes and not self.booting else None


@dataclass
class Workers:
    boot_seconds: float = 60
    page_seconds: float = 20
    crash: bool = False
    failure: str | None = None  # The reason code that every page fails with.
    failing_job: str | None = None  # Or only the pages of this job.
    poison: set = field(default_factory=set)  # The texts of pages that kill their worker.
    fate: object = lambda task: None  # See _end.
    more: dict = field(default_factory=dict)  # Further fields for every result.
    more_for: object = lambda task: {}  # And for some.
    started: list = field(default_factory=list)
    ended_busy: int = 0
    read: list = field(default_factory=list)

    def seconds_for_a_page(self):
        return self.page_seconds

    def start(self, _url, _worker_id, environment):
        config = WorkerConfig.model_validate_json(environment["PAGEFLEET_WORKER"])
        worker = ScriptedWorker(config, environment["PAGEFLEET_IMAGE"], time.time(), self.boot_seconds, self.crash)
        self.started.append(worker)
        return worker

    def end(self, _worker_id, container, *, failed_boot):
        self.ended_busy += bool(container.pages)

    def work(self, endpoint, http):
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
            room = script.config.model.fleet.pages_per_worker - len(script.pages) if worker.takes_jobs else 0
            script.pages += [Held(job, self.seconds_for_a_page()) for job in endpoint.jobs.take(worker.id, room, 0)]
            self._begin(script, http)

    def _begin(self, script, http):
        for place, held in enumerate(script.pages):
            alone = held.task["turn_url"]
            if script.crashes or (alone and place):
                return
            if held.began is None:
                page_file = http.get(held.task["page_url"])
                held.began, held.text = time.time(), text_of(page_file.content) if page_file.is_success else None
                if alone:
                    http.put(alone, headers=PUT_HEADERS)
                script.crashes = held.text in self.poison
            if alone:
                return

    def _end(self, endpoint, worker, held, http):
        job_id, fate = held.job["id"], self.fate(held.task)
        report = {"output": {}}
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
        endpoint.jobs.report(worker.id, job_id, report)

    def _put_result(self, worker, held, http):
        script, task = worker.process, held.task
        self.read.append((task["job_id"], task["page"]))
        diagnostics = {
            "worker_id": worker.id,
            "worker_image": script.image,
            "worker_config": script.config.model.config_id,
            "worker_boot_seconds": script.boot_seconds,
            "seconds": held.seconds,
            "served_context_tokens": script.config.model.ctx,
            "server_load": {"cache_use": 0.25, "running": len(script.pages), "waiting": 0},
        }
        result = {"page": task["page"], "status": "ok", "text": held.text, "model": script.config.name}
        if self.failure and self.failing_job in (None, task["job_id"]):
            result |= {"status": "failed", "text": "", "reasons": [{"code": self.failure, "message": "Scripted."}]}
        stored = {"job_id": task["job_id"], "result": {**result, "diagnostics": diagnostics, **self.more}}
        stored["result"] |= self.more_for(task)
        http.put(task["result_url"], json=stored, headers=PUT_HEADERS)
