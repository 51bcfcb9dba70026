"""Erasing a document wherever it is, and deleting a batch."""

import hashlib
import json
import unicodedata
from pathlib import Path

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.assemble import webhooks
from lambdas.pipeline.batches import reporting
from lambdas.pipeline.erasures import jobs as search
from lambdas.pipeline.erasures import step
from lambdas.stores.api_keys import ApiKeys
from pagefleet.config import parse_config
from tests.compatibility import stored
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_batches import SETTINGS, put, report_of, rulings, settled, start
from tests.faults.test_crashes import OneCrash, insistently
from tests.faults.test_events import Receiver
from tests.faults.test_mistral import upload
from tests.faults.test_redo import CUT
from tests.faults.test_reviews import change

CONFIG = parse_config(SETTINGS | {"mistral": {}})
NAME, SECRET = "sealed-ruling.tif", file_of(1, 40)
HASH = hashlib.sha256(SECRET.content).hexdigest()


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        yield world


def send(world, name, file):
    return world.api("POST", "/v1/jobs", params={"filename": name}, content=file.content)["id"]


def done(world, erasure):
    path = f"/v1/erasures/{erasure['id']}"
    assert world.run(3600, lambda: world.api("GET", path)["status"] == "done", step=30)
    return world.api("GET", path)


def erase(world, **what):
    return done(
        world, insistently(lambda: world.api("POST", "/v1/erasures", headers={"idempotency-key": "1"}, json=what))
    )


def names(world):
    return sorted(job["name"] for job in world.api("GET", "/v1/jobs?limit=100")["jobs"])


def rows(world, batch):
    return [file["name"] for file in report_of(world, world.api("GET", f"/v1/batches/{batch}"))["files"]]


def traces(world, *texts, in_table=True):
    """The keys of the objects and items that hold one of the texts. The users' own bucket is left out."""
    stack = world.stack
    places = {
        key: f"{key} {one.metadata} {one.read().decode(errors='replace')}"
        for bucket in (stack.bucket, stack.work_bucket)
        for key, one in stack.s3.buckets[bucket].items()
    }
    places |= {key: str(item) for key, item in stack.dynamodb.items.items() if in_table}
    return [key for key, content in places.items() if any(text in content for text in texts)]


@pytest.mark.parametrize("what", [{"name": NAME}, {"sha256": HASH.upper()}], ids=["name", "hash"])
def test_nothing_of_an_erased_document_is_left_and_everything_else_is(world, what):
    world.workers.more = CUT
    put(world, {NAME: SECRET.content, **rulings(2)})
    batch = settled(world, start(world, out=f"s3://{world.stack.bucket}/texts"))["id"]
    world.workers.more = {}
    world.stack.s3.put_object(world.stack.bucket, f"inbox/{NAME}", SECRET.content)
    world.finish(send(world, NAME, SECRET), kept := send(world, f"un{NAME[1:]}", file_of(1, 41)))
    upload(world, SECRET.content, NAME), upload(world, b"another file")
    promise.run_to_rest(world)
    events = len(world.stack.events.published)

    erasure = erase(world, **what)
    assert (erasure["jobs"], erasure["rows"], erasure["uploads"]) == (3, 1, 1)
    assert traces(world, NAME, HASH, SECRET.texts[0], in_table=False) == []
    assert (rows(world, batch), world.job(kept)["status"]) == (["000.tif", "001.tif"], "complete")
    assert len(report_of(world, world.api("GET", f"/v1/batches/{batch}"))["flagged_pages"]) == 4
    promise.run_to_rest(world)
    assert traces(world, NAME, HASH, SECRET.texts[0]) == []
    assert len(traces(world, "another file")) == 1
    assert len(world.stack.events.published) == events
    assert f"court/{NAME}" in world.stack.s3.buckets["scans"]
    assert NAME not in world.stack.log.getvalue()


def test_a_name_is_whole_and_of_one_key_and_a_hash_finds_copies_under_other_names(world):
    decomposed, own_key = unicodedata.normalize("NFD", "città.tif"), world.stack.api_key
    world.finish(send(world, decomposed, SECRET), send(world, "a/città.tif", SECRET), send(world, "copy", SECRET))
    other_key = world.stack.api_key = ApiKeys(world.stack.table).create("other")
    world.finish(send(world, "città.tif", SECRET))
    world.stack.api_key = own_key
    assert (erase(world, name="città.tif")["jobs"], names(world)) == (1, ["a/città.tif", "copy"])
    assert ((erasure := erase(world, sha256=HASH))["jobs"], names(world)) == (2, [])
    world.stack.api_key = other_key
    assert names(world) == ["città.tif"]
    assert world.request("GET", f"/v1/erasures/{erasure['id']}").status_code == 404


