"""What the deploy says of a fleet that can outrun the pipeline, and which stage `pagefleet status` names."""

import pytest

from infra.deploy.capacity import capacity_warnings
from lambdas.scaling.bottleneck import bottleneck
from lambdas.scaling.state import FleetRecord, FleetSignals, FleetSnapshot, FleetState, Refusal
from pagefleet.config import FleetConfig, parse_config


def warnings(general=None, **fleet):
    config = parse_config({**(general or {}), "models": {"ocr": {"engine": "surya", "fleet": fleet}}})
    return list(capacity_warnings(config))


def test_the_defaults_and_slow_workers_get_no_warning():
    assert warnings() == warnings(max_workers=60, seconds_per_page=3) == []


def test_a_large_fleet_is_told_the_settings_that_end_the_warnings():
    lambdas, jobs = warnings(max_workers=45)
    enough = int(lambdas.partition("Raise it to ")[2].split()[0])
    assert jobs.endswith("pages_per_job to 4.")
    assert warnings({"lambda_concurrency": enough}, max_workers=45, pages_per_job=4) == []
    assert len(warnings({"lambda_concurrency": enough - 5}, max_workers=45, pages_per_job=4)) == 1


def test_a_fleet_that_no_setting_keeps_busy_is_told_to_divide():
    (warning,) = warnings({"lambda_concurrency": 200}, max_workers=60, pages_per_job=5)
    assert "321 pages a second" in warning
    assert "several models" in warning


@pytest.mark.parametrize(("page_latency", "code"), [(6, "model_rate_limit"), (19, "fleet_full")])
def test_more_workers_are_advised_only_if_the_model_could_use_them(page_latency, code):
    snapshot = FleetSnapshot(warm=60)
    snapshot.page_latency, snapshot.is_measured = page_latency, True
    record = FleetRecord(FleetState(snapshot=snapshot), FleetSignals(), None, None)
    lengths = {"split": 0, "collect": 0, "assemble": 0}
    assert bottleneck(FleetConfig(max_workers=60), record, lengths, 9000, 3800, 1000).code == code


def test_small_functions_are_told_of_their_memory():
    (warning,) = warnings({"lambda_memory_mb": 512})
    assert "raise lambda_memory_mb" in warning


@pytest.mark.parametrize(
    ("queued", "backlog", "in_flight", "refused_at", "code"),
    [
        ({}, 0, 10, 0, None),
        ({"split": 5000}, 900, 320, 0, "fleet_full"),
        ({"split": 5000}, 0, 30, 0, "split_behind"),
        ({"split": 5000}, 900, 30, 0, "dispatch_behind"),
        ({}, 900, 30, 990, "runpod_rate_limit"),
        ({"collect": 150}, 900, 320, 0, "collect_behind"),
        ({"split": 5000, "assemble": 500}, 900, 320, 0, "assemble_behind"),
    ],
)
def test_the_last_stage_that_is_behind_is_the_bottleneck(queued, backlog, in_flight, refused_at, code):
    refusal = Refusal(at=refused_at, until=refused_at, cause="", status=429, cycles=0)
    record = FleetRecord(FleetState(snapshot=FleetSnapshot(warm=5)), FleetSignals(refusal=refusal), None, None)
    lengths = {"split": 0, "collect": 0, "assemble": 0} | queued
    found = bottleneck(FleetConfig(), record, lengths, backlog, in_flight, 1000)
    assert (found and found.code) == code
