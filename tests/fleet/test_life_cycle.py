"""RunPod's recorded life cycle of a worker, through the real handlers."""

from dataclasses import replace

import pytest

from devstack.runpod.platform import RECORDED, Delays
from lambdas.stores.spend import Spend
from tests.fleet.conftest import config_with, metrics
from tests.fleet.test_pauses import is_paused


def release(world, **delays):
    world.runpod.platform.delays = replace(RECORDED, **delays)
    world.endpoint.change(world.endpoint.settings.patched({"image": "newer"}))


def statuses(world):
    return sorted(worker["status"] for worker in world.endpoint.listed_workers())


def test_the_fake_places_pulls_rests_and_starts_as_recorded(world):
    (placed,) = world.endpoint.listed_workers()
    assert placed["status"] == "IDLE"
    job = world.send(1)
    world.run(10)
    running, *spares = world.endpoint.listed_workers()
    assert (running["id"], running["status"]) == (placed["id"], "RUNNING")
    assert running["startedAt"] > placed["startedAt"]
    assert [spare["status"] for spare in spares] == ["INITIALIZING"] * 2
    world.finish(job)
    world.run(RECORDED.pull)
    assert (statuses(world), world.endpoint.settings.workers.max) == (["IDLE"] * 3, 1)
    assert {one["startedAt"] for one in world.endpoint.listed_workers()} == {
        one["startedAt"] for one in (running, *spares)
    }


def test_the_fake_gives_no_more_jobs_to_a_worker_that_the_request_count_no_longer_calls_for(world):
    endpoint, world.runpod.platform.delays = world.endpoint, Delays()
    endpoint.change(endpoint.settings.patched({"workers": {"max": 2}}))
    jobs = [endpoint.jobs.submit({}, {})["id"] for _ in range(3)]
    endpoint.tick()
    for worker in endpoint.workers.values():
        worker.has_polled = True
    endpoint.tick()
    assert [worker.takes_jobs for worker in endpoint.workers.values()] == [True, True]
    endpoint.jobs.cancel(jobs[0])
    endpoint.tick()
    assert [worker.takes_jobs for worker in endpoint.workers.values()] == [True, False]


@pytest.mark.parametrize(("pull", "start"), [(120, 4), (232, 614), (1500, 70)])
def test_a_healthy_first_boot_pauses_nothing_and_costs_only_its_containers(world, capsys, pull, start):
    release(world, pull=pull, start=start)
    world.workers.boot_seconds = 200
    job, spend = world.send(40), Spend(world.stack.table)
    assert world.run(3000, lambda: world.workers.started, step=20)
    assert spend.today() == 0
    assert world.finish(job, within=3000, step=10) == ["complete"]
    world.run(180, step=10)
    assert (set(metrics(capsys, "Paused")), world.most_booting) == ({0}, 4)
    metered = spend.today() / config_with().models["ocr"].fleet.usd_per_second
    # The end of a worker is seen only at the next look, a minute later at most.
    assert world.worker_seconds - 10 * 4 <= metered <= world.worker_seconds + 60 * len(world.workers.started)


def test_spares_are_not_workers_without_pages(world, capsys):
    world.runpod.platform.delays = replace(RECORDED, pull=1000)
    world.finish(world.send(1))
    world.run(120, step=20)
    spent = Spend(world.stack.table).today()
    assert metrics(capsys, "WorkersWithoutPages")
    world.run(600, step=60)
    assert statuses(world) == ["IDLE", "INITIALIZING", "INITIALIZING"]
    assert ("WorkersWithoutPages" in capsys.readouterr().out, Spend(world.stack.table).today()) == (False, spent)


@pytest.mark.parametrize("fault", ["crash", "boot limit"])
def test_boots_that_fail_pause_the_model_while_a_spare_is_throttled(world, fault):
    world.workers.crash, world.workers.boot_seconds = fault == "crash", 60 if fault == "crash" else 10**6
    job = world.send(8)
    world.settle()
    world.endpoint.hosts.listed[-1].gpu_is_taken = True
    assert world.run(1500, lambda: is_paused(world), step=20)
    assert "workers fail to start" in world.job(job)["waiting"]["message"]
    assert ("THROTTLED" in statuses(world), world.most_booting <= 4) == (True, True)


def test_a_throttled_spare_is_no_lack_of_gpus(world):
    release(world)
    job = world.send(1)
    world.settle()
    world.endpoint.hosts.listed[-1].gpu_is_taken = True
    world.run(70)
    assert (statuses(world)[-1], world.job(job)["waiting"]["code"]) == ("THROTTLED", "worker")
