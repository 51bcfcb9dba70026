"""The code's names have changed since version 1. The stored ones, which the first release wrote and reads, have not."""

import json
from pathlib import Path

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.model.messages import ReadPage, parse_message
from tests.compatibility import stored

V1 = json.loads((Path(__file__).with_name("v1") / "deployment.json").read_text())


def names_in(items):
    """Each kind of item's attributes, and the keys of the JSON that they hold."""
    names = set()
    for item in items:
        kind = item["pk"]["S"].partition("#")[0], item["sk"]["S"].partition("#")[0].partition("/")[0]
        names |= {(*kind, name) for name in item}
        for name in {"state", "entry", "progress", "round"} & item.keys():
            if item[name]["S"].startswith("{"):
                names |= {(*kind, name, key) for key in json.loads(item[name]["S"])}
    return names


def test_the_same_work_stores_every_name_that_version_1_did():
    with open_memory_world(stored.CONFIG, None, Workers(30, 10)) as world:
        stored.live_a_little(world)
        now = names_in(world.stack.dynamodb.items.values())
    only_at_times = {("fleet", "fleet", "state", "saturation")}
    assert names_in(V1["items"]) - now - only_at_times == set()


def test_a_cancel_and_a_retry_are_stored_under_their_first_names():
    with open_memory_world(stored.CONFIG, None, Workers(0, 0, fate=lambda _: "fails")) as world:
        job, items = world.send(1), world.stack.dynamodb.items
        assert world.run(600, lambda: "lost_turns" in items.get((f"job#{job}", "page#00000001"), {}))
        world.api("POST", f"/v1/jobs/{job}/cancel")
        assert json.loads(items[f"job#{job}", "job"]["ending"]["S"])["code"] == "cancelled"


def test_each_untagged_message_of_version_1_gets_its_kind():
    routed = [(queue, body) for queue, body in V1["messages"] if "/" not in queue]
    assert {(queue, parse_message(queue, body).kind) for queue, body in routed} == {
        ("split", "file_arrived"),
        ("split", "job_step"),
        ("dispatch", "dispatch"),
        ("assemble", "batch_step"),
        ("webhooks", "webhook"),
    }
    assert {ReadPage.model_validate_json(body).kind for queue, body in V1["messages"] if "/" in queue} == {"page"}


@pytest.mark.parametrize(
    ("queue", "body", "kind"),
    [
        ("assemble", '{"version":1,"job_id":"a"}', "job_step"),
        ("dispatch", '{"version":1,"model":"a","own_wakes":0,"stopped_job":null}', "dispatch"),
        ("dispatch", '{"version":1,"model":"a","own_wakes":1,"stopped_job":"b"}', "cancel_pages"),
        ("split", '{"version":"0","detail":{"bucket":{"name":"a"},"object":{"key":"b"}}}', "file_arrived"),
    ],
)
def test_so_do_those_that_the_recording_lacks(queue, body, kind):
    assert parse_message(queue, body).kind == kind


@pytest.mark.parametrize("body", ["", "[]", "{}", '{"kind":"other"}', '{"version":2,"job_id":"a"}'])
def test_anything_else_is_refused(body):
    with pytest.raises(ValueError, match=r"validation error|Expecting value"):
        parse_message("split", body)
