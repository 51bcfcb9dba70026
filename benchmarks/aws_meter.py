"""What AWS would bill for a run on the in-memory stack. docs/cost.md gives the method."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import httpx

from benchmarks.throughput.costs import CALL_SECONDS
from devstack.simulation.faults import InOrder
from devstack.simulation.stack import Client, MemoryFunction, MemoryStack
from devstack.simulation.world import World
from pagefleet.cloud.names import FILE_OPENERS
from pagefleet.documents.lambda_resources import MB_PER_CORE

# us-east-1, on demand, for a million of each. No free tier.
USD_PER_MILLION = {
    "S3 writes and listings": 5.0,
    "S3 reads": 0.4,
    "SQS requests": 0.4,
    "EventBridge events": 1.0,
    "S3's events": 1.0,
    "DynamoDB write units": 0.625,
    "DynamoDB read units": 0.125,
    "Lambda requests": 0.2,
    "Lambda GB-seconds": 13.33,
    "Log kilobytes": 0.5,
}
_LOG_BYTES_PER_INVOCATION = 300
Item = dict[str, Any]


def priced(units: Counter[str]) -> dict[str, float]:
    return {name: units[name] * usd / 1e6 for name, usd in USD_PER_MILLION.items()}


def item_size(item: Item | None) -> int:
    return sum(len(name) + len(str(*value.values()).encode()) for name, value in (item or {}).items())


def read_units(given: Item, answer: Item) -> float:
    items = answer.get("Items", [answer.get("Item")])
    # The items of a long answer are much alike, so a sample gives their size.
    sample = items[:: 1 + len(items) // 20]
    size = sum(map(item_size, sample)) * len(items) / max(1, len(sample))
    return max(1, math.ceil(size / 4096)) * (1 if given.get("ConsistentRead") else 0.5)


def index_writes(index: Item, old: Item | None, new: Item | None) -> int:
    """An index is written when an item enters or leaves it, twice when its key moves, and when its copy changes."""
    keys = [[(item or {}).get(part["AttributeName"]) for part in index["KeySchema"]] for item in (old, new)]
    copies_all = index["Projection"]["ProjectionType"] == "ALL"
    writes = sum(map(all, keys)) if keys[0] != keys[1] else all(keys[0]) and copies_all
    return writes * (math.ceil(item_size(new or old) / 1024) if copies_all and writes else 1)


class Meter:
    def __init__(self, stack: MemoryStack, other_cpu_seconds: Callable[[], float]) -> None:
        self.units, self.most_calls = Counter[str](), Counter[str]()
        self.calls = self.bytes_to_workers = 0
        self._stack, self._other_cpu_seconds = stack, other_cpu_seconds
        self.hosts_that_pulled: set[str] = set()
        self._objects: set[tuple[str, str]] = set()
        self._waited = self._fakes_seconds = 0.0
        self._waits_of: dict[InOrder, list[float]] = {}
        (table,) = stack.template.of_type("AWS::DynamoDB::Table").values()
        self._indexes = table["GlobalSecondaryIndexes"]
        self._functions = stack.template.of_type("AWS::Lambda::Function")

    def invoke(self, invoke: Callable[..., Any], function: MemoryFunction, event: Item) -> Any:
        def cpu_seconds() -> float:
            opener = self._other_cpu_seconds() if name in FILE_OPENERS else 0
            return time.process_time() + opener - self._fakes_seconds

        name = function.short_name
        began, calls, self._waited = cpu_seconds(), self.calls, 0
        try:
            return invoke(function, event)
        finally:
            megabytes = self._functions[function.name]["MemorySize"]
            seconds = (cpu_seconds() - began) * max(1, MB_PER_CORE / megabytes) + self._waited
            self.bill(event, seconds * megabytes / 1024)
            self.most_calls[name] = max(self.most_calls[name], self.calls - calls)

    def bill(self, event: Item, gb_seconds: float) -> None:
        """For an invocation that has ended."""
        self.units["Lambda requests"] += 1
        self.units["SQS requests"] += 2 * ("Records" in event)  # The event source mapping's receive and delete.
        self._add("Lambda GB-seconds", gb_seconds)
        self._add("Log kilobytes", (len(self._stack.log.getvalue()) + _LOG_BYTES_PER_INVOCATION) / 1000)
        self._stack.log.seek(0)
        self._stack.log.truncate()

    def call(self, service: str, operation: str, make_call: Callable[..., Any], *arguments: Any, **given: Any) -> Any:
        began, answer = time.process_time(), None
        try:
            return (answer := make_call(*arguments, **given))
        finally:
            if self._stack.faults.running:
                self.calls += 1
                self._waited += CALL_SECONDS.get(service, 0)
                self.count(service, operation, given, answer)
            self._fakes_seconds += time.process_time() - began

    def count(self, service: str, operation: str, given: Item, answer: Any) -> None:
        if service == "sqs":
            self.units["SQS requests"] += 1
        elif service == "events":
            self.units["EventBridge events"] += 1
        elif service == "s3" and not operation.startswith("delete"):
            self.units["S3 reads" if operation.startswith(("get", "head")) else "S3 writes and listings"] += 1
        elif operation in ("get_item", "query"):
            self._add("DynamoDB read units", read_units(given, answer))
        elif operation == "batch_get_item":
            (wanted,), (found,) = given["RequestItems"].values(), answer["Responses"].values()
            self.units["DynamoDB read units"] += len(wanted["Keys"]) + sum(item_size(item) // 4096 for item in found)
        elif service == "dynamodb":
            # Each item is billed whether or not its condition holds, and twice in a transaction.
            changes = [one["Update"] for one in given.get("TransactItems", [])]
            for change in changes or [given]:
                key = change.get("Key") or change["Item"]
                size = item_size(self._stack.dynamodb.items.get((key["pk"]["S"], key["sk"]["S"])))
                self.units["DynamoDB write units"] += max(1, math.ceil(size / 1024)) * (2 if changes else 1)

    def store(self, store: Callable[..., None], key: tuple[str, str], new: Item | None) -> None:
        old = self._stack.dynamodb.items.get(key)
        self.units["DynamoDB write units"] += sum(index_writes(index, old, new) for index in self._indexes)
        store(key, new)

    def in_a_thread(self, submit: Callable[..., Any], pool: InOrder, *task: Any) -> Any:
        before, future = self._waited, submit(pool, *task)
        self._waits_of.setdefault(pool, []).append(self._waited - before)
        self._waited = before
        return future

    def overlap(self, pool: InOrder) -> None:
        waits = self._waits_of.pop(pool, [0])
        self._waited += max(*waits, sum(waits) / pool.threads)

    def presigned(self, handle: Callable[[httpx.Request], httpx.Response], request: httpx.Request) -> httpx.Response:
        answer = handle(request)
        if request.method == "GET":
            self.units["S3 reads"] += 1
            self.bytes_to_workers += len(answer.content)
        else:
            self.units.update(["S3 writes and listings", "SQS requests"])  # The object's event goes to SQS.
        return answer

    def object_changed(self, bucket: str, key: str) -> None:
        """S3 sends EventBridge each creation and removal in the documents bucket, whether or not a rule wants it."""
        is_there, was_there = key in self._stack.s3.buckets[bucket], (bucket, key) in self._objects
        if bucket == self._stack.bucket:
            self.units["S3's events"] += is_there or was_there
        (self._objects.add if is_there else self._objects.discard)((bucket, key))

    def tick(self, tick: Callable[[], None]) -> None:
        tick()
        listed = (worker for endpoint in self._stack.runpod.endpoints.values() for worker in endpoint.listed_workers())
        self.hosts_that_pulled.update(worker["id"] for worker in listed if worker["status"] == "INITIALIZING")

    def _add(self, name: str, amount: float) -> None:
        self.units[name] += amount  # type: ignore[assignment]


@contextmanager
def metering(world: World[MemoryStack], other_cpu_seconds: Callable[[], float] = lambda: 0) -> Iterator[Meter]:
    stack, invoke, operation_of = world.stack, MemoryFunction.invoke, Client.__getattr__
    meter, submit = Meter(stack, other_cpu_seconds), InOrder.submit
    with ExitStack() as patches:
        for owner, name, metered in (
            (MemoryFunction, "invoke", lambda function, event, *_: meter.invoke(invoke, function, event)),
            (Client, "__getattr__", lambda one, name: partial(meter.call, one.name, name, operation_of(one, name))),
            (InOrder, "submit", lambda pool, *task: meter.in_a_thread(submit, pool, *task)),
            (InOrder, "shutdown", lambda pool, **_: meter.overlap(pool)),
            (stack, "answer_as_runpod", partial(meter.call, "runpod", "", stack.answer_as_runpod)),
            (stack.dynamodb, "_store", partial(meter.store, stack.dynamodb._store)),
            (stack.s3, "after_change", meter.object_changed),
            (stack.runpod, "tick", partial(meter.tick, stack.runpod.tick)),
            (stack.s3, "answer", partial(meter.presigned, stack.s3.answer)),
        ):
            patches.enter_context(patch.object(owner, name, metered))
        yield meter
