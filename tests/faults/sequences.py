"""One seeded run in which users read the same files again and again, in every way, while the services misbehave.

No page's text may be lost or made worse, no export may go, and no correction may be lost.
"""

import json
import random
from collections import Counter
from dataclasses import replace
from unittest.mock import patch
from uuid import UUID

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import parse_config
from pagefleet.results.reviews import machine_reading
from pagefleet.schemas.results import DocumentResult, status_rank
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.scenario import Rates, SeededFaults

FLEET = {"max_workers": 2, "pages_per_worker": 4}
MODELS = {"ocr": {"engine": "surya", "fallback": "other", "fleet": FLEET}, "other": {"engine": "paddle"}}
CONFIG = parse_config({"models": MODELS, "default_model": "ocr", "allowed_sources": ["s3://scans/"]})
RATES = replace(Rates(), poison=0, bad_fate=0.02)
PAGES = 4
SOURCES = {"a": file_of(PAGES, 0), "b": file_of(PAGES, 1), "copy of a": file_of(PAGES, 0)}
INBOX_FILE = file_of(PAGES, 2)
PREFIXES = ["results/a/", *(f"texts/{name}/" for name in SOURCES)]


def reading(status, code, **fields):
    return {"status": status, "reasons": [{"code": code, "message": "Scripted."}], **fields}


READINGS = (
    {},
    reading("suspect", "smudged"),
    reading("truncated", "cut_off", text="Text of"),
    reading("failed", "page_crashed", text=""),
)


class Watcher:
    """Compares each document.json that is written with the one that it replaces."""

    def __init__(self, stack):
        self._stack, self.documents, self.worse = stack, {}, []
        self.revisions = 0
        stack.s3.after_change = self._check

    def _check(self, bucket, key):
        prefix = next((prefix for prefix in PREFIXES if key.startswith(prefix)), None)
        if bucket != self._stack.bucket or prefix is None:
            return
        before, text = self.documents.get(prefix), promise.read(self._stack, f"{prefix}document.json")
        now = self.documents[prefix] = text and DocumentResult.model_validate_json(text)
        if before and before.pages:
            self.revisions += key.endswith(".json")
            self.worse += [f"{prefix}: {loss}" for loss in self._losses(prefix, before, now)]

    def _losses(self, prefix, before, now):
        pages = {page.page: page for page in now.pages} if now else {}
        for old in before.pages:
            if (new := pages.get(old.page)) is None:
                yield f"page {old.page} is lost" if old.text else "a page is no longer accounted for"
                return
            if old.review and not (new.review and new.text == old.text):
                yield f"the correction of page {old.page} is lost"
            was, is_now = machine_reading(old), machine_reading(new)
            # A forced reading wins even with a warning.
            is_forced = is_now.status == "suspect" and "was forced" in str(is_now.diagnostics)
            if len(is_now.text) < len(was.text) or (status_rank(is_now) < status_rank(was) and not is_forced):
                yield f"page {old.page} got worse, from {was.status} to {is_now.status}"
        objects = self._stack.s3.buckets[self._stack.bucket]
        # Crashes make assemble give up the exports that need the scan, and say so.
        given_up = {f"document.{name}" for name in now.export_errors}
        yield from (f"{name} is lost" for name in {*before.files} - given_up if prefix + name not in objects)


