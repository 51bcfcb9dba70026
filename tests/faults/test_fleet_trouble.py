"""What does and does not pause a model, over hours and days."""

import re

import pytest

from devstack.runpod.platform import Delays
from devstack.runpod.settings import EndpointSettings
from devstack.simulation.stack import open_memory_world
from infra.endpoint_settings import endpoint_settings
from tests.faults.promise import CONFIG, file_of
from tests.faults.test_job_outcomes import send


@pytest.fixture
def world():
    with open_memory_world(CONFIG) as world:
        yield world


def is_paused(world):
    return world.fleet()["limit"]["code"] == "paused"


def test_a_document_that_the_engine_fails_on_does_not_hold_the_model_for_others(world):
    world.workers.failure = "engine_error"
    world.workers.failing_job = send(world, file_of(60))
    assert world.run(600, lambda: is_paused(world))
    assert world.finish(send(world, file_of(1, 1)), within=600) == ["complete"]


@pytest.mark.parametrize("cause", ["a deploy", "no GPU"])
def test_boots_that_end_for_another_cause_pause_nothing(world, cause):
    world.workers.boot_seconds = 400
    job = send(world, file_of(12))
    world.run(250)
    assert world.fleet()["booting"] == 3
    if cause == "a deploy":
        world.endpoint.change(world.endpoint.settings.patched({"image": "newer"}))
    else:
        for host in world.endpoint.hosts.listed:
            host.gpu_is_taken = True
    assert not world.run(200, lambda: is_paused(world))
    for host in world.endpoint.hosts.listed:
        host.gpu_is_taken = False
    assert world.finish(job) == ["complete"]


def test_an_image_that_never_arrives_pauses_the_model_and_a_quick_trial_ends_it(world, capsys):
    world.runpod.platform.delays = Delays(pull=10**6)
    world.endpoint.change(world.endpoint.settings.patched({"image": "missing"}))
    job = send(world, file_of(1))
    assert not world.run(1800, lambda: is_paused(world), step=60)
    assert world.run(300, lambda: is_paused(world), step=60)
    assert "pull the image" in world.job(job)["waiting"]["message"]
    assert max(map(float, re.findall(r'"SecondsWithoutResult":\[(.*?)]', capsys.readouterr().out))) > 1800
    world.runpod.platform.delays = Delays()
    world.workers.boot_seconds = world.workers.page_seconds = 1
    assert world.finish(job) == ["complete"]
    assert not is_paused(world)


def test_a_worker_that_came_between_two_snapshots_is_shown(world):
    world.runpod.platform.idle_seconds, world.workers.boot_seconds, world.workers.page_seconds = 600, 3, 1
    world.finish(send(world, file_of(1)), step=1)
    assert world.fleet()["warm"] == 1


def test_the_part_of_a_quota_that_is_free_is_used(world):
    world.runpod.worker_quota = 2
    send(world, file_of(60))
    world.run(180)
    assert (len(world.endpoint.workers), world.fleet()["limit"]["code"]) == (2, "runpod_quota")


def test_a_change_of_max_workers_replaces_no_worker(world):
    world.endpoint.change(EndpointSettings.model_validate(endpoint_settings(CONFIG, "ocr", "checkout")))
    version, model = world.endpoint.version, CONFIG.models["ocr"]
    larger = model.model_copy(update={"fleet": model.fleet.model_copy(update={"max_workers": 9})})
    settings = endpoint_settings(CONFIG.model_copy(update={"models": {"ocr": larger}}), "ocr", "checkout")
    world.endpoint.change(EndpointSettings.model_validate(settings))
    assert (world.endpoint.version, world.endpoint.settings.workers.max) == (version, 9)


def test_a_poison_page_fails_even_if_a_pause_takes_its_job_back_after_every_crash(world, monkeypatch):
    jobs, file = world.endpoint.jobs, file_of(3)
    lose_worker = jobs.lose_worker
    monkeypatch.setattr(jobs, "lose_worker", lambda worker: (lose_worker(worker), jobs.purge()))
    world.workers.poison = {file.texts[0]}
    job = send(world, file)
    assert world.finish(job, within=6 * 3600, step=20) == ["needs_review"]
    assert [page["status"] for page in world.document(job)["pages"]] == ["failed", "ok", "ok"]
