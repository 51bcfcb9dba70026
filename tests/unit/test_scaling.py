"""The rules as pure functions, and the scaling controller under demand that never rests."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from benchmarks.scale_out import is_within_target, simulate
from lambdas.scaling.controller import CALLS_A_MINUTE, ScalingController
from lambdas.scaling.cost import billed_seconds
from lambdas.scaling.rules import Counts, plan
from lambdas.scaling.snapshot import take_snapshot
from lambdas.scaling.state import FleetSnapshot, FleetState, WorkerReport
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.config import FleetConfig

FLEET = FleetConfig(max_workers=10, pages_per_worker=16)
NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("unfinished", "warm", "started", "saturated", "worker_limit", "limit"),
    [
        (0, 0, 0, False, 1, "idle"),
        (1, 0, 0, False, 1, "demand"),
        (64, 0, 0, False, 4, "demand"),
        (64, 0, 4, False, 4, "demand"),
        (65, 0, 0, False, 4, "max_parallel_boots"),
        (10_000, 1, 4, False, 5, "max_parallel_boots"),
        (10_000, 8, 8, False, 10, "max_workers"),
        (352, 2, 2, False, 2, "boot_would_be_useless"),
        (352, 2, 2, True, 3, "saturated"),
        (352, 2, 3, True, 3, "saturated"),
        (352 + 17, 2, 2, False, 4, "demand"),
        (3, 1, 6, False, 6, "boot_would_be_useless"),
    ],
)
def test_the_worker_limit(unfinished, warm, started, saturated, worker_limit, limit):
    planned = plan(FLEET, Counts(unfinished, warm, started, 200, 20, saturated))
    assert (planned.worker_limit, planned.limit.code) == (worker_limit, limit)


def test_what_booting_workers_will_read_calls_for_no_further_boot():
    planned = plan(FLEET, Counts(400, 1, 4, 200, 20, False, head_start=3 * 100))
    assert (planned.worker_limit, planned.limit.code) == (4, "boot_would_be_useless")
    assert "Those now booting read 240 more" in planned.limit.message
    assert plan(FLEET, Counts(400, 1, 4, 200, 20, False)).worker_limit == 5


@pytest.mark.parametrize(
    ("before", "warm", "starts", "seconds"),
    [
        (0, 0, [-15], 15),
        (1, 0, [-500, -15], 75),
        (2, 0, [], 120),
        (0, 1, [], 60),
        (0, 0, [-500], 60),
        (1, 0, [-15], 60),
    ],
)
def test_a_worker_is_metered_from_the_start_of_its_container(before, warm, starts, seconds):
    seen = FleetSnapshot(warm=warm, booting={str(start): NOW + start for start in starts}, idle=2, initializing=2)
    assert billed_seconds(before, seen, NOW - 60, NOW) == seconds


def listed(name, status="RUNNING", started=NOW - 100):
    return ListedWorker(id=name, status=status, startedAt=datetime.fromtimestamp(started, UTC))


@pytest.mark.parametrize(
    ("worker", "idle_seconds", "warm", "booting"),
    [
        (listed("a"), None, 1, 0),
        (listed("a", started=NOW - 10), None, 0, 1),
        (listed("other"), None, 0, 1),
        (listed("a", started=NOW - 29.6), None, 1, 0),
        (listed("other", "INITIALIZING"), None, 0, 0),
        (listed("other", "IDLE"), 60, 0, 0),
        (listed("a", "IDLE"), None, 0, 0),
        (listed("a", "IDLE"), 60, 1, 0),
        (listed("a", "UNHEALTHY"), 60, 0, 0),
    ],
)
def test_a_worker_is_warm_only_with_a_result_since_its_start(worker, idle_seconds, warm, booting):
    reports = [WorkerReport(id="a", result_at=NOW - 30)]
    seen = take_snapshot(FleetConfig(idle_seconds=idle_seconds), FleetSnapshot(), [worker], reports, NOW)
    assert (seen.warm, len(seen.booting)) == (warm, booting)


@dataclass
class Controls:
    now: float = NOW
    running: int = 0
    fails: bool = False
    calls: list = field(default_factory=list)
    limits: list = field(default_factory=list)

    def workers(self):
        self.calls.append(self.now)
        return [listed(str(number)) for number in range(self.running)]

    def reports(self):
        return []

    def set_worker_limit(self, workers):
        self.calls.append(self.now)
        self.limits.append(workers)
        if self.fails:
            raise RunpodError("No answer.")

    def save(self, state):
        pass

    def run(self, state, unfinished, in_flight=0, models=1):
        return ScalingController(FLEET, state, self, models, in_flight, lambda: self.now).run(unfinished)


@pytest.mark.parametrize("models", [1, 3])
def test_restless_demand_keeps_within_the_management_quota(models):
    controls, state, demand = Controls(), FleetState(), random.Random(0)
    for _ in range(2000):
        controls.now += 0.7
        controls.run(state, demand.choice([1, 20, 40, 500]), models=models)
    most = max(sum(start <= call < start + 60 for call in controls.calls) for start in controls.calls)
    assert most == CALLS_A_MINUTE // models
    assert set(controls.limits) == {1, 2, 3, 4}


def test_demand_that_grows_page_by_page_leaves_calls_for_the_rest_of_the_minute():
    fleet = FLEET.model_copy(update={"max_workers": 60, "max_parallel_boots": 60, "pages_per_job": 5})
    controls, state = Controls(), FleetState()
    for pages in range(1, 1200):
        controls.now += 0.025
        most = ScalingController(fleet, state, controls, 1, pages - 1, lambda: controls.now).run(pages)
        assert most >= 2 * 16 * state.worker_limit
    assert state.worker_limit == 60


def test_workers_that_runpod_adds_beyond_the_worker_limit_do_not_raise_it():
    controls, state = Controls(), FleetState()
    for _ in range(5):
        controls.run(state, 1000, in_flight=128)
        controls.now, controls.running = controls.now + 60, state.worker_limit + 2
    assert set(controls.limits) == {4}


def test_a_write_with_no_answer_is_not_trusted():
    controls, state = Controls(fails=True), FleetState()
    assert controls.run(state, 1000) == 4 * 16
    controls.now, controls.fails = NOW + 31, False
    assert controls.run(state, 1000) == 2 * 4 * 16
    assert controls.limits == [4, 4]


def test_in_simulation_a_short_burst_saves_the_ideals_useless_boots():
    run = simulate(FleetConfig(max_workers=10), 1000, 200)
    assert (run["pagefleet"].wasted, run["pagefleet"].most_booting) == (0, 4)
    assert run["ideal"].wasted > 800
    assert is_within_target(run)
