"""What dispatch makes of RunPod's lists of workers. The recorded ones are from github.com/litkhai/runpod-hols."""

from dataclasses import dataclass, field
from datetime import datetime

import pytest

from lambdas.scaling.circuit_breaker import review_pause
from lambdas.scaling.controller import ScalingController
from lambdas.scaling.state import FleetSignals, FleetState
from pagefleet.cloud.runpod import ListedWorker
from pagefleet.config import FleetConfig

FLEET = FleetConfig(max_workers=10, pages_per_worker=16)
FIRST_BOOT = {
    "23:53:46": "a IDLE 23:53:45",
    "23:54:17": "a IDLE 23:53:45, b INITIALIZING 23:53:47, c INITIALIZING 23:54:06",
    "23:55:08": "a RUNNING 23:54:26, b IDLE 23:53:47, c INITIALIZING 23:54:06, d INITIALIZING 23:54:18, "
    "e INITIALIZING 23:54:27",
    "23:56:19": "a RUNNING 23:54:26, b IDLE 23:53:47, c INITIALIZING 23:54:06, d IDLE 23:54:18, e RUNNING 23:56:11",
}


def moment(time_of_day):
    return datetime.fromisoformat(f"2026-10-06T{time_of_day}Z")


@dataclass
class Replay:
    """Dispatch cycles in which pages wait at RunPod and none is read."""

    state: FleetState = field(default_factory=FleetState)
    listed: list = field(default_factory=list)

    def workers(self):
        return self.listed

    def reports(self):
        return []

    def set_worker_limit(self, workers):
        pass

    def save(self, state):
        pass

    def cycle(self, at, workers, pages=64):
        """Returns the failed boots so far."""
        rows = (worker.split() for worker in workers.split(", ") if worker)
        self.listed = [ListedWorker(id=name, status=status, startedAt=moment(start)) for name, status, start in rows]
        now = moment(at).timestamp()
        self.state.busy_since = self.state.busy_since or now
        ScalingController(FLEET, self.state, self, 1, pages, lambda: now).run(pages)
        failed = self.state.failed_boots
        review_pause(self.state, FleetSignals(), now)
        return failed


def test_a_recorded_first_boot_has_no_failed_boot_and_only_its_containers_are_billed():
    replay = Replay()
    seen = [(replay.cycle(*listing), replay.state.snapshot.started) for listing in FIRST_BOOT.items()]
    assert seen == [(0, 0), (0, 0), (0, 1), (0, 2)]
    assert replay.state.pause is None


def test_recorded_spares_that_lose_their_gpus_and_initialize_again_are_no_failed_boots():
    replay = Replay()
    lists = {
        "09:45:50": "a IDLE 09:41:53, b THROTTLED 09:41:56, c IDLE 09:42:13",
        "09:47:31": "a THROTTLED 09:41:53, b THROTTLED 09:41:56, c THROTTLED 09:42:13",
        "09:48:22": "a INITIALIZING 09:41:53, b INITIALIZING 09:41:56, c RUNNING 09:48:12",
        "09:49:13": "a IDLE 09:41:53, b THROTTLED 09:41:56, c RUNNING 09:48:12",
    }
    seen = [(replay.cycle(*listing), replay.state.snapshot.has_no_gpu) for listing in lists.items()]
    assert seen == [(0, False), (0, True), (0, False), (0, False)]


BOOTING = "a RUNNING 09:59:00, b RUNNING 09:59:00, c RUNNING 09:59:00"
SPARES = "x IDLE 09:00:00, y THROTTLED 09:00:00, z INITIALIZING 09:58:00"


