"""The model against the real thing: the same work with real threads, botocore, httpx, scans and the sandbox.

The in-memory AWS still decides each answer. Each call is also made for real, to a server on loopback that sends that
answer back after the model's latency. A function has a whole core in both runs, and one runs at a time.
"""

import json
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import boto3
import httpx
from botocore.config import Config as ClientConfig
from botocore.exceptions import ClientError

from benchmarks.aws_meter import Item
from benchmarks.cost import PAGES, UnevenWorkers, children_cpu_seconds, scanned_pdf
from benchmarks.throughput import costs, delay_server
from benchmarks.throughput.functions import Functions, entries_in, scan
from devstack.simulation.stack import Client, MemoryFunction, MemoryStack, open_memory_world, thread_pools
from devstack.simulation.world import World
from pagefleet.cloud.names import CONSUMERS
from pagefleet.config import parse_config
from pagefleet.documents.lambda_resources import MB_PER_CORE

_FILES = 20
Figures = dict[str, list[float]]


class RealCalls:
    def __init__(self, stack: MemoryStack, url: str) -> None:
        self.cpu: dict[str, list[tuple[int, float]]] = defaultdict(list)
        """By service, each call's entries and its CPU time."""
        self.fakes_cpu = 0.0
        self._stack, self._url, self._lock, self._reply = stack, url, threading.Lock(), threading.local()
        self._http = httpx.Client(trust_env=False)
        session = boto3.Session("key", "secret", region_name="us-east-1")
        config = ClientConfig(retries={"mode": "standard"}, max_pool_connections=64, proxies={})
        self._clients: dict[str, Any] = {}
        for name in ("dynamodb", "sqs", "secretsmanager", "events", "s3"):
            own = config.merge(ClientConfig(signature_version="s3v4")) if name == "s3" else config
            self._clients[name] = session.client(name, endpoint_url=url, config=own)
            self._clients[name].meta.events.register("before-send", self._ask_for_the_reply)

    def _ask_for_the_reply(self, request: Any, **_: object) -> None:
        request.headers["x-reply"] = self._reply.wanted

    @contextmanager
    def _faking(self) -> Iterator[None]:
        with self._lock:
            began = time.thread_time()
            try:
                yield
            finally:
                self.fakes_cpu += time.thread_time() - began

    def call(self, service: str, operation: str, **given: Any) -> Any:
        with self._faking():
            try:
                answer = getattr(getattr(self._stack, service), operation)(**given)
            except ClientError as error:
                answer = error
            self._reply.wanted = json.dumps(_on_the_wire(service, operation, given, answer))
            if hasattr(given.get("Body"), "seek"):
                given["Body"].seek(0)
        began = time.thread_time()
        with suppress(ClientError):
            if body := getattr(self._clients[service], operation)(**given).get("Body"):
                body.read()
        self.cpu[service].append((entries_in(given, answer), time.thread_time() - began))
        if isinstance(answer, ClientError):
            raise answer
        return answer

    def presign(self, operation: str, where: dict[str, str], seconds: int) -> str:
        began = time.thread_time()
        self._clients["s3"].generate_presigned_url(operation, where, seconds)
        self.cpu["presign"].append((0, time.thread_time() - began))
        return self._stack.s3.generate_presigned_url(operation, where, seconds)

    def ask_runpod(self, answer: Callable[[httpx.Request], httpx.Response], request: httpx.Request) -> httpx.Response:
        with self._faking():
            response = answer(request)
            wanted = json.dumps([costs.CALL_SECONDS["runpod"], 200, response.read().decode(), 0])
        began = time.thread_time()
        self._http.request(request.method, self._url, content=request.content, headers={"x-reply": wanted})
        self.cpu["runpod"].append((0, time.thread_time() - began))
        return response


def _on_the_wire(service: str, operation: str, given: Item, answer: Any) -> tuple[float, int, str, int]:
    """The reply's delay, status, text and further bytes."""
    seconds = costs.TRANSACTION_SECONDS if operation == "transact_write_items" else costs.CALL_SECONDS[service]
    if isinstance(answer, ClientError):
        return (seconds, 404, "", 0) if service == "s3" else (seconds, 400, json.dumps({"__type": "Refused"}), 0)
    if service == "s3":
        text = "<ListBucketResult></ListBucketResult>" if operation.startswith("list") else ""
        return seconds, 200, text, int(answer["Body"]._content_length) if operation == "get_object" else 0
    if operation == "receive_message" and not answer["Messages"]:
        seconds += given.get("WaitTimeSeconds", 0)
    return seconds, 200, json.dumps({"Count": answer["Count"]} if "Select" in given else answer or {}), 0


