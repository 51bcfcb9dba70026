"""A broken fleet is paused, loses nothing, and goes on by itself or when told to."""

import pytest

from devstack.harness.commands import pagefleet
from tests.fleet.conftest import metrics


def is_paused(world):
    return world.fleet()["limit"]["code"] == "paused"


def test_workers_that_cannot_boot_pause_the_model_until_one_can(world, capsys):
    world.workers.crash = True
    job = world.send(12)
    assert world.run(400, lambda: is_paused(world), step=20)
    assert "workers fail to start" in world.job(job)["waiting"]["message"]
    assert metrics(capsys, "Paused")[-1] == 1
    world.run(80, step=20)
    boots = len(world.workers.started)
    world.run(160, step=20)
    assert (len(world.workers.started), len(world.endpoint.workers), world.fleet()["backlog"]) == (boots, 0, 12)

    world.most_workers = 0
    world.run(400, step=20)
    assert (world.most_workers, is_paused(world)) == (1, True)
    assert len(world.workers.started) - boots <= 3

    world.workers.crash = False
    assert world.finish(job, within=1500, step=20) == ["complete"]
    assert metrics(capsys, "Paused")[-1] == 0


@pytest.mark.on_moto
def test_a_run_of_failing_pages_pauses_the_model_and_resume_loses_none(world, tmp_path):
    world.workers.failure = "server_error"
    job = world.send(24)
    assert world.run(400, lambda: is_paused(world), step=10)
    world.run(150, step=30)
    assert world.job(job)["pages"]["done"] == 0
    assert "server_error" in world.job(job)["waiting"]["message"]

    world.workers.failure = None
    assert "Limited by  paused" in pagefleet("status", cwd=tmp_path, env=world.stack.environment()).stdout
    assert pagefleet("resume", cwd=tmp_path, env=world.stack.environment()).stdout == "ocr is resumed.\n"
    world.settle()
    assert (is_paused(world), world.endpoint.settings.workers.max) == (False, 4)
    assert world.finish(job, step=10) == ["complete"]


def test_one_bad_document_pauses_nothing(world, capsys):
    world.workers.failure = "page_timeout"
    job = world.send(14)
    assert world.finish(job, step=20) == ["failed"]
    assert (len(world.workers.read), is_paused(world)) == (14, False)
    assert sum(metrics(capsys, "PagesFailed")) == 14


def test_a_lone_page_that_the_server_fails_on_ends_with_a_reason_after_three_attempts(world):
    world.workers.failure = "server_error"
    job = world.send(1)
    assert world.finish(job, step=10) == ["failed"]
    assert (world.job(job)["error"]["code"], len(world.workers.read)) == ("server_error", 3)


@pytest.mark.on_moto
def test_warm_workers_that_finish_nothing_are_a_stall(world_with, capsys, tmp_path):
    world = world_with(max_workers=1)
    job = world.send(6)
    assert world.run(200, lambda: world.workers.read, step=20)
    world.workers.page_seconds = 2000
    world.run(500, step=60)
    assert set(metrics(capsys, "Stalled")) == {0}
    shown = pagefleet("status", cwd=tmp_path, env=world.stack.environment()).stdout
    for expected in ("0 waiting, 2 in flight", "1 warm, 0 booting", "18432 configured, 18432 served", "cache 25%"):
        assert expected in shown
    assert "1 warm x 2 slots x (1 + 60 s a boot / 20.0 s a page) = 8 pages" in shown
    world.run(240, step=60)
    assert (metrics(capsys, "Stalled")[-1], world.job(job)["waiting"]["code"]) == (1, "stalled")
