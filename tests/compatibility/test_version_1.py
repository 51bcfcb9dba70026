"""What was stored in format version 1 still opens, with nothing lost. The files in v1/ are never changed."""

import base64
import hashlib
import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import jsonschema
from aws_lambda_powertools.event_handler.api_gateway import BaseRouter

from devstack.harness.commands import pagefleet
from devstack.samples.files import CHECKOUT, encode, text_page
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.functions.mistral import waiting
from lambdas.model.ids import derived_id
from lambdas.pipeline.assemble import webhooks
from lambdas.stores.calls import Calls
from pagefleet import DocumentResult, read
from pagefleet.config import ModelConfig
from pagefleet.documents import file_sha256
from tests.compatibility.stored import CONFIG, restore
from tests.faults import promise
from tests.faults.test_batches import settled, start
from tests.faults.test_events import Receiver
from tests.faults.test_mistral import ocr

V1 = Path(__file__).with_name("v1")
# Fingerprints as version 1 computed them: of a local run with the defaults, and of a job under CONFIG.
PADDLE_V1 = (
    '{"model":"paddle","engine":"paddle","max_tokens":null,"max_continuations":null,"ctx":null,"context_tokens":null,'
    '"model_revision":"PP-OCRv6 small, pagefleet 0.1.0","served_ctx":null,"text_layer":"never"}'
)
SURYA_V1 = (
    '{"model":"ocr","engine":"surya","max_tokens":12288,"max_continuations":2,"ctx":18432,"context_tokens":null,'
    '"model_revision":null,"served_ctx":null,"text_layer":"never"}'
)


