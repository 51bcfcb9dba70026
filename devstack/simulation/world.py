"""The stack in virtual time. The real handlers run in this process under their roles, and the workers are scripted."""

import json
import os
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from unittest.mock import patch

import httpx
import time_machine

from devstack.aws.credentials import aws_session
from devstack.aws.functions import InvocationError, function_environment
from devstack.aws.runtime import Context
from devstack.runpod.platform import RECORDED
from devstack.samples.files import pdf, sheet
from devstack.simulation.workers import Workers
from devstack.stack import build_stack
from devstack.template import ACCOUNT, REGION, name_in
from lambdas.services import services
from pagefleet.schemas.jobs import UNFINISHED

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

    def session(self):
        return aws_session(self.role)

    def restart(self, **changes):
        self.environment |= changes
        with patch.dict(os.environ, self.environment), patch("boto3.Session", return_value=self.session()):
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


class World:
    def __init__(self, stack, workers, clock, http):
        self.stack, self.workers, self.clock, self.http = stack, workers, clock, http
        self.runpod = stack.runpod
        self.most_booting = self.most_workers = self.worker_seconds = 0
        self._next_sweep = time.time() + 60
        self.runpod.tick()  # The deploy is long past, so an endpoint's first host has the image.
        self.runpod.platform.delays, self.runpod.platform.idle_seconds = RECORDED, 5

    @property
    def endpoint(self):
        (endpoint,) = self.runpod.endpoints.values()
        return endpoint

    def function(self, name):
        return next(one for one in self.stack.functions.values() if one.module.__name__ == f"lambdas.functions.{name}")

    def request(self, method, path, headers=None, **options):
        headers = {"authorization": f"Bearer {self.stack.api_key}", **(headers or {})}
        return self.http.request(method, self.stack.api_url + path, headers=headers, **options)

    def api(self, method, path, **options):
        return self.request(method, path, **options).raise_for_status().json()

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
            self.worker_seconds += step * sum(len(endpoint.workers) for endpoint in self.runpod.endpoints.values())
            self.clock.shift(step)
            self._tick()
            self._work()
            if time.time() >= self._next_sweep:
                self._next_sweep = time.time() + 60
                with suppress(InvocationError):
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
            running = [worker.process for worker in endpoint.workers.values()]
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
        stack.gate.long_polls = stack.gateway.throttles = False
        yield World(stack, workers, clock, http)
        assert stack.gate.denied == []
