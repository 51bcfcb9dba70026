"""All that a deployment stores, as a fixture. To record one: python -m tests.compatibility.stored FILE"""

import base64
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from devstack.simulation.s3 import Object
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from devstack.template import name_in
from lambdas.stores.calls import Calls
from pagefleet.config import parse_config
from tests.faults.promise import file_of
from tests.faults.test_batches import SETTINGS, put, settled, start
from tests.faults.test_redo import CUT

CONFIG = parse_config(SETTINGS | {"webhooks": {"all": {"url": "http://127.0.0.1:1/all", "events": ["batch.finished"]}}})


def _queues(stack):
    urls = json.loads(stack.template.output("Queues"))
    return {name: stack.sqs.queues[name_in(url)] for name, url in urls.items()}


def restore(world, stored):
    stack = world.stack
    world.clock.move_to(stored["time"])
    stack.api_key = stored["api_key"]
    for item in stored["items"]:
        stack.dynamodb._store((item["pk"]["S"], item["sk"]["S"]), item)
    for bucket, key, content, etag, modified, metadata in stored["objects"]:
        content, when = base64.b64decode(content), datetime.fromtimestamp(modified, UTC)
        stack.s3.buckets[bucket][key] = Object(content, etag, len(content), when, metadata)
    for name, body in stored["messages"]:
        stack.sqs.send_message(json.loads(stack.template.output("Queues"))[name], body)


def live_a_little(world):
    """Ends in mid-work, with every kind of item and of message."""

    def send(name, file, **options):
        return world.api("POST", "/v1/jobs", params={"filename": name, **options}, content=file.content)["id"]

    stack = world.stack
    stack.pollers = [poller for poller in stack.pollers if "webhooks" not in poller.function.name]
    world.run(130)
    world.finish(send("complete", file_of(2, 1)))
    world.workers.more = CUT
    world.finish(flagged := send("flagged", file_of(1, 2)), send("being redone", file_of(1, 3)))
    world.workers.more = {}
    put(world, {"a.tif": file_of(1, 4).content, "b.txt": b"no scan"})
    settled(world, start(world))
    stack.s3.put_object(stack.bucket, "inbox/a.tif", file_of(1, 5).content)
    Calls(stack.table).note_stale_job("0" * 32, flagged)
    world.run(120)
    world.api("POST", "/v1/jobs", json={"filename": "awaited"})
    send("running", file_of(40, 6))
    world.run(45)
    world.api("POST", "/v1/fleets/ocr/resume")
    redone = next(job for job in world.api("GET", "/v1/jobs")["jobs"] if job["name"] == "being redone")
    world.api("POST", f"/v1/jobs/{redone['id']}/redo")
    send("locked", file_of(1, 7, locked=True), password=file_of(1, 7, locked=True).password)
    stack.s3.put_object("scans", "other/c.tif", file_of(1, 8).content)
    start(world, source="s3://scans/other/")


def _record():
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        live_a_little(world)
        stack = world.stack
        return {
            "time": time.time(),
            "api_key": stack.api_key,
            "views": [*world.api("GET", "/v1/jobs")["jobs"], *world.api("GET", "/v1/batches")["batches"]],
            "items": list(stack.dynamodb.items.values()),
            "objects": [
                [bucket, key, base64.b64encode(one.read()).decode(), one.etag, one.modified.timestamp(), one.metadata]
                for bucket, objects in stack.s3.buckets.items()
                for key, one in objects.items()
            ],
            "messages": [
                [name, message.body]
                for name, queue in _queues(stack).items()
                for message in (*queue.ready, *queue.hidden.values())
            ],
        }


if __name__ == "__main__":
    parts = (
        f'"{name}": '
        + ("[\n" + ",\n".join(map(json.dumps, part)) + "\n]" if isinstance(part, list) else json.dumps(part))
        for name, part in _record().items()
    )
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(parts) + "\n}\n")
