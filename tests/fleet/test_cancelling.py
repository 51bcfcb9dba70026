"""RunPod cancels a queued job at once, and takes 21 s over a running one."""

from collections import Counter

import pytest

from devstack.runpod.limits import RateLimit
from devstack.runpod.platform import Delays
from lambdas.pipeline.dispatch import dispatcher
from lambdas.stores.queues import Queues


def jobs_at_runpod(world):
    counts = world.endpoint.jobs.counts()
    return counts["IN_QUEUE"], counts["IN_PROGRESS"]


def busy_world(world_with, slots, *documents):
    """One worker, whose pages last for many minutes."""
    world = world_with(max_workers=1, pages_per_worker=slots)
    world.workers.page_seconds = 1000
    jobs = [world.send(pages) for pages in documents]
    assert world.run(200, lambda: jobs_at_runpod(world) == (slots, slots), step=10)
    return world, jobs


def cancel(world, *jobs):
    for job in jobs:
        world.api("POST", f"/v1/jobs/{job}/cancel")
    world.settle()


def test_queued_pages_go_first_and_other_jobs_take_their_room_at_once(world_with):
    world, (running, queued, other) = busy_world(world_with, 16, 16, 16, 5)
    cancel(world, running, queued)
    assert (world.endpoint.jobs.counts()["CANCELLED"], world.stack.timeouts) == (16, [])
    in_flight = (item for item in world.stack.dynamodb.items.values() if "flying_for" in item)
    assert Counter(item["job_id"]["S"] for item in in_flight) == {running: 16, other: 5}

    world.workers.page_seconds = 5
    assert world.finish(other, within=90, step=1) == ["complete"]
    assert world.run(90, lambda: not world.fleet()["in_flight"], step=1)
    assert (world.endpoint.jobs.counts()["CANCELLED"], len(world.workers.read)) == (32, 5)
    assert set(world.stack.timeouts) == {2}


def test_a_dispatch_waits_for_one_round_of_slow_cancels_at_most(world_with):
    world, (job,) = busy_world(world_with, 32, 64)
    cancel(world, job)
    assert world.run(30, lambda: world.stack.timeouts, step=1)
    assert len(world.stack.timeouts) == 10


def test_the_sweep_alone_takes_every_page_back(world_with, monkeypatch):
    world, (job,) = busy_world(world_with, 32, 64)
    monkeypatch.setattr(Queues, "request_cancel", lambda *_: None)
    cancel(world, job)
    assert world.run(400, lambda: not world.fleet()["in_flight"], step=10)
    assert (world.endpoint.jobs.counts(), world.workers.read) == ({"CANCELLED": 64}, [])


def test_a_refusal_leaves_the_rest_for_the_next_try(world_with):
    world, (job,) = busy_world(world_with, 16, 32)
    world.endpoint.limits["cancel"] = RateLimit((10, 10))
    cancel(world, job)
    assert jobs_at_runpod(world) == (6, 16)
    world.run(15)
    assert jobs_at_runpod(world) == (0, 16)


def test_a_page_stays_in_flight_if_runpod_drops_the_cancel_that_we_hung_up_on(world_with, monkeypatch):
    world, (job,) = busy_world(world_with, 2, 4)
    cancel(world, job)
    with monkeypatch.context() as patch:
        patch.setattr(world.endpoint.jobs, "cancel", lambda *_: 21)
        world.run(300, step=10)
    assert world.fleet()["in_flight"] == 2
    world.runpod.platform.delays = Delays()
    assert world.run(130, lambda: not world.fleet()["in_flight"], step=10)
    assert jobs_at_runpod(world) == (0, 0)


@pytest.mark.on_moto
def test_over_real_sockets_a_slow_cancel_is_left_to_finish(world_with):
    world, (job,) = busy_world(world_with, 2, 4)
    cancel(world, job)
    world.run(12, step=12)
    assert (jobs_at_runpod(world), world.endpoint.jobs.slow_cancels()) == ((0, 2), 2)
    world.run(24, step=24)
    assert (jobs_at_runpod(world), world.fleet()["in_flight"]) == ((0, 0), 0)


def test_dispatch_goes_on_when_the_time_for_cancelling_is_up(world_with, monkeypatch):
    world, (job,) = busy_world(world_with, 32, 64)
    world.send(5)
    world.settle()
    monkeypatch.setattr(dispatcher, "_CANCELLING_SECONDS", -1)
    cancel(world, job)
    assert world.endpoint.jobs.counts()["CANCELLED"] == 10
    assert (world.fleet()["backlog"], jobs_at_runpod(world)) == (0, (32 - 10 + 5, 32))
