"""One seeded run: users send, overwrite, cancel and delete while the services misbehave."""

import hashlib
import json
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from unittest.mock import patch
from uuid import UUID

import httpx

from devstack.runpod.platform import RECORDED
from devstack.simulation.faults import Faults
from devstack.simulation.scheduler import Scheduler, ThreadPool
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import parse_config
from tests.faults import promise
from tests.faults.promise import CONFIG, file_of

FATES = ("lost", "lost after its result", "twice", "fails", "times out", "no result", "kills", "garbage", "expired")
BLAMED_FATES = ("lost", "fails", "times out", "no result", "kills", "garbage")
THROTTLED_SHARE = 0.25  # Of the workers in the lists of one recorded endpoint.


@dataclass(frozen=True)
class Rates:
    duplicate: float = 0.2
    late: float = 0.1
    dropped: float = 0.04
    index_lag: float = 0.1
    short_poll_miss: float = 0.2
    throttle: float = 0.01
    crash: float = 0.005
    race: float = 0.02
    bad_fate: float = 0.08
    poison: float = 0.3


CROWDED = Rates(bad_fate=0.005, poison=0.05)
"""A worker's crash sends all its pages into isolation, so with large workers the usual rate would leave no others."""
HARMLESS = Rates(duplicate=1, late=0.3, dropped=0, throttle=0, crash=0, race=0.05, bad_fate=0, poison=0)
"""What AWS does on a good day, with every message twice."""


class SeededFaults(Faults):
    def __init__(self, seed, rates):
        super().__init__()
        self.random, self.rates, self.on, self.world = random.Random(seed), rates, False, None
        self.injected, self.blamed = Counter(), Counter()
        self._schedulers, self._order = [], random.Random(f"Threads {seed}")

    def happens(self, kind):
        happens = self.on and self.random.random() < getattr(self.rates, kind)
        self.injected[kind] += happens
        return happens

    def deliveries(self):
        copies = 0 if self.happens("dropped") else 1 + self.happens("duplicate")
        return [self.random.choice([3, 40, 400]) if self.happens("late") else 0 for _ in range(copies)]

    def index_lags(self):
        return self.happens("index_lag")

    def short_poll_misses(self):
        return self.happens("short_poll_miss")

    def invoke(self, function, handler):
        self._schedulers.append(Scheduler())
        try:
            return super().invoke(function, handler)
        finally:
            self._schedulers.pop()

    def thread_pool(self, threads):
        return ThreadPool(self._schedulers[-1], threads)

    def is_throttled(self):
        return self.happens("throttle")

    def crashes_after_write(self):
        return self.happens("crash")

    def meanwhile(self):
        self._schedulers[-1].sleep(self._order.expovariate(1))  # The function's other threads may get ahead.
        if len(self.running) == 1 and self.happens("race"):
            poller = self.random.choice(self.world.stack.pollers)
            poller.deliver(poller.receive())

    def fate(self, task):
        fate = self.random.choice(FATES) if self.happens("bad_fate") else None
        self.blamed[task["job_id"], task["page"]] += fate in BLAMED_FATES
        return fate


class Users:
    def __init__(self, world, faults):
        self._world, self._stack, self._random, self._faults = world, world.stack, faults.random, faults
        self.files, self.accepted, self.inbox = {}, {}, {}
        self.cancelled, self.deleted, self.disturbed = set(), set(), set()

    def fill_inbox(self, files):
        """At once, so that each invocation has many. One of them is too long to share its function."""
        for number in range(files):
            file = file_of(self._random.choice([1, 1, 10, 30, 45]) if number else 120, len(self.files))
            self.files[hashlib.sha256(file.content).hexdigest()] = self.inbox[f"{len(self.inbox)}.tif"] = file
            self._stack.s3.put_object(self._stack.bucket, f"inbox/{len(self.inbox) - 1}.tif", file.content)

    def act(self):
        action = self._random.choices([self.send, self.put_in_inbox, self.cancel, self.delete], [5, 4, 1, 1])[0]
        with suppress(httpx.HTTPStatusError):  # A request that got a 500 was not accepted.
            action()

    def _new_file(self, locked=False):
        file = file_of(self._random.choice([1, 1, 2, 5, 9, 14, 23]), len(self.files), locked)
        self.files[hashlib.sha256(file.content).hexdigest()] = file
        if self._faults.happens("poison"):
            self._world.workers.poison.add(self._random.choice(file.texts))
        return file

    def send(self):
        way = self._random.choice(["body", "form", "source"])
        file = self._new_file(locked=self._random.random() < 0.2)
        options = {"password": file.password} if file.password else {}
        if way == "body":
            request = {"params": {"filename": "a", **options}, "content": file.content}
        elif way == "form":
            request = {"json": {"filename": "a", "options": options}}
        else:
            self._stack.s3.put_object(self._stack.bucket, f"scans/{len(self.files)}", file.content)
            request = {"json": {"source": f"s3://{self._stack.bucket}/scans/{len(self.files)}", "options": options}}
        job = self._world.api("POST", "/v1/jobs", **request)
        self.accepted[job["id"]] = file
        if way == "form" and self._random.random() < 0.15:
            self.disturbed.add(job["id"])
        elif way == "form":
            self._stack.s3.put_object(**job["upload"]["fields"], Body=file.content)

    def put_in_inbox(self):
        name = self._random.choice(["a.tif", "b è.tif"])
        self.disturbed |= {name} if name in self.inbox else set()
        if name in self.inbox and self._random.random() < 0.2:
            self._stack.s3.delete_object(self._stack.bucket, f"inbox/{name}")
        else:
            self.inbox[name] = self._new_file()
            self._stack.s3.put_object(self._stack.bucket, f"inbox/{name}", self.inbox[name].content)

    def cancel(self):
        if job_id := self._any_job():
            self.cancelled.add(job_id)
            self._world.api("POST", f"/v1/jobs/{job_id}/cancel")

    def delete(self):
        if job_id := self._any_job():
            try:
                self._world.request("DELETE", f"/v1/jobs/{job_id}").raise_for_status()
            finally:
                if any(job.id == job_id and job.deleted_at for job in promise.jobs_of(self._stack)):
                    self.deleted.add(job_id)

    def _any_job(self):
        known = sorted(job.id for job in promise.jobs_of(self._stack) if not job.deleted_at)
        return known and self._random.choice(known)


