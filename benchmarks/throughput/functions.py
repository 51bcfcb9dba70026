"""The real handlers as Lambda runs them: each instance has its own services, /tmp and share of a core."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from unittest.mock import patch

import httpx

from benchmarks.aws_meter import Item, Meter
from benchmarks.throughput import costs
from benchmarks.throughput.table_limits import TableLimits
from devstack.aws.triggers import QueuePoller
from devstack.simulation.scheduler import Scheduler, ThreadPool
from devstack.simulation.stack import Client, MemoryFunction, MemoryStack, thread_pools
from devstack.simulation.world import World
from lambdas.pipeline import split
from lambdas.services import services
from pagefleet.cloud.names import READINGS
from pagefleet.documents.lambda_resources import MB_PER_CORE

_POLL_SECONDS = 0.005


def scan(pages: int, number: int) -> bytes:
    """A file that only this model can open. Opening a real one would cost the same in the model, and slow the run."""
    return b"%d pages, file %d" % (pages, number)


def entries_in(given: Item, answer: Any) -> int:
    """The items or messages in a request and its answer, after the first."""
    parts = [given.get("Entries"), given.get("TransactItems")]
    if isinstance(answer, dict) and given.get("Select") != "COUNT":
        parts += [answer.get("Items"), answer.get("Messages"), answer.get("Contents")]
        parts += answer.get("Responses", {}).values()
    return max(0, sum(len(part) for part in parts if part) - 1)


class Instance:
    def __init__(self, function: MemoryFunction, megabytes: int, folder: Path) -> None:
        self.name, self.gigabytes, self.core_share = function.short_name, megabytes / 1024, megabytes / MB_PER_CORE
        self.folder, self.cpu_free_at = tempfile.mkdtemp(dir=folder), 0.0
        with patch.dict(os.environ, function.environment), patch("boto3.Session", return_value=function.session()):
            self.services = services.__wrapped__()


class Functions:
    cpu_factor = 1.0

    def __init__(self, world: World[MemoryStack]) -> None:
        self._world, self._stack, self._folder = world, world.stack, Path(tempfile.gettempdir())
        self.scheduler = Scheduler(time.time(), self._on_switch)
        self.table, self.meter = TableLimits(world.stack, self.scheduler), Meter(world.stack, lambda: 0)
        self.calls, self.cpu_seconds, self.seconds = Counter[str](), Counter[str](), Counter[str]()
        """By function. The calls are also by service and operation."""
        self.megabytes = {
            name: one["MemorySize"] for name, one in self._stack.template.of_type("AWS::Lambda::Function").items()
        }
        self._idle: dict[str, list[Instance]] = {name: [] for name in self.megabytes}
        self._clock_at, self.moves_the_clock = self.scheduler.now, True

    def start_triggers(self) -> None:
        mappings = self._stack.template.of_type("AWS::Lambda::EventSourceMapping").values()
        for poller, mapping in zip(self._stack.pollers, mappings, strict=True):
            self.scheduler.spawn(partial(self._poll, poller, mapping["ScalingConfig"]["MaximumConcurrency"]))
        self.scheduler.spawn(self._sweep)

    def _poll(self, poller: QueuePoller, free: int) -> None:
        """A batch is whatever is there when an instance is free, so it is full only behind a backlog."""

        def deliver(messages: list[Item]) -> None:
            nonlocal free
            self.scheduler.sleep(costs.INVOKE_SECONDS)
            poller.deliver(messages)
            self.scheduler.sleep(costs.CALL_SECONDS["sqs"])
            free += 1

        while True:
            while free and (messages := poller.receive()):
                free -= 1
                self.scheduler.spawn(partial(deliver, messages))
            self.scheduler.sleep(_POLL_SECONDS)

    def _sweep(self) -> None:
        while True:
            self.scheduler.sleep(60)
            self.scheduler.spawn(self._stack.schedules[0].fire)

    def invoke(self, function: MemoryFunction, event: Item) -> Any:
        idle, scheduler, began = self._idle[function.name], self.scheduler, self.scheduler.now
        instance = scheduler.owner = (
            idle.pop() if idle else Instance(function, self.megabytes[function.name], self._folder)
        )
        self._on_switch()
        try:
            return function.module.handler(event, None)
        finally:
            scheduler.owner = None
            idle.append(instance)
            self.seconds[instance.name] += scheduler.now - began  # type: ignore[assignment]
            self.meter.bill(event, (scheduler.now - began) * instance.gigabytes)

    def compute(self, cpu_seconds: float, then_wait: float = 0) -> None:
        """Python runs one thread at a time, so an instance never uses more than one core."""
        instance, now, cpu_seconds = self.scheduler.owner, self.scheduler.now, cpu_seconds * self.cpu_factor
        self.cpu_seconds[instance.name] += cpu_seconds  # type: ignore[assignment]
        instance.cpu_free_at = max(instance.cpu_free_at, now) + cpu_seconds / min(1, instance.core_share)
        self.scheduler.sleep(instance.cpu_free_at - now + then_wait)

    def call(self, service: str, operation: str, given: Item, make_call: Callable[[], Any]) -> Any:
        name = self.scheduler.owner.name
        self.calls[f"{name} {service} {operation}"] += 1
        self.compute(costs.CALL_CPU[service] + costs.OWN_CPU_A_CALL, costs.CALL_SECONDS[service])
        answers: list[Any] = []
        try:
            with self.table.applied(operation, given, answers) if service == "dynamodb" else nullcontext():
                answers.append(make_call())
        finally:
            self.meter.count(service, operation, given, answers[0] if answers else None)
        give_up_at = self.scheduler.now + given.get("WaitTimeSeconds", 0)
        while self.scheduler.now < give_up_at and not answers[-1]["Messages"]:
            self.scheduler.sleep(2 * _POLL_SECONDS)
            answers.append(make_call())
        is_reading = operation == "get_object" and given["Key"].startswith(READINGS)
        if more := entries_in(given, answers[-1]) * costs.ENTRY_CPU + is_reading * costs.PAGE_CPU.get(name, 0):
            self.compute(more)
        return answers[-1]

    def _operation(self, client: Client, operation: str) -> Callable[..., Any]:
        serve = getattr(getattr(self._stack, client.name), operation)
        return lambda **given: self.call(client.name, operation, given, partial(serve, **given))

    def _presign(self, operation: str, where: dict[str, str], seconds: float) -> str:
        self.compute(costs.PRESIGN_CPU)
        return self._stack.s3.generate_presigned_url(operation, where, seconds)

    def _ask_runpod(self, answer: Callable[[httpx.Request], httpx.Response], request: httpx.Request) -> Any:
        return self.call("runpod", request.method, {}, partial(answer, request))

    @contextmanager
    def _open_scan(self, path: Path, *_: object) -> Iterator[SimpleNamespace]:
        def write_page_file(number: int, file: IO[bytes]) -> None:
            self.compute(costs.COPY_CPU)
            file.write(b"%d" % number)

        self.compute(costs.OPEN_CPU)
        yield SimpleNamespace(page_count=int(path.read_bytes().split()[0]), write_page_file=write_page_file)

    def _on_switch(self) -> None:
        if self.moves_the_clock and self.scheduler.now > self._clock_at:
            self._clock_at = self.scheduler.now
            self._world.clock.move_to(self._clock_at)
        tempfile.tempdir = self.scheduler.owner.folder if self.scheduler.owner else str(self._folder)

    @contextmanager
    def installed(self) -> Iterator[None]:
        stack, scheduler = self._stack, self.scheduler
        stack.s3.event_seconds = costs.S3_EVENT_SECONDS
        with ExitStack() as patches:
            for function in stack.functions.values():
                function.use_services(lambda: scheduler.owner.services)
            for owner, name, replacement in (
                (MemoryFunction, "invoke", lambda function, event, *_: self.invoke(function, event)),
                (Client, "__getattr__", lambda client, operation: self._operation(client, operation)),
                (Client, "generate_presigned_url", self._presign),
                (stack, "answer_as_runpod", partial(self._ask_runpod, stack.answer_as_runpod)),
                (stack.dynamodb, "_store", partial(self.meter.store, stack.dynamodb._store)),
                (stack.s3, "after_change", self.meter.object_changed),
                (split, "open_sandboxed", self._open_scan),
                (time, "monotonic", lambda: scheduler.now),
                (time, "sleep", scheduler.sleep),
            ):
                patches.enter_context(patch.object(owner, name, replacement))
            patches.enter_context(thread_pools(partial(ThreadPool, scheduler)))
            try:
                yield
            finally:
                errors = list(stack.errors)  # Ending a thread in the middle of its work is no error.
                scheduler.close()
                stack.errors[:], scheduler.owner = errors, None
                self._on_switch()
