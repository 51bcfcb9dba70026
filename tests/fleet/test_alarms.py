"""Each alarm of the synthesised template, evaluated over simulated runs: healthy ones raise none, and faults do."""

import json
from contextlib import contextmanager
from unittest.mock import AsyncMock, patch

import httpx
import pytest

from devstack.runpod.platform import Delays
from devstack.samples.files import pdf
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from devstack.simulation.world import TINY_PAGE
from lambdas.pipeline.assemble import webhooks
from pagefleet.config import parse_config
from tests.support.cloudwatch import CloudWatch, calculate, is_in_alarm

MINUTE, HOUR = 60, 3600
LOOPED = {"model_attempts": [{"fault": "loop"}]}


def config_with(**fleet):
    """With every setting that adds an alarm."""
    model = {"engine": "surya", "fleet": {"max_workers": 3, "pages_per_worker": 4, "usd_per_hour": 1, **fleet}}
    hooks = {"ours": {"url": "http://127.0.0.1/never-called"}}
    return parse_config({"models": {"ocr": model}, "daily_budget_usd": 100, "webhooks": hooks})


USUAL, PATIENT = config_with(), config_with(idle_seconds=1700, gather_seconds=2 * HOUR)


class Run:
    def __init__(self, world, receiver):
        self.world, self.workers, self.receiver = world, world.workers, receiver
        self.cloudwatch = CloudWatch(world.stack)

    def wait(self, seconds, step=20):
        self.world.run(seconds, self.cloudwatch.observe, step)

    def send(self, pages):
        return self.world.send(pages, reuse="false")

    def every(self, nth_page, **fields):
        self.workers.more_for = lambda task: {} if task["page"] % nth_page else fields

    def read(self, pages, within=30 * MINUTE):
        job = self.send(pages)
        self.wait(within)
        assert self.world.job(job)["pages"]["done"] == pages


@contextmanager
def running(config):
    with (
        open_memory_world(config, None, Workers(boot_seconds=200)) as world,
        patch.object(webhooks, "_post", AsyncMock()) as receiver,
    ):
        yield Run(world, receiver)


def flagged(status, code):
    reason = {"code": code, "message": "Scripted."}
    return {"status": status, "reasons": [reason], **({"text": ""} if status == "failed" else {})}


def idle(run):
    run.wait(2 * HOUR, step=60)


def a_burst_with_a_few_bad_pages(run):
    bad = {1: flagged("truncated", "cut_off"), 2: flagged("failed", "corrupt_file")}
    bad |= {number: {"diagnostics": LOOPED} for number in (3, 4, 5)}
    run.workers.more_for = lambda task: bad.get(task["page"] % 50, {})
    run.read(200, within=50 * MINUTE)


def one_bad_small_file(run):
    run.every(1, **flagged("truncated", "cut_off"))
    run.read(20)


def a_slow_first_boot(run):
    run.world.runpod.platform.has_gpus = False
    run.workers.boot_seconds = 8 * MINUTE
    job = run.send(1)
    run.wait(14 * MINUTE)
    run.world.runpod.platform.has_gpus = True
    run.wait(45 * MINUTE)
    assert run.world.job(job)["status"] == "complete"


def a_first_boot_after_a_long_pull(run):
    run.world.runpod.platform.delays = Delays(pull=15 * MINUTE, start=70)
    run.world.endpoint.change(run.world.endpoint.settings.patched({"image": "newer"}))
    job = run.send(12)
    run.wait(15 * MINUTE)
    assert not run.workers.read
    run.wait(45 * MINUTE)
    assert run.world.job(job)["status"] == "complete"


