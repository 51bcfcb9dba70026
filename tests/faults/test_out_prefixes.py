"""An output prefix belongs to one key name."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
from aws_lambda_powertools.event_handler.api_gateway import BaseRouter

from devstack.simulation.faults import Faults
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.batches import control, ownership
from lambdas.stores.api_keys import ApiKeys
from pagefleet.cloud.names import REVIEWS
from pagefleet.config import parse_config
from tests.faults.promise import file_of
from tests.faults.test_batches import SETTINGS, put, report_of, rulings, settled, start

CONFIG = parse_config(SETTINGS | {"documents_bucket": "ours", "allowed_sources": ["s3://scans/", "s3://ours/"]})


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        put(world, rulings(1))
        world.other = ApiKeys(world.stack.table).create("other")
        yield world


def as_other(world):
    return patch.object(world.stack, "api_key", world.other)


def code_for(world, out, **more):
    body = {"source": "s3://scans/court/", "out": f"s3://ours/{out}", **more}
    return world.request("POST", "/v1/batches", json=body).json().get("code")


@contextmanager
def as_the_first_release():
    with patch.object(control, "claim_out"), patch.object(ownership, "_adopt_released_batches"):
        yield


@pytest.mark.parametrize("is_released", [False, True])
def test_another_name_may_write_neither_there_nor_inside_nor_around(world, is_released):
    with as_the_first_release() if is_released else patch.dict({}):
        batch = settled(world, start(world, out="s3://ours/texts/mine"))["id"]
    with as_other(world):
        for out in ("texts/mine", "texts/mine/", "texts", "texts/mine/000.tif"):
            assert code_for(world, out) == code_for(world, out, dry_run=True) == "out_taken"
        assert code_for(world, "texts/mine2") is None
    assert len(report_of(world, world.api("GET", f"/v1/batches/{batch}"))["files"]) == 1
    assert code_for(world, "texts/mine/more") is None
    assert code_for(world, "texts") == "out_taken"


def test_reviews_are_neither_a_source_nor_a_place_for_results(world):
    assert code_for(world, REVIEWS) == "invalid_request"
    assert code_for(world, "texts", source=f"s3://ours/{REVIEWS}") == "source_not_allowed"


def test_a_dry_run_claims_nothing(world):
    assert code_for(world, "texts", dry_run=True) is None
    with as_other(world):
        assert code_for(world, "texts") is None


class Meanwhile(Faults):
    """Runs `work` once, before the API's call with that number."""

    work, call_number = None, 0

    def meanwhile(self):
        if self.work and self.calls["api"] == self.call_number:
            work, self.work, event = self.work, None, BaseRouter.current_event
            work()
            BaseRouter.current_event = event


def test_of_two_names_that_race_for_nested_prefixes_exactly_one_wins():
    winners = set()
    with open_memory_world(CONFIG, faults := Meanwhile()) as world:
        world.other, codes = ApiKeys(world.stack.table).create("other"), {}

        def rival():
            with as_other(world):
                codes["other"] = code_for(world, f"{number}/inner")

        for number in range(100):
            codes.clear()
            faults.work, faults.call_number = rival, faults.calls["api"] + number
            codes["default"] = code_for(world, str(number))
            if faults.work:
                break
            assert set(codes.values()) == {None, "out_taken"}
            winners |= {name for name, code in codes.items() if code is None}
    assert winners == {"default", "other"}


def test_names_that_the_first_release_let_share_a_prefix_get_no_url_and_start_nothing_there(world):
    with as_the_first_release():
        mine = settled(world, start(world, out="s3://ours/texts"))["id"]
        world.run(10)
        with as_other(world):
            theirs = settled(world, start(world, out="s3://ours/texts"))["id"]
    assert world.api("GET", f"/v1/batches/{mine}")["report"] is None
    assert world.api("GET", f"/v1/jobs/{world.api('GET', '/v1/jobs')['jobs'][0]['id']}")["files"] is None
    assert world.request("POST", f"/v1/batches/{mine}/redo").json()["code"] == code_for(world, "texts") == "out_taken"
    world.api("DELETE", f"/v1/batches/{mine}")
    world.run(1000, step=60)
    with as_other(world):
        view = world.api("GET", f"/v1/batches/{theirs}")
        assert world.document(report_of(world, view)["files"][0]["job_id"])["status"] == "complete"
        assert code_for(world, "texts") is None


def test_the_report_of_a_name_whose_keys_are_revoked_is_not_signed_for_an_earlier_batch(world):
    with as_the_first_release():
        mine = settled(world, start(world, out="s3://ours/texts"))["id"]
        world.run(10)
        with as_other(world):
            settled(world, start(world, out="s3://ours/texts"))
    world.stack.table.delete({"pk": f"key#{world.other.split('_')[1]}", "sk": "key"})
    assert world.api("GET", f"/v1/batches/{mine}")["report"] is None


def test_a_deleted_batch_frees_its_prefix_only_when_its_urls_have_expired(world):
    view = settled(world, start(world, out="s3://ours/texts"))
    world.api("DELETE", f"/v1/batches/{view['id']}")
    with as_other(world):
        assert not world.run(890, lambda: code_for(world, "texts", dry_run=True) is None, step=178)
        assert world.run(120, lambda: code_for(world, "texts") is None, step=60)
    assert world.http.get(view["report"]["report.json"]).status_code == 403


def test_another_names_results_are_no_source_but_the_scans_beside_them_are(world):
    settled(world, start(world, out="s3://ours/texts", options={"formats": ["pdf"]}))
    world.stack.s3.put_object("ours", "texts/scan/document.pdf", file_of(1, 3).content)

    def code(key):
        return world.request("POST", "/v1/jobs", json={"source": f"s3://ours/texts/{key}"}).json().get("code")

    assert code("000.tif/document.pdf") is None
    with as_other(world):
        for key in ("000.tif/document.pdf", "000.tif/document.json", "_report/report.html"):
            assert code(key) == "source_not_allowed"
        assert code("scan/document.pdf") is None
        world.stack.s3.delete_object("ours", "texts/000.tif/document.json")  # As while the result is being replaced.
        report = report_of(world, settled(world, start(world, source="s3://ours/texts/")))
        assert [file["name"] for file in report["files"]] == ["scan/document.pdf"]
