"""The stack in virtual time. The real handlers run in this process under their roles, and the workers are scripted."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar
from unittest.mock import patch

import httpx
import time_machine

from devstack.aws.credentials import aws_session
from devstack.aws.functions import InvocationError, Invokable, function_environment
from devstack.aws.runtime import Context
from devstack.aws.triggers import QueuePoller, Schedule
from devstack.runpod.account import Account
from devstack.runpod.endpoint import Endpoint
from devstack.runpod.platform import RECORDED
from devstack.samples.files import pdf, text_page
from devstack.simulation.workers import Workers
from devstack.stack import Stack, build_stack
from devstack.template import ACCOUNT, REGION, Properties, name_in
from infra.handlers import HANDLERS
from lambdas.services import services
from pagefleet.config import Config
from pagefleet.schemas.jobs import UNFINISHED

TINY_PAGE = text_page("Print", size=(60, 40))
"""A tiny page, for jobs whose content does not matter."""


class InlineFunction:
    """A Lambda function that runs in this process. An exception from its handler reaches the test."""

    allows_loops = False

    def __init__(self, name: str, properties: Properties, aws_url: str, _folder: Path | None) -> None:
        self.name, self.role = name, name_in(properties["Role"])
        self.arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"
        self.environment = function_environment(name, properties, aws_url)
        (self.short_name,) = (name for name, handler in HANDLERS.items() if handler == properties["Handler"])
        module, _, handler = properties["Handler"].rpartition(".")
        self.module: Any = import_module(module)
        self._handler = getattr(self.module, handler)
        self._original_services = getattr(self.module, "services", None)
        if self._original_services:
            self.restart()

    def session(self) -> object:
        return aws_session(self.role)

    def restart(self, **changes: str) -> None:
        """A cold start, with these changes to the environment."""
        self.environment |= changes
        with patch.dict(os.environ, self.environment), patch("boto3.Session", return_value=self.session()):
            own = services.__wrapped__()
        self.use_services(lambda: own)

    def use_services(self, replacement: object) -> None:
        """In the handler's module and those inside its package, such as the API's route modules."""
        for name, module in list(sys.modules.items()):
            if f"{name}.".startswith(f"{self.module.__name__}.") and "services" in vars(module):
                vars(module)["services"] = replacement

    def invoke(self, event: object, trace: str | None = None) -> Any:
        context = Context(time.time() + 60, self.arn, self.name, "512")
        if self._original_services:
            return self._handler(event, context)
        with patch.dict(os.environ, self.environment):
            return self._handler(event, context)

    def close(self) -> None:
        if self._original_services:
            self.use_services(self._original_services)


class Deployment(Protocol):
    """What a World needs of the stack, on moto or in memory."""

    runpod: Account
    pollers: list[QueuePoller]
    schedules: list[Schedule]
    api_url: str
    api_key: str

    @property
    def functions(self) -> Mapping[str, Invokable]: ...


StackT = TypeVar("StackT", bound=Deployment)


class World(Generic[StackT]):
    """Drives a stack: it advances the clock, delivers messages, runs the workers and calls the API as a user."""

    def __init__(self, stack: StackT, workers: Workers, clock: time_machine.Traveller, http: httpx.Client) -> None:
        self.stack, self.workers, self.clock, self.http = stack, workers, clock, http
        self.runpod = stack.runpod
        self.most_booting = self.most_workers = 0
        self.worker_seconds: float = 0
        self._next_sweep = time.time() + 60
        self.runpod.tick()  # The deploy is long past, so an endpoint's first host has the image.
        self.runpod.platform.delays, self.runpod.platform.idle_seconds = RECORDED, 5

    @property
    def endpoint(self) -> Endpoint:
        (endpoint,) = self.runpod.endpoints.values()
        return endpoint

    def function(self, name: str) -> InlineFunction:
        """`name` is a key of HANDLERS."""
        functions = self.stack.functions.values()
        return next(one for one in functions if isinstance(one, InlineFunction) and one.short_name == name)

    def request(self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any) -> httpx.Response:
        headers = {"authorization": f"Bearer {self.stack.api_key}", **(headers or {})}
        return self.http.request(method, self.stack.api_url + path, headers=headers, **options)

    def api(self, method: str, path: str, **options: Any) -> Any:
        return self.request(method, path, **options).raise_for_status().json()

    def send(self, pages: int, **options: Any) -> str:
        """Create a job with that many pages, and return its id."""
        job = self.api("POST", "/v1/jobs", params={"filename": "a.pdf", **options}, content=pdf(*[TINY_PAGE] * pages))
        return str(job["id"])

    def job(self, job_id: str) -> Any:
        return self.api("GET", f"/v1/jobs/{job_id}")

    def document(self, job_id: str) -> Any:
        return json.loads(self.http.get(self.job(job_id)["files"]["document.json"]).content)

    def fleet(self) -> Any:
        return self.api("GET", "/v1/fleets")["fleets"][0]

    def settle(self) -> None:
        """Deliver messages until none is due. Almost no simulated time passes."""
        busy = True
        while busy:
            busy = False
            for poller in self.stack.pollers:
                self.clock.shift(0.002)
                if messages := poller.receive():
                    poller.deliver(messages)
                    self._tick()
                    busy = True

    def run(self, seconds: float, until: Callable[[], object] = lambda: False, step: float = 5) -> bool:
        """Run for that long, `step` seconds at a time, or until the condition holds. Returns whether it did."""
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
        return bool(done)

    def finish(self, *jobs: str, within: float = 1200, step: float = 5) -> list[str]:
        """Run until all these jobs have finished, and return their statuses."""
        waiting = list(jobs)

        def all_done() -> bool:
            while waiting and self.job(waiting[-1])["status"] not in UNFINISHED:
                waiting.pop()
            return not waiting

        assert self.run(within, all_done, step), self.fleet()
        return [self.job(job)["status"] for job in jobs]

    def _work(self) -> None:
        for endpoint in self.runpod.endpoints.values():
            self.workers.work(endpoint, self.http)

    def _tick(self) -> None:
        self.runpod.tick()
        for endpoint in self.runpod.endpoints.values():
            running = [worker.process for worker in endpoint.workers.values()]
            self.most_workers = max(self.most_workers, len(running))
            self.most_booting = max(self.most_booting, sum(worker.booting for worker in running))


@contextmanager
def open_world(config: Config, folder: Path) -> Iterator[World[Stack]]:
    """A World on moto. It is much slower than `open_memory_world`, but has real threads and sockets."""
    workers = Workers()
    with (
        time_machine.travel(time.time(), tick=False) as clock,
        build_stack(config, folder, InlineFunction, workers, print) as stack,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):
        stack.aws_proxy.long_polls = stack.gateway.throttles = False
        yield World(stack, workers, clock, http)
        assert stack.aws_proxy.denied == []