def a_trickle(minutes_apart):
    def trickle(run):
        run.world.runpod.platform.idle_seconds = 30
        for _ in range(100 // minutes_apart):
            run.send(2)
            run.wait(minutes_apart * MINUTE + 20)
        assert len(run.workers.read) >= 2 * (100 // minutes_apart - 2)

    trickle.__name__ = f"a_file_every_{minutes_apart}_minutes"
    return trickle


def workers_that_are_kept_warm(run):
    for _ in range(2):
        run.read(2, within=45 * MINUTE)


def pages_that_are_coalesced(run):
    run.world.stack.s3.put_object(run.world.stack.bucket, "inbox/a.pdf", pdf(TINY_PAGE))
    run.wait(110 * MINUTE, step=60)
    assert not run.workers.read
    run.wait(HOUR, step=30)
    assert run.workers.read


HEALTHY = [
    *((USUAL, one) for one in (idle, a_burst_with_a_few_bad_pages, one_bad_small_file)),
    *((USUAL, one) for one in (a_slow_first_boot, a_first_boot_after_a_long_pull)),
    *((USUAL, a_trickle(minutes)) for minutes in (3, 7, 14, 25)),
    *((PATIENT, one) for one in (workers_that_are_kept_warm, pages_that_are_coalesced)),
]
FAULTS = {}


def raises(*alarms, not_before=0):
    """The run must raise these and no other, and none within its first so many minutes."""

    def note(scenario):
        FAULTS[scenario] = set(alarms), not_before
        return scenario

    return note


@raises("ocr paused")
def workers_that_cannot_boot(run):
    run.workers.crash = True
    run.send(12)
    run.wait(25 * MINUTE)


@raises("ocr stalled", not_before=10)
def workers_that_hang(run):
    run.send(40)
    run.world.run(600, lambda: run.workers.read)
    run.workers.page_seconds = 10 * HOUR
    run.wait(15 * MINUTE)


@raises("ocr workers without pages", not_before=30)
def a_worker_that_never_leaves(run):
    run.world.runpod.platform.idle_seconds = 10 * HOUR
    run.read(1, within=45 * MINUTE)


@raises("ocr no result", not_before=55)
def no_gpu_for_one_page(run):
    run.world.runpod.platform.has_gpus = False
    run.send(1)
    run.wait(75 * MINUTE, step=60)


@raises("ocr nothing read", not_before=55)
def a_runpod_key_that_has_expired(run):
    run.world.runpod.key = "another"
    run.send(1)
    run.wait(75 * MINUTE)


@raises("ocr no result", "ocr nothing read", "ocr pages age", "ocr inbox age", "ocr backlog age", not_before=55)
def no_gpu_for_a_long_document(run):
    run.world.runpod.platform.has_gpus = False
    run.send(12)
    run.send(150)
    for number in range(20):
        content = pdf(*[TINY_PAGE] * 10) + b"\n" * number  # Identical files would be read once.
        run.world.stack.s3.put_object(run.world.stack.bucket, f"inbox/{number}", content)
    run.wait(75 * MINUTE, step=60)
    run.wait(24 * HOUR, step=4 * HOUR)


@raises("ocr daily budget")
def a_budget_that_is_spent(run):
    run.world.function("dispatch").module.services().spend.add(100)
    run.send(1)
    run.wait(5 * MINUTE)


@raises("ocr truncated rate")
def many_pages_cut_off(run):
    run.every(10, **flagged("truncated", "cut_off"))
    run.read(60, within=20 * MINUTE)


@raises("ocr failed rate")
def many_pages_failed(run):
    run.every(10, **flagged("failed", "corrupt_file"))
    run.read(60, within=20 * MINUTE)


@raises("ocr looped rate")
def many_loops_that_a_retry_cleared(run):
    run.every(5, diagnostics=LOOPED)
    run.read(60, within=20 * MINUTE)


@raises("webhooks dead letters", not_before=20 * 60)
def a_receiver_that_is_down(run):
    run.receiver.side_effect = httpx.ConnectError("refused")
    run.read(1, within=10 * MINUTE)
    run.wait(36 * HOUR, step=HOUR)


def a_poison_message(queue):
    @raises(f"{queue} dead letters")
    def scenario(run):
        stack = run.world.stack
        stack.sqs.send_message(json.loads(stack.template.output("Queues"))[queue], "not JSON")
        run.wait(80 * MINUTE, step=120)
        assert all("A message failed" in error for error in stack.errors)
        stack.errors.clear()

    scenario.__name__ = f"a_poison_message_for_{queue}"


for name in ("split", "dispatch", "collect", "assemble", "pages/ocr", "inbox/ocr", "backlog/ocr"):
    a_poison_message(name)


@pytest.mark.parametrize(("config", "scenario"), HEALTHY, ids=[scenario.__name__ for _, scenario in HEALTHY])
def test_a_healthy_run_raises_no_alarm(config, scenario):
    with running(config) as run:
        scenario(run)
        assert run.cloudwatch.fired() == {}


@pytest.mark.parametrize("scenario", FAULTS)
def test_a_fault_raises_its_alarms(scenario):
    expected, not_before = FAULTS[scenario]
    with running(USUAL) as run:
        scenario(run)
        fired = run.cloudwatch.fired()
    assert set(fired) == expected
    assert all(minute is not None and minute >= not_before for minutes in fired.values() for minute in minutes), fired


def test_every_alarm_has_a_fault_that_raises_it():
    with running(USUAL) as run:
        assert set(run.cloudwatch.alarms) == {alarm for alarms, _ in FAULTS.values() for alarm in alarms}


@pytest.mark.parametrize(
    ("points", "needed", "if_missing_breaches", "if_it_does_not"),
    [
        ("0-X-X", 3, False, False),
        ("0----", 3, False, False),
        ("-----", 3, True, False),
        ("0XX-X", 3, True, True),
        ("--X--", 3, True, False),
        ("0-X-X", 2, True, True),
        ("00X0X", 2, True, True),
        ("0-X--", 2, True, False),
        ("----0", 2, True, False),
        ("---X-", 2, True, False),
    ],
)
def test_the_fake_agrees_with_the_examples_in_cloudwatchs_guide(points, needed, if_missing_breaches, if_it_does_not):
    breaches = [{"X": True, "0": False, "-": None}[point] for point in points]
    assert is_in_alarm(breaches, 3, needed, "breaching") == if_missing_breaches
    assert is_in_alarm(breaches, 3, needed, "notBreaching") == if_it_does_not


def test_the_fakes_metric_maths_treats_missing_points_as_the_guide_says():
    points = {"two": 2, "none": None, "zero": 0}
    expressions = (
        "two + none",
        "two / zero",
        "none > 1",
        "FILL(none, 7)",
        "IF(two > none, 5, 6)",
        "IF(none > 1, 5, 6)",
    )
    assert [calculate(expression, points) for expression in expressions] == [2, None, None, 7, 5, None]