@pytest.mark.parametrize("body", [{}, {"name": ""}, {"name": "a", "sha256": HASH}, {"sha256": "abc"}])
def test_an_unclear_request_erases_nothing(world, body):
    assert world.request("POST", "/v1/erasures", json=body).json()["code"] == "invalid_request"


def test_a_file_that_is_sent_after_the_request_stays(world):
    world.finish(send(world, NAME, SECRET))
    erasure = world.api("POST", "/v1/erasures", json={"name": NAME})
    world.clock.shift(1)
    later = send(world, NAME, file_of(1, 41))
    assert (done(world, erasure)["jobs"], world.finish(later)) == (1, ["complete"])


def test_a_name_finds_rows_that_have_no_job_and_dry_runs(world):
    put(world, {NAME: b"no scan", "Thumbs.db": b"x", **rulings(1)})
    settled(world, start(world, dry_run=True))
    batch = settled(world, start(world))["id"]
    (job,) = world.api("GET", "/v1/jobs", params={"name": NAME})["jobs"]
    world.request("DELETE", f"/v1/jobs/{job['id']}")
    assert [erase(world, name=name)["rows"] for name in (NAME, "Thumbs.db")] == [1, 1]
    promise.run_to_rest(world)
    assert (rows(world, batch), traces(world, NAME, "Thumbs.db")) == (["000.tif"], [])


def test_a_hash_leaves_the_row_of_the_file_that_replaced_it(world):
    put(world, {NAME: SECRET.content})
    settled(world, start(world))
    put(world, {NAME: file_of(1, 41).content})
    batch = settled(world, start(world))["id"]
    assert (erase(world, sha256=HASH)["rows"], rows(world, batch)) == (0, [NAME])
    assert promise.check_document(world.stack, f"batches/{batch}/{NAME}/", file_of(1, 41))["status"] == "complete"


@pytest.mark.parametrize("seconds", range(0, 420, 60))
def test_a_running_batch_ends_without_the_row_whenever_the_erasure_comes(monkeypatch, seconds):
    monkeypatch.setattr(reporting, "_ENTRIES_A_STEP", 1)
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        put(world, {f"0-{NAME}": SECRET.content, **rulings(3, 1)})
        batch = start(world)
        world.run(seconds, step=10)
        erase(world, name=f"0-{NAME}")
        promise.run_to_rest(world)
        assert (rows(world, batch), traces(world, NAME)) == (["000.tif", "001.tif", "002.tif"], [])


def reviewed(world, name):
    world.finish(job := send(world, name, SECRET))
    assert change(world, job, 1, action="add", text="Typed by a person").is_success
    world.finish(job)
    return job


def test_reviews_stay_until_the_last_job_of_their_file_is_deleted(world):
    first = reviewed(world, "first")
    world.finish(send(world, "second", SECRET), last := send(world, "last", SECRET))
    world.request("DELETE", f"/v1/jobs/{first}")
    erase(world, name="second")
    promise.run_to_rest(world)
    assert "Typed by a person" in world.api("GET", f"/v1/jobs/{last}/pages/1")["page"]["text"]
    assert len(traces(world, f"{HASH}/1.json")) == 1
    world.request("DELETE", f"/v1/jobs/{last}")
    promise.run_to_rest(world)
    assert traces(world, "Typed by a person", HASH) == []


@pytest.mark.parametrize("what", [{"name": NAME}, {"sha256": HASH}], ids=["name", "hash"])
def test_the_reviews_are_gone_when_an_erasure_is_done(world, what):
    reviewed(world, NAME)
    erase(world, **what)
    assert traces(world, "Typed by a person") == []


def test_a_search_resumes_in_small_steps_and_erasures_share_it(world, monkeypatch):
    world.finish(*(send(world, f"{number % 3}", file_of(1, number)) for number in range(9)))
    monkeypatch.setattr(search, "JOBS_AT_ONCE", 2)
    monkeypatch.setattr(step, "_WORKING_SECONDS", -1)
    listings, listed = [], (jobs := world.function("assemble").module.services().jobs).listed
    monkeypatch.setattr(jobs, "listed", lambda *where: listings.append(where) or listed(*where))
    erasures = [world.api("POST", "/v1/erasures", json={"name": name}) for name in "01x"]
    assert [done(world, one)["jobs"] for one in erasures] == [3, 3, 0]
    assert names(world) == ["2"] * 3
    assert [cursor for _, cursor in listings].count(None) == 1


