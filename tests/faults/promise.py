"""What must hold of a run, whatever went wrong in it."""

import json
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from PIL import Image

from devstack.samples.files import encode, encrypted, pdf
from devstack.simulation.workers import text_of
from lambdas.model.job import ChildJob
from lambdas.stores.jobs import Jobs
from pagefleet.config import Limits, parse_config
from pagefleet.documents import open_document

CONFIG = parse_config({"models": {"ocr": {"engine": "surya", "fleet": {"max_workers": 3, "pages_per_worker": 4}}}})
PASSWORD = "open sesame"


@dataclass(frozen=True)
class File:
    content: bytes = field(repr=False)
    texts: tuple = field(repr=False)
    password: str | None = None


@cache
def file_of(pages, number=0, locked=False):
    """No two pages, of this file or of one with another number, are alike."""
    images = [Image.new("L", (8 + number, 8 + page), 255) for page in range(pages)]
    content = encode(images[0], "TIFF", save_all=True, append_images=images[1:])
    content = encrypted(pdf(*images), PASSWORD) if locked else content
    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(content)
        with open_document(Path(copy.name), Limits(), PASSWORD) as document:
            texts = tuple(text_of(document.page_file(page + 1)) for page in range(pages))
    return File(content, texts, PASSWORD if locked else None)


def jobs_of(stack):
    return [Jobs(stack.table).get(pk.removeprefix("job#")) for pk, sk in stack.dynamodb.items if sk == "job"]


def read(stack, key):
    one = stack.s3.buckets[stack.bucket].get(key)
    return one and one.read().decode()


def watch_results(stack):
    """At no moment does a document.json stand beside another job's files."""

    def check(bucket, key):
        prefix = key.rpartition("/")[0]
        if key.startswith("results/") and (result := read(stack, f"{prefix}/document.json")):
            document = json.loads(result)
            if "document.txt" in document["files"] and read(stack, f"{prefix}/document.txt") != as_text(document):
                stack.errors.append(f"{prefix} mixes two results")

    stack.s3.after_change = check


def as_text(document):
    return "\f".join(page["text"] + "\n" if page["text"] else "" for page in document["pages"])


def check_document(stack, prefix, file):
    """Returns it. Each page is there once, with this file's own text or a reason."""
    document = json.loads(read(stack, f"{prefix}document.json"))
    pages = document["pages"]
    if pages:
        assert [page["page"] for page in pages] == list(range(1, len(file.texts) + 1)), "a page is missing or doubled"
    for page in pages:
        assert page["text"] == file.texts[page["page"] - 1] if page["status"] == "ok" else page["reasons"], (
            "a page has the wrong text, or no reason"
        )
    assert (document["status"] == "complete") == (bool(pages) and all(page["status"] == "ok" for page in pages))
    assert document["status"] != "failed" or document["error"]["code"]
    assert "document.txt" not in document["files"] or read(stack, f"{prefix}document.txt") == as_text(document)
    return document


def check_erased(stack, job_id):
    everything = [*map(str, stack.dynamodb.items), *(key for bucket in stack.s3.buckets.values() for key in bucket)]
    assert [name for name in everything if job_id in name and "lease#" not in name] == []
    assert not any(
        job_id in (read(stack, key) or "") for key in stack.s3.buckets[stack.bucket] if key.endswith(".json")
    )


def check_at_rest(world):
    stack = world.stack
    assert not {f"passwords/{job.id}" for job in jobs_of(stack)} & set(stack.s3.buckets[stack.work_bucket])
    assert [item for item in stack.dynamodb.items.values() if "flying_for" in item] == []
    assert not world.endpoint.workers
    latest = {event["data"].get("job_id"): event["data"] for event in stack.events.published}
    for job in (job for job in jobs_of(stack) if not (isinstance(job, ChildJob) or job.deleted_at)):
        assert (latest[job.id]["status"], latest[job.id]["revision"]) == (job.status, job.revision)
    for secret in (PASSWORD, stack.api_key, stack.runpod.key, "X-Amz-Signature", "Text of "):
        assert secret not in stack.log.getvalue()
    stored = [
        str(stack.dynamodb.items),
        *(read(stack, key) for key in stack.s3.buckets[stack.bucket] if key.endswith(".json")),
    ]
    for secret in (PASSWORD, stack.api_key, "X-Amz-Signature"):
        assert secret not in "".join(stored)


def run_to_rest(world, within=4 * 86_400):
    """In small steps while workers have pages, and in large ones while only timers run."""
    stack, endpoints, waited = world.stack, world.runpod.endpoints.values(), 0
    while any("watched" in item or "flying_for" in item for item in stack.dynamodb.items.values()) or any(
        endpoint.workers for endpoint in endpoints
    ):
        busy = world.runpod.platform.has_gpus and any(one.workers or one.jobs.counts()["IN_QUEUE"] for one in endpoints)
        step = 30 if busy else max(120, min(waited / 2, 4 * 3600))
        world.run(step, step=step)
        waited += step
        assert waited < within, f"never came to rest: {[job for job in jobs_of(stack) if not job.finished]}"
