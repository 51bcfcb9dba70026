"""A batch's sample, and its projection."""

import random
import re
import time

import pytest
from typer.testing import CliRunner

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.model.intervals import share_of, total_of
from lambdas.model.speed import PageTiming, Timings, measured_speed
from pagefleet.cli.app import app
from pagefleet.client import Client, transport
from pagefleet.config import FleetConfig
from tests.faults.promise import file_of
from tests.faults.test_batches import CONFIG, billed, put, report_of, rulings, settled, start
from tests.faults.test_redo import CUT


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        yield world


def speed_of(pages, verify="auto", at_once=32, **diagnostics):
    """One worker reads them so many at once, in 8 s each, with a long pause in the middle."""
    timings = Timings()
    for number in random.Random(0).sample(range(pages), pages):
        end = 8 * (1 + number // at_once) + 1000 * (number >= pages / 2)
        timings.add(PageTiming(worker_id="a", finished_at=end, seconds=8, **diagnostics))
    return measured_speed(timings, FleetConfig(), verify)


@pytest.mark.parametrize(
    ("conditions", "limit", "setting"),
    [
        ({"server_load": {"running": 31, "cache_use": 0.7}}, "gpu", "raise max_workers"),
        ({"server_load": {"running": 31, "cache_use": 0.2}}, "gpu", "pages_per_worker = 49"),
        ({"server_load": {"running": 12, "waiting": 19, "cache_use": 0.99}}, "gpu", "Lower pages_per_worker"),
        ({"server_load": {"running": 9, "cache_use": 0.2}}, "cpu", 'verify = "quick"'),
        ({"server_load": {"running": 9}, "verify": "off"}, "cpu", "checked. Set gpus"),
        ({"server_load": {"running": 4}, "at_once": 4}, "pages", "larger sample"),
        ({"device": "cpu"}, "cpu", "more cores"),
        ({"device": "cuda"}, "unknown", "max_workers"),
    ],
)
def test_the_limit_and_the_setting_to_change_follow_from_the_pages_diagnostics(conditions, limit, setting):
    speed = speed_of(128, **conditions)
    assert (speed.limit, setting in speed.advice) == (limit, True), speed.advice
    assert speed.pages_per_second == conditions.get("at_once", 32) / 8


@pytest.mark.parametrize("size", [10, 100])
def test_the_intervals_cover_an_archive_of_uneven_files_whose_flags_cluster(size):
    draw = random.Random(size)
    pages = [round(draw.lognormvariate(2, 1)) + 1 for _ in range(5000)]
    files = [(count, round(count * draw.choices([0, 0.05, 0.8], [6, 3, 1])[0])) for count in pages]
    total, share = sum(pages), sum(flagged for _, flagged in files) / sum(pages)
    samples = [list(zip(*draw.sample(files, size), strict=True)) for _ in range(300)]
    totals = [total_of(counts, 5000) for counts, _ in samples]
    shares = [share_of(flagged, counts, 5000) for counts, flagged in samples]
    assert sum(one.low <= total <= one.high for one in totals) > 0.9 * 300
    assert sum(one.low <= share <= one.high for one in shares) > 0.9 * 300
    assert sorted(one.high / one.low for one in totals)[150] < {10: 6, 100: 1.7}[size]


def test_the_projection_covers_the_full_run_which_reads_no_sampled_page_again(world):
    put(world, {f"{number}.tif": file_of(2 + number % 7, number).content for number in range(56)} | {"empty": b""})
    world.workers.more_for, began = lambda task: CUT if task["page"] == 4 else {}, time.time()
    view = settled(world, start(world, sample=20))
    projection, sampled = view["projection"], len(world.workers.read)
    assert (view["sample"], view["files_total"], len(report_of(world, view)["files"])) == (20, 20, 20)
    assert (projection["files"], projection["sampled"], view["pages_done"]) == (56, 20, sampled)
    speed = projection["speed"]
    assert (speed["pages_per_second"], speed["boot_seconds"]) == (pytest.approx(4 / 10, rel=0.1), 30)

    full = settled(world, start(world))
    assert (full["files_unchanged"], full["projection"], len(world.workers.read)) == (20, None, 280)
    assert projection["pages"]["low"] < 280 < projection["pages"]["high"] < 350
    assert projection["flagged_share"]["low"] < 40 / 280 < projection["flagged_share"]["high"]
    # The two runs booted twice, which the projection leaves out.
    assert projection["gpu_usd"]["low"] < billed(world) - 3 * 30 * 0.001 < projection["gpu_usd"]["high"]
    assert 0.5 * (time.time() - began) < projection["seconds"]["estimate"] < time.time() - began


def test_another_sample_takes_other_files_and_one_of_all_the_files_has_no_margin(world):
    put(world, rulings(5))
    assert settled(world, start(world, sample=3))["projection"]["files"] == 5
    projection = settled(world, start(world, sample=3))["projection"]
    assert (projection["sampled"], set(projection["pages"].values()), len(world.workers.read)) == (2, {4}, 10)
    view = settled(world, start(world, sample=3))
    assert (view["status"], view["files_total"], view["projection"]) == ("complete", 0, None)


def test_a_sample_is_no_dry_run_and_a_cancelled_one_projects_nothing(world):
    put(world, rulings(5))
    batch = start(world, sample=3)
    world.settle()
    for more, status in [({}, 409), ({"sample": 3}, 202), ({"sample": 1}, 400), ({"sample": 3, "dry_run": True}, 400)]:
        assert world.request("POST", "/v1/batches", json={"source": "s3://scans/court/", **more}).status_code == status
    world.api("POST", f"/v1/batches/{batch}/cancel")
    view = settled(world, batch)
    assert (view["status"], view["files"], view["projection"]) == ("cancelled", {"skipped": 3}, None)


def test_pages_that_no_worker_timed_are_priced_by_the_fleets_setting(world):
    put(world, rulings(4, pages=50))
    world.workers.more = {"diagnostics": {"worker_id": "a", "seconds": -1, "finished_at": "soon"}}
    projection = settled(world, start(world, sample=2))["projection"]
    assert (projection["speed"], projection["gpu_usd"]["estimate"]) == (None, (200 * 3 + 3 * 200) / 1000)


def test_the_command_prints_the_projection_and_how_many_files_failed(world, monkeypatch):
    monkeypatch.setattr(transport, "sync_client", lambda *_: world.http)
    monkeypatch.setattr(transport.Transport, "close", lambda _: None)
    monkeypatch.setattr(Client, "_pause", lambda *_: world.run(30, step=10))
    environment = {"PAGEFLEET_API": world.stack.api_url, "PAGEFLEET_API_KEY": world.stack.api_key}
    put(world, rulings(4))
    said = CliRunner().invoke(app, "batch start s3://scans/court/ --sample 2", env=environment).output
    assert re.search(r"Pages: 8 \(\d+ to \d+\)\nFlagged pages: 0.0% \(0.0% to .*Measured: 0.4 pages a", said, re.DOTALL)
    put(world, {"notes": b"not a scan"})
    said = CliRunner().invoke(app, "batch start s3://scans/court/ --wait", env=environment).output
    assert "failed: 1 of 5 files (4 complete); 2 unchanged; 4 pages" in said
