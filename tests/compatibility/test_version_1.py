"""What was stored in format version 1 opens whole. The files in v1/ are never changed."""

import base64
import json
import shutil
from pathlib import Path

import jsonschema

from devstack.harness.commands import pagefleet
from devstack.samples.files import CHECKOUT
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.assemble import webhooks
from lambdas.stores.calls import Calls
from pagefleet import DocumentResult
from tests.compatibility.stored import CONFIG, restore
from tests.faults import promise
from tests.faults.test_batches import settled, start
from tests.faults.test_events import Receiver

V1 = Path(__file__).with_name("v1")


def holds(now, then):
    """Everything that was there still is. More may have come."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_a_result_opens_whole_and_can_be_explained_and_exported(tmp_path):
    stored = json.loads((V1 / "document.json").read_text())
    jsonschema.validate(stored, json.loads((CHECKOUT / "docs/document.schema.json").read_text()))
    assert holds(DocumentResult.model_validate(stored).model_dump(mode="json"), stored)
    shutil.copy(V1 / "document.json", tmp_path)
    assert "Page 3 is suspect" in pagefleet("explain", ".", cwd=tmp_path).stdout
    assert pagefleet("export", ".", "--format", "txt,alto", cwd=tmp_path).returncode == 3
    assert (tmp_path / "document.txt").read_text().startswith(stored["pages"][0]["text"])
    assert holds(json.loads((tmp_path / "document.json").read_text())["pages"], stored["pages"])


def test_a_deployment_in_mid_work_goes_on_from_its_items_objects_and_messages(monkeypatch):
    stored, receiver = json.loads((V1 / "deployment.json").read_text()), Receiver()
    monkeypatch.setattr(webhooks, "async_client", receiver.client)
    kinds = {item["pk"]["S"].partition("#")[0] for item in stored["items"]}
    assert kinds == {"batch", "call", "fleet", "inbox", "job", "key", "lease", "reusable", "spend"}
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        restore(world, stored)
        views = [*world.api("GET", "/v1/jobs")["jobs"], *world.api("GET", "/v1/batches")["batches"]]
        unsigned = [{name: value for name, value in view.items() if name != "report"} for view in stored["views"]]
        assert holds(views, unsigned)

        promise.run_to_rest(world)
        jobs = {job["name"]: job for job in world.api("GET", "/v1/jobs")["jobs"]}
        assert {name: job["status"] for name, job in jobs.items()} == {
            **dict.fromkeys(("complete", "being redone", "running", "locked", "a.tif", "c.tif"), "complete"),
            "flagged": "needs_review",
            "b.txt": "failed",
            "awaited": "failed",
        }
        assert len(world.document(jobs["running"]["id"])["pages"]) == 40
        assert receiver.paths() == {"/all": 2}
        assert Calls(world.stack.table).last_stale_job("0" * 32) == jobs["flagged"]["id"]

        read = len(world.workers.read)
        assert settled(world, start(world))["files_unchanged"] == 2
        again = world.api("POST", "/v1/jobs", params={"filename": "again"}, content=_upload(stored, jobs["complete"]))
        world.finish(again["id"])
        assert (world.document(again["id"])["reused_from"], len(world.workers.read)) == (jobs["complete"]["id"], read)


def _upload(stored, job):
    return next(base64.b64decode(one[2]) for one in stored["objects"] if one[1] == f"uploads/{job['id']}")
