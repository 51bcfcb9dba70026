"""Demand, the two limits and RunPod's moods, through the real handlers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from devstack.runpod.limits import RateLimit
from devstack.runpod.platform import RECORDED
from lambdas.scaling.state import FleetState
from lambdas.stores.fleets import Fleets
from tests.fleet.conftest import config_with, deploy


@pytest.mark.parametrize("files", [1, 64])
def test_64_pages_at_16_a_worker_start_four_workers_together(world_with, files):
    world = world_with(pages_per_worker=16)
    world.workers.boot_seconds = 200
    for _ in range(files):
        world.send(64 // files)
        world.run(0.1, step=0.2)
    world.run(RECORDED.pull + RECORDED.start + 5, step=1)
    first, *after_their_pulls = (worker.started for worker in world.workers.started)
    assert len(after_their_pulls) == 3
    assert max(after_their_pulls) - first < RECORDED.pull + 15
    fleet = world.fleet()
    assert (fleet["backlog"], fleet["in_flight"], fleet["ceiling"]) == (0, 64, 4)
    assert fleet["limit"] == {"code": "demand", "message": "64 pages / 16 a worker call for 4."}


def test_a_backlog_fills_the_fleet_four_boots_at_a_time(world):
    world.workers.boot_seconds, world.workers.page_seconds = 30, 30
    job = world.send(160)
    world.settle()
    assert world.fleet()["limit"]["code"] == "max_parallel_boots"
    assert world.finish(job) == ["complete"]
    assert (world.most_workers, world.most_booting, len(world.workers.started)) == (10, 4, 10)
    assert sorted(world.workers.read) == [(job, page) for page in range(1, 161)]
    assert world.workers.ended_busy == 0


def test_a_burst_just_after_another_is_held_to_four_boots_too(world):
    world.workers.boot_seconds, world.workers.page_seconds = 30, 10
    job = world.send(300)
    assert world.run(600, lambda: world.fleet()["warm"] > 6)
    world.api("POST", f"/v1/jobs/{job}/cancel")
    # The workers have only just gone, so the last list of them is recent, and wrong.
    assert world.run(30, lambda: not world.endpoint.workers, step=1)
    assert world.endpoint.settings.workers.max > 4
    world.send(30)
    world.run(10)
    assert (len(world.endpoint.workers), world.most_booting) == (4, 4)


@pytest.mark.parametrize("idle_seconds", [None, 120])
def test_one_page_starts_one_worker_whatever_the_worker_limit_was(world_with, idle_seconds):
    world = world_with(idle_seconds=idle_seconds)
    world.endpoint.change(world.endpoint.settings.patched({"workers": {"max": 10}}))
    assert world.finish(world.send(1)) == ["complete"]
    assert len(world.workers.started) == 1
    world.run(60, step=20)
    assert len(world.endpoint.workers) == (1 if idle_seconds else 0)


@pytest.mark.on_moto
def test_racing_dispatchers_keep_both_limits(world):
    split = next(poller for poller in world.stack.pollers if poller.function is world.function("split"))
    world.send(40)
    split.deliver(split.receive())
    attributes = {"ApproximateReceiveCount": "1", "SentTimestamp": "0"}
    event = {"Records": [{"messageId": "1", "attributes": attributes, "body": json.dumps({"model": "ocr"})}]}
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(world.function("dispatch").invoke, [event] * 8))
    assert answers == [{"batchItemFailures": []}] * 8
    assert (world.endpoint.settings.workers.max, world.endpoint.jobs.counts()["IN_QUEUE"]) == (4, 16)


def test_a_fleet_that_is_merely_saturated_gets_one_more(world):
    world.workers.boot_seconds = 200
    world.send(2)
    assert world.run(300, lambda: world.workers.read, step=10)
    world.send(5)
    for _ in range(9):  # As many arrive as are read, so some always wait.
        world.send(2)
        world.run(15, step=20)
    assert (world.fleet()["limit"]["code"], len(world.workers.started)) == ("saturated", 2)


def test_a_burst_that_ends_before_a_boot_would_starts_no_second_wave(world):
    world.workers.boot_seconds = 200
    assert world.finish(world.send(48), step=10) == ["complete"]
    assert len(world.workers.started) == 4


def test_hosts_that_pull_a_new_image_do_not_keep_the_worker_limit_above_the_limit_on_boots(world):
    world.endpoint.change(world.endpoint.settings.patched({"workers": {"max": 10}, "image": "newer"}))
    world.runpod.tick()
    Fleets(world.stack.table).save_state("ocr", FleetState(worker_limit=10))
    job = world.send(60)
    world.settle()
    assert "RunPod is pulling the image" in world.fleet()["limit"]["message"]
    assert world.finish(job) == ["complete"]
    assert world.most_booting == 4


def test_a_long_document_does_not_starve_a_short_one(world_with):
    world = world_with(max_workers=1)
    long = world.send(60)
    world.settle()
    assert world.finish(world.send(1), step=20) == ["complete"]
    assert world.job(long)["pages"]["done"] < 20


def test_an_endpoint_that_was_cut_to_zero_serves_the_next_page(world):
    world.finish(world.send(1), step=20)
    world.clock.shift(8 * 86_400)
    world.run(0)
    world.runpod.tick()
    assert world.endpoint.settings.workers.max == 0
    job = world.send(1)
    world.settle()
    assert "HTTP 409" in world.job(job)["waiting"]["message"]
    assert world.finish(job, within=130 + RECORDED.pull) == ["complete"]


def test_retry_after_holds_back_pages(world):
    limit = world.endpoint.limits["run"] = RateLimit((1, 45))
    limit.wait_needed()
    job = world.send(1)
    world.run(40)
    assert (limit.refused, world.endpoint.jobs.counts().total()) == (1, 0)
    world.run(10)
    assert (limit.refused, world.endpoint.jobs.counts().total()) == (1, 1)
    assert world.finish(job, step=20) == ["complete"]


def test_with_the_management_api_shut_pages_are_read_and_boots_stay_limited(world):
    world.endpoint.change(world.endpoint.settings.patched({"workers": {"max": 10}}))
    limit = world.runpod.management_limit = RateLimit((1, 3600))
    limit.wait_needed()
    job = world.send(30)
    world.settle()
    assert world.fleet()["limit"]["code"] == "management_trouble"
    assert world.finish(job, step=10) == ["complete"]
    assert (world.most_booting, limit.refused) == (4, 1)


def test_a_quota_that_others_have_taken_limits_the_fleet_and_stops_no_page(world):
    world.runpod.worker_quota = 1
    job = world.send(6)
    world.settle()
    assert "quota" in world.fleet()["limit"]["message"]
    assert world.finish(job, step=20) == ["complete"]


def test_with_no_gpu_on_offer_pages_wait_past_their_jobs_life(world):
    world.runpod.platform.has_gpus = False
    job = world.send(2)
    world.run(4 * 3600, step=1800)
    assert (world.job(job)["status"], world.job(job)["waiting"]["code"]) == ("running", "no_gpu")
    world.runpod.platform.has_gpus = True
    assert world.finish(job, step=20) == ["complete"]


@pytest.mark.on_moto
@pytest.mark.parametrize("change", [{"ctx": 9000}, {"engine": "paddle"}])
def test_a_deploy_in_mid_job_loses_no_page(world_with, change):
    world = world_with(max_workers=2)
    job = world.send(10)
    assert world.run(300, lambda: world.workers.read, step=10)
    deploy(world, config_with(max_workers=2, **change), "newer")
    assert world.finish(job, step=10) == ["complete"]
    pages = world.document(job)["pages"]
    assert [page["page"] for page in pages] == list(range(1, 11))
    assert {page["diagnostics"]["worker_image"] for page in pages} == {"checkout", "newer"}
    assert world.fleet()["served_window"] == change.get("ctx")
