"""The stack in virtual time. The real handlers run in this process under their roles, and the workers are scripted."""

import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from unittest.mock import patch

import httpx
import time_machine

from devstack.aws.credentials import aws_session
from devstack.aws.functions import function_environment
from devstack.aws.runtime import Context
from devstack.stack import build_stack
from devstack.template import ACCOUNT, REGION, name_in
from lambdas.environment import services
from pagefleet.jobs import UNFINISHED
from pagefleet.tasks import WorkerConfig
from tests.support.files import pdf, sheet

SLIP = sheet("Print", size=(60, 40))


class InlineFunction:
    """What a handler raises fails the test."""

    allows_loops = False

    def __init__(self, name, properties, aws_url, _folder):
        self.name, self.role = name, name_in(properties["Role"])
        self.arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"
        self.environment = function_environment(name, properties, aws_url)
        self.module = import_module(properties["Handler"].rpartition(".")[0])
        self._usual = getattr(self.module, "services", None)
        if self._usual:
            self.restart()

    def restart(self, **changes):
        self.environment |= changes
        with patch.dict(os.environ, self.environment), patch("boto3.Session", return_value=aws_session(self.role)):
            own = services.__wrapped__()
        self.module.services = lambda: own

    def invoke(self, event, trace=None):
        context = Context(time.time() + 60, self.arn, self.name, "512")
        if self._usual:
            return self.module.handler(event, context)
        with patch.dict(os.environ, self.environment):
            return self.module.handler(event, context)

    def close(self):
        if self._usual:
            self.module.services = self._usual


@dataclass
class ScriptedWorker:
    config: WorkerConfig
    image: str
    started: float
    boot_seconds: float
    crashes: bool
    pages: list = field(default_factory=list)  # Each job, when it began and how long it takes.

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
    started: list = field(default_factory=list)
    ended_busy: int = 0
    read: list = field(default_factory=list)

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
            if script is None or script.booting or script.crashes:
                continue
            worker.has_polled = True
            for job, began, seconds in list(script.pages):
                if began + seconds <= time.time():
                    script.pages.remove((job, began, seconds))
                    endpoint.jobs.report(worker.id, job["id"], self._finish(worker, job["input"], seconds, http))
            room = 0 if worker.retiring else script.config.model.fleet.pages_per_worker - len(script.pages)
            script.pages += [(job, time.time(), self.page_seconds) for job in endpoint.jobs.take(worker.id, room, 0)]

    def _finish(self, worker, task, seconds, http):
        script = worker.process
        if task["settings"]["engine"] != script.config.model.engine:
            return {"error": "fleet_trouble: this worker runs another engine"}
        self.read.append((task["job_id"], task["page"]))
        diagnostics = {
            "worker_id": worker.id,
            "worker_image": script.image,
            "worker_config": script.config.model.config_id,
            "worker_boot_seconds": script.boot_seconds,
            "seconds": seconds,
            "served_context_tokens": script.config.model.ctx,
            "server_load": {"cache_use": 0.25, "running": len(script.pages), "waiting": 0},
        }
        result = {"page": task["page"], "status": "ok", "model": script.config.name, "diagnostics": diagnostics}
        if self.failure:
            result |= {"status": "failed", "reasons": [{"code": self.failure, "message": "Scripted."}]}
        http.put(task["result_url"], json={"job_id": task["job_id"], "result": result}).raise_for_status()
        return {"output": {}}


class World:
    def __init__(self, stack, workers, clock, http):
        self.stack, self.workers, self.clock, self.http = stack, workers, clock, http
        self.runpod = stack.runpod
        self.most_booting = self.most_workers = 0
        self._next_sweep = time.time() + 60

    @property
    def endpoint(self):
        (endpoint,) = self.runpod.endpoints.values()
        return endpoint

    def function(self, name):
        return next(one for one in self.stack.functions.values() if one.module.__name__ == f"lambdas.{name}")

    def api(self, method, path, **options):
        headers = {"authorization": f"Bearer {self.stack.api_key}"}
        return (
            self.http.request(method, self.stack.api_url + path, headers=headers, **options).raise_for_status().json()
        )

    def send(self, pages, **options):
        return self.api("POST", "/v1/jobs", params={"filename": "a.pdf", **options}, content=pdf(*[SLIP] * pages))["id"]

    def job(self, job_id):
        return self.api("GET", f"/v1/jobs/{job_id}")

    def document(self, job_id):
        return json.loads(self.http.get(self.job(job_id)["files"]["document.json"]).content)

    def fleet(self):
        return self.api("GET", "/v1/fleets")["fleets"][0]

    def settle(self):
        """Deliver every message that is due, in no time at all."""
        busy = True
        while busy:
            busy = False
            for poller in self.stack.pollers:
                self.clock.shift(0.002)
                if messages := poller.receive():
                    poller.deliver(messages)
                    self._tick()
                    busy = True

    def run(self, seconds, until=lambda: False, step=5):
        """Returns whether `until` came true."""
        end = time.time() + seconds
        self.settle()
        self._work()
        while not (done := until()) and time.time() < end:
            self.clock.shift(step)
            self._tick()
            self._work()
            if time.time() >= self._next_sweep:
                self._next_sweep = time.time() + 60
                self.stack.schedules[0].fire()
            self.settle()
            self._work()
        return done

    def finish(self, *jobs, within=1200, step=5):
        waiting = list(jobs)

        def all_done():
            while waiting and self.job(waiting[-1])["status"] not in UNFINISHED:
                waiting.pop()
            return not waiting

        assert self.run(within, all_done, step), self.fleet()
        return [self.job(job)["status"] for job in jobs]

    def _work(self):
        for endpoint in self.runpod.endpoints.values():
            self.workers.work(endpoint, self.http)

    def _tick(self):
        self.runpod.tick()
        for endpoint in self.runpod.endpoints.values():
            running = [worker.process for worker in endpoint.workers.values() if worker.process]
            self.most_workers = max(self.most_workers, len(running))
            self.most_booting = max(self.most_booting, sum(worker.booting for worker in running))


@contextmanager
def open_world(config, folder):
    workers = Workers()
    with (
        time_machine.travel(time.time(), tick=False) as clock,
        build_stack(config, folder, InlineFunction, workers, print) as stack,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):
        stack.gate.long_polls = False
        stack.runpod.platform.idle_seconds = 5
        yield World(stack, workers, clock, http)
        assert stack.gate.denied == []