def test_a_deleted_batch_leaves_nothing_of_any_run_and_can_be_started_anew(world):
    put(world, {NAME: SECRET.content})
    batch = start(world)
    assert world.request("DELETE", f"/v1/batches/{batch}").json()["code"] == "not_finished"
    settled(world, batch)
    settled(world, start(world, options={"reuse": False}))
    kept = send(world, "kept", file_of(1, 41))
    erasure = world.api("DELETE", f"/v1/batches/{batch}")
    assert world.api("DELETE", f"/v1/batches/{batch}")["id"] == erasure["id"]
    assert world.request("GET", f"/v1/batches/{batch}").status_code == 404
    assert world.api("GET", "/v1/batches")["batches"] == []
    assert world.request("POST", "/v1/batches", json={"source": "s3://scans/court/"}).json()["code"] == "not_finished"
    assert (done(world, erasure)["jobs"], names(world)) == (2, ["kept"])
    assert traces(world, NAME, batch, SECRET.texts[0], in_table=False) == []

    assert settled(world, start(world))["files"] == {"complete": 1}
    promise.run_to_rest(world)
    assert promise.check_document(world.stack, f"batches/{batch}/{NAME}/", SECRET)["status"] == "complete"
    done(world, world.api("DELETE", f"/v1/batches/{batch}"))
    promise.run_to_rest(world)
    assert (traces(world, NAME, "court/"), world.job(kept)["status"]) == ([], "complete")


def test_a_large_batch_is_deleted_in_waves_with_the_reviews_of_each(world, monkeypatch):
    monkeypatch.setattr(search, "JOBS_AT_ONCE", 2)
    monkeypatch.setattr(search, "MOST_DELETING", 2)
    put(world, rulings(7, 1))
    batch = settled(world, start(world))["id"]
    for job in world.api("GET", "/v1/jobs")["jobs"]:
        assert change(world, job["id"], 1, action="add", text="Typed by a person").is_success
    promise.run_to_rest(world)
    erasure = done(world, world.api("DELETE", f"/v1/batches/{batch}"))
    assert (erasure["jobs"], erasure["rows"]) == (7, 7)
    assert traces(world, ".tif", "Typed by a person", in_table=False) == []


def test_deleting_a_dry_run_or_an_earlier_batch_in_the_same_folder_leaves_the_other_batch_whole(world):
    put(world, {"a/1.tif": SECRET.content, "b/2.tif": file_of(1, 41).content})
    out = f"s3://{world.stack.bucket}/texts"
    earlier = settled(world, start(world, source="s3://scans/court/a/", out=out))["id"]
    world.run(10)
    batch = settled(world, start(world, source="s3://scans/court/b/", out=out))["id"]
    dry_run = settled(world, start(world, source="s3://scans/court/b/", out=out, dry_run=True))["id"]
    assert erase(world, name="1.tif")["rows"] == 1
    for other in (earlier, dry_run):
        done(world, world.api("DELETE", f"/v1/batches/{other}"))
    assert rows(world, batch) == ["2.tif"]
    assert settled(world, start(world, source="s3://scans/court/b/", out=out))["files_unchanged"] == 1


def test_what_the_first_release_stored_is_found_and_erased(monkeypatch):
    monkeypatch.setattr(webhooks, "async_client", Receiver().client)
    with open_memory_world(stored.CONFIG, None, Workers(0, 0)) as world:
        stored.restore(world, json.loads((Path(stored.__file__).with_name("v1") / "deployment.json").read_text()))
        promise.run_to_rest(world)
        (batch,) = (one["id"] for one in world.api("GET", "/v1/batches")["batches"] if "court" in one["source"])
        assert (erase(world, name="a.tif")["jobs"], rows(world, batch)) == (2, ["b.txt"])
        done(world, world.api("DELETE", f"/v1/batches/{batch}"))
        promise.run_to_rest(world)
        assert traces(world, "a.tif", "b.txt") == []


@pytest.mark.slow
def test_a_crash_during_an_erasure_only_delays_it():
    for write in range(1, 1000, 9):  # A run takes a second, and there are about a hundred writes.
        with open_memory_world(CONFIG, faults := OneCrash("assemble", -1), Workers(0, 0)) as world:
            put(world, {NAME: SECRET.content, **rulings(1, 1)})
            batch = settled(world, start(world, out=f"s3://{world.stack.bucket}/texts"))["id"]
            faults.writes_left = write
            assert (erase(world, sha256=HASH)["jobs"], rows(world, batch)) == (1, ["000.tif"])
            assert traces(world, NAME, SECRET.texts[0], in_table=False) == []
            done(world, world.api("DELETE", f"/v1/batches/{batch}"))
            was_crashed = bool(faults.crashes)
            promise.run_to_rest(world)
            assert traces(world, NAME, "000.tif", "court/") == []
        if not was_crashed:
            break
    assert write > 20
