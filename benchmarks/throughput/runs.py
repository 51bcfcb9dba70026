"""The runs: a steady backlog, one job with and without a backlog ahead of it, and files from start to end."""

import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch
from uuid import UUID

from benchmarks.aws_meter import priced
from benchmarks.throughput import costs
from benchmarks.throughput.fleet import Fleet
from benchmarks.throughput.functions import Functions, scan
from devstack.simulation.stack import MemoryStack, open_memory_world
from devstack.simulation.workers import Workers
from devstack.simulation.world import World
from devstack.template import name_in
from pagefleet.config import parse_config

BUSY_ENOUGH = 0.97
LONGEST_WAIT = 180
_NEGLIGIBLE_SHARE = 0.05


@dataclass(frozen=True)
class Setup:
    workers: int = 5
    lambda_concurrency: int = 10
    more_fleet: tuple[tuple[str, int], ...] = ()


class Run:
    def __init__(self, world: World[MemoryStack], functions: Functions, fleet: Fleet) -> None:
        self.world, self.functions, self.fleet, self.stack = world, functions, fleet, world.stack
        self.sleep, self._files = functions.scheduler.sleep, 0

    def put(self, files: int, pages: int, *, as_batch: bool = False) -> None:
        bucket, prefix = ("scans", "") if as_batch else (self.stack.bucket, "inbox/")
        for number in range(self._files, self._files + files):
            self.stack.s3.put_object(bucket, f"{prefix}{number:06}.pdf", scan(pages, number))
        self._files += files
        if as_batch:
            self.world.api("POST", "/v1/batches", json={"source": "s3://scans/"})

    def wait(self, is_over: Callable[[], bool], most_seconds: float) -> float:
        began = self.functions.scheduler.now
        while not is_over() and self.functions.scheduler.now - began < most_seconds:
            self.sleep(0.05)
        return self.functions.scheduler.now - began

    def time_a_job(self, pages: int) -> tuple[str, float]:
        """From its request to the moment when its status says that it has finished."""
        began, self._files = self.functions.scheduler.now, self._files + 1
        job = self.world.api("POST", "/v1/jobs", params={"filename": "a.pdf"}, content=scan(pages, self._files))["id"]
        self.wait(lambda: self.stack.dynamodb.items[f"job#{job}", "job"]["status"]["S"] == "complete", LONGEST_WAIT)
        return job, self.functions.scheduler.now - began

    def totals(self) -> Counter[str]:
        """The pages that have passed each stage, and the calls that met each limit."""
        items, events = self.stack.dynamodb.items.items(), self.stack.events.published
        states = Counter(item["state"]["S"] for (_, sk), item in items if sk.startswith("page#"))
        totals: dict[str, Any] = {
            "split": states.total(),
            "read": self.fleet.pages_read,
            "collect": states["done"],
            "assemble": sum(sum(event["data"].get("pages", {}).values()) for event in events),
            "slot seconds": self.fleet.slot_seconds(),
            "RunPod's rate limit": self.world.endpoint.limits["run"].refused,
            "conflicts on a job's item": self.functions.table.conflicts,
            **{f"DynamoDB's {kind}": count for kind, count in self.functions.table.waits.items()},
        }
        return Counter(totals)

    def bottleneck(self) -> str:
        return str((self.world.fleet()["bottleneck"] or {}).get("code", "none"))

    def waiting(self, prefix: str) -> int:
        urls = json.loads(self.stack.template.output("Queues"))
        queues = (self.stack.sqs.queues[name_in(url)] for name, url in urls.items() if prefix in name)
        return sum(len(queue.reveal().ready) for queue in queues)


@contextmanager
def running(setup: Setup) -> Iterator[Run]:
    """Every worker may boot at once, and does so in a second: these runs are about a fleet that is warm."""
    fleet = {"max_workers": setup.workers, "max_parallel_boots": setup.workers, **dict(setup.more_fleet)}
    config = parse_config(
        {
            "models": {"ocr": {"engine": "surya", "fleet": fleet}},
            "lambda_concurrency": setup.lambda_concurrency,
            "allowed_sources": ["s3://scans/"],
        }
    )
    ids = random.Random(1)
    with (
        open_memory_world(config, None, Workers(boot_seconds=1)) as world,
        patch("uuid.uuid4", lambda: UUID(int=ids.getrandbits(128))),
        (functions := Functions(world)).installed(),
    ):
        random.seed(1)  # For the jitter of retries.
        functions.start_triggers()
        yield Run(world, functions, Fleet(world, functions, config.models["ocr"].fleet))


@dataclass(frozen=True)
class Steady:
    pages_a_second: float
    busy: float
    limit: str
    status: str
    """The bottleneck that `pagefleet status` names."""


def steady(setup: Setup, pages: int, files: int, seconds: tuple[int, int], *, as_batch: bool = False) -> Steady:
    """All the files are there at the start. `seconds` are the start and the end of the time that is measured."""
    with running(setup) as run:
        run.put(files, pages, as_batch=as_batch)
        run.sleep(seconds[0])
        before, span = run.totals(), seconds[1] - seconds[0]
        run.sleep(span)
        passed = run.totals() - before
        assert run.fleet.pages_read < pages * files, "the work ran out"
        # A file that takes longer than the run is never assembled in it.
        stages = ["read", "collect", *(["assemble"] if pages < span * costs.PAGES_A_SECOND else [])]
        busy = passed["slot seconds"] / (span * setup.workers * run.fleet.page_seconds * costs.PAGES_A_SECOND)
        rate = min(passed[stage] for stage in stages)
        return Steady(rate / span, busy, _limit(run, passed, rate, busy, as_batch), run.bottleneck())


def _limit(run: Run, passed: Counter[str], rate: int, busy: float, as_batch: bool) -> str:
    """The last stage that has work waiting for it, with any service's limit that its calls often met."""
    few = _NEGLIGIBLE_SHARE * rate
    if run.waiting("assemble") > 20 and passed["collect"] - passed["assemble"] > few:
        stage = "assemble"
    elif run.waiting("collect") > few:
        stage = "collect"
    elif busy >= BUSY_ENOUGH:
        return "the fleet"
    elif run.waiting("/") > few:
        stage = "dispatch"
    else:
        stage = "the batch's step" if as_batch and not run.waiting("split") else "split"
    met = [name for name, count in passed.items() if "'s " in name and count > few / 10]
    return f"{stage} ({', '.join(met)})" if met else stage


def interactive(*, behind: str | None) -> float:
    """The seconds that a ten-page job takes on a warm fleet, behind 100,000 ten-page files or none."""
    with running(Setup(more_fleet=(("idle_seconds", 600),))) as run:
        run.time_a_job(10)
        if behind:
            run.put(100_000, 10, as_batch=behind == "batch")
            run.sleep(90)
        return run.time_a_job(10)[1]


def overhead() -> float:
    """The seconds that a one-page job takes on a warm, idle fleet, outside its worker."""
    with running(Setup(more_fleet=(("idle_seconds", 600),))) as run:
        run.time_a_job(1)
        run.sleep(20)
        job, seconds = run.time_a_job(1)
        return seconds - run.fleet.seconds_of[job]


def whole_files(pages: int, files: int) -> tuple[Counter[str], dict[str, float]]:
    """The functions' calls and AWS's dollars in all, for files that are put in the inbox at once."""
    with running(Setup()) as run:
        run.put(files, pages)
        run.wait(lambda: len(run.stack.events.published) == files, 3600)
        run.sleep(1)
        assert run.fleet.pages_read == pages * files
        return Counter(run.functions.calls), priced(run.functions.meter.units)