@pytest.mark.parametrize(
    ("then", "pages", "failed"),
    [
        pytest.param(BOOTING, 48, 0, id="still booting"),
        pytest.param("a RUNNING 10:00:30, b RUNNING 10:00:30, c RUNNING 09:59:00", 48, 2, id="started again"),
        pytest.param("a UNHEALTHY 09:59:00, b UNHEALTHY 10:00:30, c RUNNING 09:59:00", 48, 2, id="unhealthy"),
        pytest.param("a IDLE 09:59:00, c INITIALIZING 09:59:00", 48, 3, id="gone while needed"),
        pytest.param("a THROTTLED 09:59:00, b THROTTLED 09:59:00, c IDLE 09:59:00", 48, 1, id="GPUs taken"),
        pytest.param("a IDLE 09:59:00, b IDLE 09:59:00, c RUNNING 09:59:00", 16, 0, id="scaled down"),
        pytest.param(f"{BOOTING}, d UNHEALTHY 09:59:00", 48, 0, id="a spare on a bad host"),
    ],
)
def test_which_boots_have_failed_with_spares_around(then, pages, failed):
    replay = Replay()
    replay.cycle("10:00:00", f"{BOOTING}, {SPARES}", 48)
    assert replay.cycle("10:01:00", f"{then}, {SPARES}", pages) == failed
    assert (replay.state.pause is not None) == (failed == 3)


def test_boots_that_were_stopped_while_demand_was_low_have_not_failed():
    replay = Replay()
    replay.cycle("10:00:00", BOOTING, 48)
    replay.cycle("10:00:01", BOOTING, 1)
    assert replay.cycle("10:01:00", "a RUNNING 09:59:00, b RUNNING 10:00:20, c RUNNING 10:00:20", 48) == 0


@pytest.mark.parametrize(
    ("workers", "minutes"),
    [
        pytest.param("a UNHEALTHY 09:59:00", 3, id="all unhealthy"),
        pytest.param("a INITIALIZING 09:59:00, b THROTTLED 09:59:00", 33, id="no image"),
        pytest.param("a{minute} INITIALIZING 10:{minute}:00", 33, id="no image on one host after another"),
        pytest.param("a UNHEALTHY 09:59:00, b INITIALIZING 09:59:00", 33, id="unhealthy, and no image"),
        pytest.param("a UNHEALTHY 09:59:00, b IDLE 09:59:00", None, id="a spare that RunPod is slow to start"),
        pytest.param("a INITIALIZING 09:59:00, b IDLE 09:59:00", None, id="one slow pull"),
        pytest.param("a THROTTLED 09:59:00", None, id="no GPU"),
    ],
)
def test_when_a_fleet_with_no_container_is_paused(workers, minutes):
    replay = Replay()

    def pauses(minute):
        replay.cycle(f"10:{minute:02}:00", workers.format(minute=f"{minute:02}"))
        return replay.state.pause

    assert next(filter(pauses, range(60)), None) == minutes


def minute_of_the_pause(workers_at, pages=64, minutes=60):
    replay = Replay()

    def pauses(minute):
        replay.cycle(f"10:{minute:02}:30", workers_at(minute), pages)
        return replay.state.pause

    return next(filter(pauses, range(minutes)), None)


@pytest.mark.parametrize(
    ("bad_host", "others"),
    [("RUNNING", BOOTING), ("UNHEALTHY", BOOTING), ("UNHEALTHY", "a INITIALIZING 09:59:00, b INITIALIZING 09:59:00")],
)
def test_one_bad_host_does_not_pause_a_fleet_whose_other_workers_are_on_their_way(bad_host, others):
    assert minute_of_the_pause(lambda minute: f"{others}, d {bad_host} 10:{minute:02}:00", minutes=12) is None


@pytest.mark.parametrize(
    ("workers_at", "minute"),
    [
        pytest.param(lambda now: f"a RUNNING 10:{now:02}:00, x IDLE 09:00:00", 3, id="the only worker"),
        pytest.param(
            lambda now: f"a RUNNING 10:{now // 2 * 2:02}:00, b RUNNING 10:{max(0, (now - 1) // 2 * 2 + 1):02}:00",
            32,
            id="one more than is needed, in turn",
        ),
        pytest.param(lambda now: f"a IDLE 10:{now:02}:00", 32, id="between two looks"),
        pytest.param(
            lambda now: f"a {'THROTTLED' if now % 2 else 'RUNNING'} 10:{now // 2 * 2:02}:00", 33, id="then throttled"
        ),
    ],
)
def test_a_crash_loop_is_paused_however_it_looks(workers_at, minute):
    assert minute_of_the_pause(workers_at, pages=1) == minute


def test_a_first_boot_after_a_long_wait_for_a_gpu_is_not_paused():
    assert minute_of_the_pause(lambda now: "a THROTTLED 09:00:00" if now < 50 else "a RUNNING 10:50:00") is None