def crowded_config(pages_per_job):
    fleet = {"max_workers": 6, "pages_per_worker": 32, "pages_per_job": pages_per_job}
    return parse_config({"models": {"ocr": {"engine": "surya", "fleet": fleet}}})


def run(seed, rates=None, crowd=0):
    """Asserts the promise, and returns what happened. A `crowd` of so many more files is read by a larger fleet."""
    faults, ids = SeededFaults(seed, rates or Rates()), random.Random(seed)
    with (
        patch("uuid.uuid4", lambda: UUID(int=ids.getrandbits(128))),
        open_memory_world(
            crowded_config(1 + 3 * (seed % 2)) if crowd else CONFIG, faults, Workers(fate=faults.fate)
        ) as world,
    ):
        faults.world, users = world, Users(world, faults)
        runpod = random.Random(f"RunPod {seed}")
        world.runpod.platform.delays = replace(RECORDED, pull=runpod.uniform(30, 240), start=runpod.choice([1, 4, 70]))
        promise.watch_results(world.stack)
        world.run(60, step=60)
        faults.on = True
        for turn in range(10):
            users.fill_inbox(crowd if turn == 1 else 0)
            users.act()
            for host in world.endpoint.hosts.listed:
                host.gpu_is_taken = host.status != "RUNNING" and runpod.random() < THROTTLED_SHARE
            world.run(faults.random.choice([2, 10, 60]), step=faults.random.choice([2, 10]))
        for host in world.endpoint.hosts.listed:
            host.gpu_is_taken = False
        world.run(900, step=15)
        faults.on = False
        promise.run_to_rest(world)
        world.run(600, step=120)  # For a file in the inbox whose event was lost.
        # If the sweep's message for it was lost too, only the hourly scan finds it.
        files = {key.removeprefix("inbox/") for key in world.stack.s3.buckets[world.stack.bucket]} & set(users.inbox)
        world.run(3900, lambda: files <= {job.name for job in promise.jobs_of(world.stack)}, step=300)
        promise.run_to_rest(world)
        return _check(world, users, faults)


def _check(world, users, faults):
    stack, jobs = world.stack, {job.id: job for job in promise.jobs_of(world.stack)}
    promise.check_at_rest(world)
    assert set(users.accepted) - users.deleted <= set(jobs)
    for job_id in users.deleted:
        promise.check_erased(stack, job_id)
    for name, file in users.inbox.items():
        if f"inbox/{name}" in stack.s3.buckets[stack.bucket]:
            newest = json.loads(promise.read(stack, f"results/{name}/document.json"))
            assert users.files.get(newest["sha256"], file) == file, "an older upload replaced the newest result"
            promise.check_document(stack, f"results/{name}/", file)
    tally = Counter(faults.injected)
    for job in jobs.values():
        assert job.finished
        tally[f"{job.status} documents"] += 1
        tally["pages"] += job.pages_done
        if world.job(job.id)["files"]:
            document = promise.check_document(stack, job.result_prefix, users.files.get(job.sha256))
            assert (document["job_id"], document["status"]) == (job.id, job.status)
            assert document["summary"]["pages"] == job.counts, "the counts differ"
            _check_losses(document, job, users, faults, world.workers.poison)
    if faults.rates == HARMLESS:
        assert len(set(world.workers.read)) == len(world.workers.read), "a page was read twice"
    return tally


def _check_losses(document, job, users, faults, poison):
    """Saying why is not enough: nothing may be given up without a cause of its own."""
    if document["error"] and not document["pages"]:
        was_accepted = job.id in users.accepted or job.from_inbox
        killed = document["error"]["code"] in ("split_failed", "assembly_failed") and max(faults.crashes.values()) >= 4
        assert killed or not was_accepted or {job.id, job.name} & users.disturbed, document["error"]
    for page in document["pages"]:
        if page["status"] == "not_read":
            assert job.id in users.cancelled or (job.is_superseded and job.name in users.disturbed)
        elif page["status"] != "ok":
            assert page["reasons"][0]["code"] == "worker_failed", f"a page was given up: {page}"
            is_poison = users.files[job.sha256].texts[page["page"] - 1] in poison
            assert is_poison or faults.blamed[job.id, page["page"]], page
