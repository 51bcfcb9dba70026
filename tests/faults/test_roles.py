"""Every role on every route of both APIs. A new route fails the first test until it has a row in the table."""

import hashlib
import re

import pytest

from devstack.simulation.stack import open_memory_world
from lambdas.functions import api, mistral
from lambdas.model.access import Caller
from lambdas.stores.api_keys import ApiKeys
from pagefleet.cloud.api_keys import Role, item_key, key_id
from pagefleet.config import parse_config
from tests.faults.promise import file_of
from tests.faults.test_batches import SETTINGS, put, rulings, settled, start

ALL = "full read-only reviewer operator"
READERS, REVIEWERS, OPERATORS = "full read-only reviewer", "full reviewer", "full operator"
ALLOWED = {
    "POST /v1/jobs": "full",
    "GET /v1/jobs": ALL,
    "GET /v1/jobs/<job_id>": ALL,
    "GET /v1/jobs/<job_id>/result": READERS,
    "POST /v1/jobs/<job_id>/cancel": OPERATORS,
    "POST /v1/jobs/<job_id>/redo": REVIEWERS,
    "POST /v1/jobs/<job_id>/exports": REVIEWERS,
    "GET /v1/jobs/<job_id>/pages/<page>": READERS,
    "POST /v1/jobs/<job_id>/pages/<page>/review": REVIEWERS,
    "DELETE /v1/jobs/<job_id>": "full",
    "POST /v1/batches": "full",
    "GET /v1/batches": ALL,
    "GET /v1/batches/<batch_id>": ALL,
    "POST /v1/batches/<batch_id>/pause": OPERATORS,
    "POST /v1/batches/<batch_id>/resume": OPERATORS,
    "POST /v1/batches/<batch_id>/cancel": OPERATORS,
    "POST /v1/batches/<batch_id>/redo": "full",
    "POST /v1/batches/<batch_id>/exports": "full",
    "DELETE /v1/batches/<batch_id>": "full",
    "POST /v1/erasures": "full",
    "GET /v1/erasures/<erasure_id>": ALL,
    "GET /v1/models": ALL,
    "GET /v1/key": ALL,
    "GET /v1/jobs/<job_id>/scan": READERS,
    "GET /v1/fleets": ALL,
    "POST /v1/fleets/<model>/resume": OPERATORS,
    "GET /v1/openapi.json": ALL,
    "mistral POST /v1/ocr": "full",
    "mistral POST /v1/files": "full",
    "mistral GET /v1/files/<file_id>": READERS,
    "mistral GET /v1/files/<file_id>/url": READERS,
    "mistral DELETE /v1/files/<file_id>": "full",
}
CONFIG = parse_config(SETTINGS | {"mistral": {}})


@pytest.fixture(scope="module")
def world():
    with open_memory_world(CONFIG) as world:
        put(world, rulings(1))
        world.ids = {"job_id": world.send(1), "batch_id": start(world), "model": "ocr"}
        settled(world, world.ids["batch_id"])
        yield world


def as_key(world, name, role=Role.FULL, holder=None):
    """The keyword arguments of a request with a new key."""
    return {"headers": {"authorization": f"Bearer {ApiKeys(world.stack.table).create(name, Role(role), holder)}"}}


def call(world, route, ids, **key):
    *is_mistral, method, path = route.split()
    url = world.stack.mistral_url if is_mistral else world.stack.api_url
    return world.http.request(method, url + re.sub("<(.*?)>", lambda name: ids.get(name[1], "1"), path), **key)


def test_the_table_has_every_route():
    assert set(ALLOWED) == {
        f"{prefix}{route.method} {route.path}"
        for prefix, app in (("", api.app), ("mistral ", mistral.app))
        for route in app._static_routes + app._dynamic_routes
    }


@pytest.mark.parametrize("route", ALLOWED)
def test_a_route_admits_exactly_its_roles(world, route):
    answers = {role: call(world, route, {}, **as_key(world, "default", role)) for role in ALL.split()}
    assert [role for role, answer in answers.items() if answer.status_code != 403] == ALLOWED[route].split()
    assert all(answer.json()["code"] == "forbidden" for answer in answers.values() if answer.status_code == 403)
    assert all(answer.status_code not in (401, 500) for answer in answers.values())
    assert call(world, route, {}).status_code == 401


@pytest.mark.parametrize("route", [route for route in ALLOWED if re.search("<(job|batch)_id>", route)])
def test_only_an_operator_reaches_the_jobs_and_batches_of_another_name(world, route):
    for role in ALLOWED[route].split():
        answer = call(world, route, world.ids, **as_key(world, "other", role))
        assert answer.is_success if role == "operator" else answer.json()["code"] == "not_found"


def test_a_job_shows_a_key_only_the_presigned_urls_that_its_role_allows(world):
    waiting = world.api("POST", "/v1/jobs", json={"filename": "a"})["id"]
    for field, job, roles in (("upload", waiting, "full"), ("files", world.ids["job_id"], READERS)):
        views = {role: world.api("GET", f"/v1/jobs/{job}", **as_key(world, "default", role)) for role in ALL.split()}
        assert [role for role, view in views.items() if view[field]] == roles.split()
    cancelled = world.api("POST", f"/v1/jobs/{world.ids['job_id']}/cancel", **as_key(world, "ops", "operator"))
    assert cancelled["files"] is None


def test_an_operator_pauses_and_resumes_the_batch_of_another_name(world):
    put(world, {"more/a.tif": file_of(1, 5).content})
    batch, operator = start(world, source="s3://scans/court/more/"), as_key(world, "ops", "operator")
    assert world.api("POST", f"/v1/batches/{batch}/pause", **operator)["status"] == "paused"
    assert world.api("POST", f"/v1/batches/{batch}/resume", **operator)["status"] == "running"
    assert settled(world, batch)["status"] == "complete"


def test_a_key_of_the_first_release_has_full_rights_and_that_release_rejects_a_limited_key(world):
    keys, table, old = ApiKeys(world.stack.table), world.stack.table, f"pf_{'a' * 12}_{'b' * 48}"
    table.create(item_key(key_id(old)) | {"name": "team", "hash": hashlib.sha256(old.encode()).hexdigest()})
    assert keys.caller_with(old) == Caller("team", "full", "team")
    for role in Role:
        key = keys.create("team", role, "night shift")
        assert keys.caller_with(key) == Caller("team", role, "night shift")
        is_valid_there = table.get(item_key(key_id(key)))["hash"] == hashlib.sha256(key.encode()).hexdigest()
        assert is_valid_there == (role is Role.FULL)