def contains(now, then):
    """Whether `now` contains everything in `then`. It may have more keys."""
    if isinstance(then, dict):
        return all(name in now and contains(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(contains, now, then))
    return now == then


def test_a_result_opens_without_loss_and_can_be_explained_and_exported(tmp_path):
    stored = json.loads((V1 / "document.json").read_text())
    jsonschema.validate(stored, json.loads((CHECKOUT / "docs/document.schema.json").read_text()))
    assert contains(DocumentResult.model_validate(stored).model_dump(mode="json"), stored)
    shutil.copy(V1 / "document.json", tmp_path)
    assert "Page 3 is suspect" in pagefleet("explain", ".", cwd=tmp_path).stdout
    assert pagefleet("export", ".", "--format", "txt,alto", cwd=tmp_path).returncode == 3
    assert (tmp_path / "document.txt").read_text().startswith(stored["pages"][0]["text"])
    assert contains(json.loads((tmp_path / "document.json").read_text())["pages"], stored["pages"])


def test_a_deployment_in_mid_work_resumes_from_its_items_objects_and_messages(monkeypatch):
    stored, receiver = json.loads((V1 / "deployment.json").read_text()), Receiver()
    monkeypatch.setattr(webhooks, "async_client", receiver.client)
    kinds = {item["pk"]["S"].partition("#")[0] for item in stored["items"]}
    assert kinds == {"batch", "call", "fleet", "inbox", "job", "key", "lease", "reusable", "spend"}
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        restore(world, stored)
        views = [*world.api("GET", "/v1/jobs")["jobs"], *world.api("GET", "/v1/batches")["batches"]]
        unsigned = [{name: value for name, value in view.items() if name != "report"} for view in stored["views"]]
        assert contains(views, unsigned)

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

        pages_read = len(world.workers.read)
        assert settled(world, start(world))["files_unchanged"] == 2
        again = world.api("POST", "/v1/jobs", params={"filename": "again"}, content=_upload(stored, jobs["complete"]))
        world.finish(again["id"])
        assert (world.document(again["id"])["reused_from"], len(world.workers.read)) == (
            jobs["complete"]["id"],
            pages_read,
        )


def test_version_1s_results_are_merged_into_and_not_read_again(monkeypatch):
    monkeypatch.setattr(webhooks, "async_client", Receiver().client)
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        restore(world, json.loads((V1 / "deployment.json").read_text()))
        promise.run_to_rest(world)
        stack, pages_read = world.stack, len(world.workers.read)
        older = json.loads(promise.read(stack, "results/a.tif/document.json"))
        stack.s3.put_object(stack.bucket, "inbox/a.tif", stack.s3.buckets[stack.bucket]["inbox/a.tif"].read())
        view = settled(world, start(world, options={"formats": ["hocr"]}))
        newer = json.loads(promise.read(stack, "results/a.tif/document.json"))
        assert (view["files"]["complete"], view["pages_done"], len(world.workers.read)) == (1, 0, pages_read)
        assert (newer["job_id"] != older["job_id"], newer["revision"]) == (True, 1)
        assert contains(newer["pages"], older["pages"])


def test_finished_work_is_read_again_once_the_image_changes_after_the_upgrade(monkeypatch):
    stored = json.loads((V1 / "deployment.json").read_text())
    monkeypatch.setattr(webhooks, "async_client", Receiver().client)
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        restore(world, stored)
        promise.run_to_rest(world)
        complete = next(view for view in stored["views"] if view.get("name") == "complete")

        def reuse():
            job = world.api("POST", "/v1/jobs", params={"filename": "again"}, content=_upload(stored, complete))["id"]
            world.finish(job)
            return world.document(job)["reused_from"], settled(world, start(world))["files_unchanged"]

        assert reuse() == (complete["id"], 2)
        deploy_image(world, "team/worker:2")
        assert reuse() == (None, 0)


def test_a_repeated_mistral_call_joins_its_version_1_job_until_the_image_changes(monkeypatch):
    file = promise.file_of(1)
    call_id = derived_id("default", hashlib.sha256(file.content).hexdigest(), "", SURYA_V1)
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:

        def sleep(_):
            event = BaseRouter.current_event
            world.run(10, step=10)
            BaseRouter.current_event = event

        def jobs_after_a_call():
            assert ocr(world, file).status_code == 200
            return [job["id"] for job in world.api("GET", "/v1/jobs")["jobs"]]

        monkeypatch.setattr(waiting, "time", SimpleNamespace(time=time.time, sleep=sleep))
        with patch.object(ModelConfig, "source_id", None):  # As version 1 stored its settings.
            assert jobs_after_a_call() == [derived_id(call_id, "")]
        assert jobs_after_a_call() == [derived_id(call_id, "")]
        deploy_image(world, "team/worker:2")
        assert (len(jobs_after_a_call()), len(world.workers.read)) == (2, 2)


def deploy_image(world, image):
    for name in ("api", "split", "assemble", "mistral"):
        config = json.loads(world.function(name).environment["PAGEFLEET_CONFIG"])
        config["models"]["ocr"]["image"] = image
        world.function(name).restart(PAGEFLEET_CONFIG=json.dumps(config))


def test_a_local_result_is_not_read_again(tmp_path):
    stored, folder = json.loads((V1 / "document.json").read_text()), tmp_path / "out/a.pdf"
    (tmp_path / "a.pdf").write_bytes(b"Reading this would fail.")
    folder.mkdir(parents=True)
    stored |= {"sha256": file_sha256(tmp_path / "a.pdf"), "files": ["document.json"]}
    (folder / "document.json").write_text(json.dumps(stored))
    result = read(tmp_path / "a.pdf", out=tmp_path / "out")
    assert (result.job_id, result.error, len(result.pages)) == (stored["job_id"], None, len(stored["pages"]))


def test_a_local_run_resumes_from_its_journal(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(text_page()))
    (tmp_path / "out/a.png").mkdir(parents=True)
    header = {"version": 1, "sha256": file_sha256(tmp_path / "a.png"), "settings": PADDLE_V1}
    page = {"page": 1, "status": "ok", "text": "From the journal", "model": "paddle"}
    (tmp_path / "out/a.png/.unfinished.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(page)}\n")
    assert read(tmp_path / "a.png", out=tmp_path / "out").pages[0].text == "From the journal"


def _upload(stored, job):
    return next(base64.b64decode(one[2]) for one in stored["objects"] if one[1] == f"uploads/{job['id']}")