class Users:
    def __init__(self, world, watcher, choices):
        self._world, self._stack, self._watcher, self._random = world, world.stack, watcher, choices
        self._batch, self._corrected = None, set()
        self.corrections = []

    def act(self):
        actions = {self.start_batch: 5, self.put_again: 3, self.correct: 4, self.redo: 2, self.export: 1}
        actions |= {self.redo_batch: 1, self.cancel_batch: 1, self.cancel: 1}
        self._random.choices([*actions], [*actions.values()])[0]()

    def _options(self, **more):
        choices = {"model": ["other"], "max_tokens": [99, 9000], "formats": [["hocr"], ["txt", "pdf"]], **more}
        options = {name: self._random.choice(values) for name, values in choices.items() if self._random.random() < 0.3}
        return {name: value for name, value in options.items() if name != "max_tokens" or "model" not in options}

    def _post(self, path, **body):
        """A request may be refused, as when the job is busy, or fail."""
        return self._world.request("POST", path, json=body)

    def _any_result(self):
        prefix = self._random.choice(PREFIXES)
        document = self._watcher.documents.get(prefix)
        return prefix, document, f"/v1/jobs/{document.job_id if document else '0' * 32}"

    def start_batch(self):
        options = self._options(pages=["1-2", "3", "2-"], reuse=[False])
        answer = self._post(
            "/v1/batches", source="s3://scans/", out=f"s3://{self._stack.bucket}/texts", options=options
        )
        self._batch = answer.json()["id"] if answer.is_success else self._batch

    def redo_batch(self):
        self._post(f"/v1/batches/{self._batch}/redo", options=self._options())

    def cancel_batch(self):
        self._post(f"/v1/batches/{self._batch}/cancel")

    def put_again(self):
        self._stack.s3.put_object(self._stack.bucket, "inbox/a", INBOX_FILE.content)
        for name, file in SOURCES.items():
            self._stack.s3.put_object("scans", name, file.content)

    def redo(self):
        self._post(f"{self._any_result()[2]}/redo", options=self._options(pages=["1", "2-"]))

    def export(self):
        self._post(f"{self._any_result()[2]}/exports", formats=[self._random.choice(["alto", "pdf"])])

    def cancel(self):
        if running := sorted(job.id for job in promise.jobs_of(self._stack) if job.is_running):
            self._post(f"/v1/jobs/{self._random.choice(running)}/cancel")

    def correct(self):
        (prefix, document, path), number = self._any_result(), self._random.randint(1, PAGES)
        if document and (document.sha256, number) not in self._corrected:
            self._corrected.add((document.sha256, number))
            text = f"Typed on page {number}"
            if self._post(f"{path}/pages/{number}/review", changes=[{"action": "add", "text": text}]).is_success:
                self.corrections.append((prefix, number, text))


def run(seed, rates=RATES):
    """Asserts the invariants, and returns what happened."""
    faults, ids, choices = SeededFaults(seed, rates), random.Random(seed), random.Random(f"Users {seed}")
    workers = Workers(10, 5, fate=faults.fate, more_for=lambda _: choices.choices(READINGS, [3, 1, 2, 2])[0])
    with (
        patch("uuid.uuid4", lambda: UUID(int=ids.getrandbits(128))),
        open_memory_world(CONFIG, faults, workers) as world,
    ):
        faults.world, watcher = world, Watcher(world.stack)
        users = Users(world, watcher, choices)
        users.put_again()
        users.start_batch()
        world.run(240, step=20)
        faults.on = True
        for _ in range(24):
            users.act()
            if seconds := choices.choice([0, 0, 10, 60, 180]):
                world.run(seconds, step=min(seconds, 20))
            assert not watcher.worse, watcher.worse[0]
        faults.on = False
        promise.run_to_rest(world)
        assert not watcher.worse, watcher.worse[0]
        _check_at_rest(world, users)
        return Counter({"revisions": watcher.revisions, "corrections": len(users.corrections)}) + faults.injected


def _check_at_rest(world, users):
    for prefix, number, text in users.corrections:
        document = json.loads(promise.read(world.stack, f"{prefix}document.json"))
        (page,) = (page for page in document["pages"] if page["page"] == number)
        assert text in page["text"], f"{prefix}: the correction of page {number} is lost"
    for prefix in PREFIXES:
        if text := promise.read(world.stack, f"{prefix}document.json"):
            document = json.loads(text)
            job = world.job(document["job_id"])
            assert (job["revision"], job["pages"]["by_status"]) == (document["revision"], document["summary"]["pages"])
            if "document.txt" in document["files"]:
                assert promise.read(world.stack, f"{prefix}document.txt") == promise.as_text(document), prefix
