"""`metadata` at a deployment, and finding jobs by name, status, hash and metadata."""

import csv
import hashlib
import io
import json
import unicodedata

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.functions.api import listing
from pagefleet.config import parse_config
from tests.faults.promise import file_of
from tests.faults.test_batches import SETTINGS, put, report_of, rulings, settled, start
from tests.faults.test_redo import CUT
from tests.faults.test_roles import as_key

CASE = {"case": "=12, a&b [città]", "court[s]": ""}
CONFIG = parse_config(SETTINGS | {"inbox": {"key": "scanner", "options": {"metadata": {"from": "inbox"}}}})


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        yield world


def in_query(metadata):
    return {f"metadata[{key}]": value for key, value in metadata.items()}


def send(world, name, number=0, metadata=None, **key):
    params = {"filename": name, **in_query(metadata or {})}
    world.clock.shift(1)
    return world.api("POST", "/v1/jobs", params=params, content=file_of(1, number).content, **key)["id"]


def found(world, headers=None, **params):
    return [job["name"] for job in world.api("GET", "/v1/jobs", params=params, headers=headers)["jobs"]]


def everywhere(world, job):
    event = [one["data"] for one in world.stack.events.published if one["data"].get("job_id") == job][-1]
    return [one["metadata"] for one in (world.job(job), world.document(job), event)]


def test_metadata_comes_back_and_outlasts_a_redo_but_is_no_part_of_the_fingerprint(world):
    world.finish(first := send(world, "a", metadata=CASE))
    world.finish(copy := send(world, "b", metadata={"case": "13"}))
    world.finish(plain := send(world, "c"))
    assert (len(world.workers.read), world.document(copy)["reused_from"]) == (1, first)
    redo = f"/v1/jobs/{first}/redo"
    assert world.request("POST", redo, json={"options": {"metadata": CASE}}).json()["code"] == "invalid_request"
    world.api("POST", redo, json={"options": {"pages": "1"}})
    world.finish(first)
    assert [everywhere(world, job) for job in (first, copy, plain)] == [[CASE] * 3, [{"case": "13"}] * 3, [{}] * 3]


def test_a_batch_gives_its_metadata_to_every_file_and_a_restart_changes_it_without_reading(world):
    put(world, rulings(2, 1))
    world.workers.more = CUT
    for given, kept in ((CASE, CASE), ({"case": "13"}, {"case": "13"}), (None, {"case": "13"})):
        view = settled(world, start(world, options={"metadata": given}))
        files = report_of(world, view)["files"]
        assert view["metadata"] == world.stack.events.published[-1]["data"]["metadata"] == (given or {})
        assert [[file["metadata"], *everywhere(world, file["job_id"])] for file in files] == [[kept] * 4] * 2
        rows = csv.DictReader(io.StringIO(report_of(world, view, "files.csv")))
        assert [json.loads(row["metadata"]) for row in rows] == [kept] * 2
        assert len(world.workers.read) == 2


def test_the_inbox_gives_its_rules_metadata(world):
    world.stack.s3.put_object(world.stack.bucket, "inbox/a", file_of(1).content)
    assert world.run(600, lambda: world.stack.events.published)
    assert world.stack.events.published[0]["data"]["metadata"] == {"from": "inbox"}


@pytest.mark.parametrize("query", ["metadata=a", "metadata[a]=1&metadata[a]=2", "metadata[]=1", "status=don"])
def test_an_unclear_filter_is_refused(world, query):
    assert world.request("GET", f"/v1/jobs?{query}").json()["code"] == "invalid_request"


def test_jobs_are_found_by_each_filter_and_by_all_together(world):
    city = unicodedata.normalize("NFD", "2024/Città.pdf")
    world.finish(redone := send(world, city, 1, CASE), send(world, "2025/b.pdf", 2, {"case": CASE["case"]}))
    world.workers.more = CUT
    world.finish(send(world, "2024/c.pdf", 3, {"case": "1"}))
    assert found(world, name="CITTÀ") == [city]
    assert found(world, name="2024/") == ["2024/c.pdf", city]
    assert found(world, status="complete") == found(world, **in_query({"case": CASE["case"]})) == ["2025/b.pdf", city]
    assert found(world, **in_query(CASE)) == found(world, name="2024", status="complete") == [city]
    assert found(world, status="Needs review, failed") == ["2024/c.pdf"]
    assert found(world, sha256=hashlib.sha256(file_of(1, 2).content).hexdigest().upper()) == ["2025/b.pdf"]
    world.api("POST", f"/v1/jobs/{redone}/redo", json={"options": {"pages": "1"}})
    assert (found(world, status="queued,running"), found(world, status="complete")) == ([city], ["2025/b.pdf"])


@pytest.mark.parametrize("limit", [1, 2, 20])
def test_a_request_looks_at_a_bounded_number_of_jobs_and_the_cursor_misses_none(world, monkeypatch, limit):
    monkeypatch.setattr(listing, "MOST_EXAMINED", 4)
    for number in range(21):
        send(world, f"{'hit' if number in (0, 1, 2, 12, 20) else 'miss'} {number}")
    names, cursor, calls = [], "", world.stack.faults.calls
    while cursor is not None:
        before = calls["api"]
        page = world.api("GET", "/v1/jobs", params={"name": "hit", "limit": limit, "cursor": cursor})
        assert calls["api"] - before <= 4 + 4  # The jobs, and the key twice, the cursor's job and the index.
        names, cursor = names + [job["name"] for job in page["jobs"]], page["next_cursor"]
    assert names == [f"hit {number}" for number in (20, 12, 2, 1, 0)]


def test_an_operator_lists_every_name_in_one_order_and_other_keys_cannot(world):
    other, operator = as_key(world, "other"), as_key(world, "ops", "operator")
    for name in "abcd":
        send(world, name, **(other if name in "bc" else {}))
    world.clock.shift(1)
    world.stack.s3.put_object(world.stack.bucket, "inbox/e", file_of(1).content)
    start(world)
    world.settle()
    page = world.api("GET", "/v1/jobs?limit=2", **operator)
    assert [(job["name"], job["key"]) for job in page["jobs"]] == [("e", "scanner"), ("d", "default")]
    assert found(world, cursor=page["next_cursor"], **operator) == ["c", "b", "a"]
    assert (found(world, key="other", **operator), found(world, key="other")) == (["c", "b"], [])
    assert [batch["key"] for batch in world.api("GET", "/v1/batches", **operator)["batches"]] == ["default"]
    assert world.api("GET", "/v1/batches?key=default", **other)["batches"] == []
