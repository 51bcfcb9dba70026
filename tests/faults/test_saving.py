"""Saving money: the daily budget, coalescing, reuse and the text layer."""

import pytest

from devstack.samples.files import typed
from devstack.samples.prose import prose
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.stores.api_keys import ApiKeys
from pagefleet.config import parse_config
from tests.faults import promise
from tests.faults.promise import CONFIG, file_of
from tests.faults.test_batches import FLEET, billed


def world_with(fleet, workers, **general):
    return open_memory_world(
        parse_config({"models": {"ocr": {"engine": "surya", "fleet": FLEET | fleet}}, **general}), None, workers
    )


def test_the_daily_budget_applies_to_the_inbox_too_and_raises_its_alarm():
    with world_with({}, Workers(200, 12), daily_budget_usd=1.5, max_wait=3600) as world:
        world.stack.s3.put_object(world.stack.bucket, "inbox/a", file_of(380).content)
        world.run(1500, step=10)
        world.run(4 * 3600, step=600)
        (job,) = world.api("GET", "/v1/jobs")["jobs"]
        assert (job["waiting"]["code"], 0.7 < billed(world) <= 1.5) == ("daily_budget", True)
        assert '"OverDailyBudget":[1.0]' in world.stack.log.getvalue()
        for _ in range(3 * 24):
            if world.job(job["id"])["status"] == "complete":
                break
            is_held = (world.fleet()["limit"] or {}).get("code") == "daily_budget"
            world.run(3600, step=3600 if is_held else 10)
        assert world.finish(job["id"]) == ["complete"]


def test_low_priority_pages_share_one_boot_and_an_interactive_page_does_not_wait():
    with world_with({"gather_seconds": 1800}, Workers(60, 10)) as world:
        for number in range(4):
            world.stack.s3.put_object(world.stack.bucket, f"inbox/{number}", file_of(1, number).content)
            world.run(400, step=20)
        assert (world.workers.started, world.fleet()["limit"]["code"]) == ([], "gathering")
        world.run(500, step=10)
        assert (len(world.workers.started), len(world.workers.read)) == (1, 4)
        assert world.finish(world.send(1), within=120) == ["complete"]


@pytest.mark.parametrize(("pages", "is_interactive", "boots"), [(24, False, 1), (24, True, 3), (400, False, 2)])
def test_coalesced_pages_start_only_the_workers_that_are_worth_a_boot(pages, is_interactive, boots):
    with world_with({"gather_seconds": 1800}, Workers(200, 12)) as world:
        if is_interactive:
            world.send(pages)
        else:
            world.stack.s3.put_object(world.stack.bucket, "inbox/a", file_of(pages).content)
        assert world.run(3000, lambda: len(world.workers.read) == pages, step=10)
        assert len(world.workers.started) == boots


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        yield world


def read(world, content, headers=None, **options):
    job = world.api("POST", "/v1/jobs", params={"filename": "a", **options}, content=content, headers=headers)["id"]
    world.finish(job)
    return job


def test_a_result_that_a_redo_has_changed_is_not_reused(world):
    job = read(world, file_of(2).content)
    world.api("POST", f"/v1/jobs/{job}/redo", json={"options": {"pages": "1", "max_tokens": 99}})
    world.finish(job)
    assert world.document(read(world, file_of(2).content))["reused_from"] is None


def test_an_identical_file_is_served_from_its_complete_result(world):
    file = file_of(2)
    first, second = read(world, file.content), read(world, file.content, formats="hocr")
    document = promise.check_document(world.stack, f"jobs/{second}/", file)
    assert (document["reused_from"], document["files"][0], len(world.workers.read)) == (first, "document.hocr", 2)
    world.stack.s3.delete_object(world.stack.bucket, f"jobs/{second}/document.json")
    for count, options in enumerate([{}, {"max_tokens": 99}, {"reuse": "false"}], 2):
        assert world.document(read(world, file.content, **options))["reused_from"] is None
        assert len(world.workers.read) == 2 * count


def test_a_result_is_not_served_to_another_key_without_the_password_or_if_it_is_flagged(world):
    locked = file_of(1, locked=True)
    read(world, locked.content, password=locked.password)
    assert world.job(read(world, locked.content))["error"]["code"] == "password_required"
    world.stack.api_key, world.workers.failure = ApiKeys(world.stack.table).create("other"), "page_crashed"
    for count in (2, 3):
        assert world.job(read(world, locked.content, password=locked.password))["status"] == "failed"
        assert len(world.workers.read) == count


def test_a_configured_image_reaches_the_fingerprint_and_the_one_that_a_deploy_builds_does_not():
    config = parse_config({"models": {"ocr": {"engine": "surya"}, "own": {"engine": "surya", "image": "team/ocr:1"}}})
    with open_memory_world(config, None, Workers(0, 0)) as world:
        for name, model in config.models.items():
            job = world.api("POST", "/v1/jobs", json={"filename": "a", "options": {"model": name}})
            assert job["settings"]["model_source"] == model.with_hashed_image().source_id


def test_a_page_whose_text_layer_was_passed_over_says_why(world):
    (page,) = world.document(read(world, typed("Page three"), text_layer="auto"))["pages"]
    assert (page["status"], page["diagnostics"]["text_layer_passed_over"]) == ("ok", "too_little_text")


def test_a_usable_text_layer_starts_no_gpu(world):
    text = prose(600).replace("à", "a").replace("é", "e")
    (page,) = world.document(read(world, typed(text), text_layer="auto"))["pages"]
    assert (page["model"], page["text"].split(), world.workers.started) == ("text_layer", text.split(), [])
    assert world.document(read(world, typed(text)))["pages"][0]["model"] == "ocr"