def _read_files(world: World[MemoryStack], files: list[bytes], first: int) -> None:
    for number, content in enumerate(files, first):
        world.stack.s3.put_object(world.stack.bucket, f"inbox/{number}.pdf", content)
    assert world.run(3600, lambda: len(world.stack.events.published) == first + len(files), step=5)


@contextmanager
def _world() -> Iterator[World[MemoryStack]]:
    config = parse_config({"models": {"ocr": {"engine": "surya"}}})
    with open_memory_world(config, None, UnevenWorkers()) as world:
        yield world


def _really(scans: list[bytes], url: str) -> tuple[Figures, RealCalls]:
    figures: Figures = defaultdict(lambda: [0, 0])
    with _world() as world, ExitStack() as patches:
        real, invoke = RealCalls(world.stack, url), MemoryFunction.invoke

        def timed(function: MemoryFunction, event: Item, *_: object) -> Any:
            sandbox = children_cpu_seconds()
            cpu, wall, fakes = time.process_time(), time.perf_counter(), real.fakes_cpu
            answer = invoke(function, event)
            cpu, wall, fakes = time.process_time() - cpu, time.perf_counter() - wall, real.fakes_cpu - fakes
            sandbox = children_cpu_seconds() - sandbox
            figures[function.short_name][0] += cpu - fakes + sandbox
            figures[function.short_name][1] += wall
            return answer

        for owner, name, replacement in (
            (MemoryFunction, "invoke", timed),
            (Client, "__getattr__", lambda client, operation: partial(real.call, client.name, operation)),
            (Client, "generate_presigned_url", real.presign),
            (world.stack, "answer_as_runpod", partial(real.ask_runpod, world.stack.answer_as_runpod)),
        ):
            patches.enter_context(patch.object(owner, name, replacement))
        patches.enter_context(thread_pools(ThreadPoolExecutor))
        _read_files(world, [scanned_pdf(scans, 0)], 0)  # The first call of each kind loads its model.
        figures.clear()
        real.cpu.clear()
        _read_files(world, [scanned_pdf(scans, 1 + number) for number in range(_FILES)], 1)
    return figures, real


def _modelled() -> Figures:
    with _world() as world, (functions := Functions(world)).installed():
        functions.megabytes = dict.fromkeys(functions.megabytes, MB_PER_CORE)
        functions.moves_the_clock, world.stack.s3.event_seconds = False, 0
        _read_files(world, [scan(PAGES, 0)], 0)
        functions.cpu_seconds, functions.seconds = Counter(), Counter()
        _read_files(world, [scan(PAGES, 1 + number) for number in range(_FILES)], 1)
        return {name: [functions.cpu_seconds[name], functions.seconds[name]] for name in CONSUMERS}


def compare(scans: list[bytes]) -> None:
    with subprocess.Popen([sys.executable, "-m", delay_server.__name__], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            real, calls = _really(scans, f"http://127.0.0.1:{int(server.stdout.readline())}")
        finally:
            server.kill()
    print("| CPU, in ms | For a call | For each further entry |\n|---|---|---|")
    for service, samples in calls.cpu.items():
        plain = [cpu for entries, cpu in samples if not entries]
        mean, entries = sum(plain) / len(plain), sum(entries for entries, _ in samples)
        more = f"{1000 * (sum(cpu for _, cpu in samples) - mean * len(samples)) / entries:.2f}" if entries else ""
        print(f"| {service} | {1000 * mean:.2f} | {more} |")
    print("\n| For a page, in ms | Real CPU | Modelled | Real duration | Modelled |\n|---|---|---|---|---|")
    for name, model in _modelled().items():
        cells = (1000 * one / (_FILES * PAGES) for pair in zip(real[name], model, strict=True) for one in pair)
        print(f"| {name} | {' | '.join(f'{cell:.1f}' for cell in cells)} |")
