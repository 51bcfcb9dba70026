"""A page's risk and verification on their way from a worker to the results, the API and a batch's report."""

import csv
import io
import json
import random
from unittest.mock import patch

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.batches import reporting, step
from pagefleet.exports.risk import rounded
from pagefleet.schemas.results import WORST_FIRST
from tests.faults import test_fallback
from tests.faults.promise import file_of
from tests.faults.test_batches import CONFIG, put, report_of, rulings, settled, start
from tests.faults.test_crashes import OneCrash
from tests.faults.test_mistral import ocr, world  # noqa: F401
from tests.faults.test_redo import CUT, finished, redo

DISAGREEMENT = {"place": [1, 2, 30, 40], "model_text": "<b>1998", "second_text": "1993"}
DIFFERS = {"code": "number_differs", "message": "A number differs.", "disagreements": [DISAGREEMENT]}
VERIFIED = {"verification": {"mode": "full", "coverage": 0.9}}


def suspect(risk):
    return {"status": "suspect", "reasons": [DIFFERS], "risk": risk, **VERIFIED}


def has_all_of(page, fields):
    return {name: page[name] for name in fields} == fields


@pytest.fixture
def cloud():
    with open_memory_world(CONFIG, None, Workers(0, 0)) as cloud:
        yield cloud


@pytest.fixture
def small_steps(monkeypatch):
    for name, value in [("_ENTRIES_A_STEP", 2), ("_CHUNKS_A_STEP", 3), ("LEAST_PART_BYTES", 500)]:
        monkeypatch.setattr(reporting, name, value)


def progress_item(cloud, batch):
    return cloud.stack.dynamodb.items.get((f"batch#{batch}", "progress"), {"progress": {"S": "{}"}})["progress"]


def run_until_reporting(cloud, batch):
    """Stops after the report's first step."""

    def only_once(services, batch, progress):
        if not progress.report_steps:
            reporting.report_some(services, batch, progress)

    with patch.object(step, "report_some", only_once):
        assert cloud.run(9000, lambda: json.loads(progress_item(cloud, batch)["S"]).get("report"), step=10)


def listed(cloud, view):
    """The flagged pages, on which the JSON and the CSV must agree."""
    pages = [(one["name"], one["page"], one["risk"]) for one in report_of(cloud, view)["flagged_pages"]]
    rows = csv.DictReader(io.StringIO(report_of(cloud, view, "flagged.csv")))
    assert [(row["file"], int(row["page"]), float(row["risk"])) for row in rows] == pages
    return pages


def test_they_survive_assembly_a_redo_and_an_export(cloud):
    first = {1: {"risk": 0.001, **VERIFIED}, 2: suspect(0.0123), 3: CUT | {"risk": 0.6}}
    cloud.workers.more_for = lambda task: first[task["page"]]
    job = finished(cloud, file_of(3))
    assert cloud.job(job)["risks"] == {"0.6": "3", "0.012": "2"}
    cloud.workers.more_for = lambda task: suspect(0.25)
    redo(cloud, job, pages="3")
    cloud.finish(job)
    cloud.api("POST", f"/v1/jobs/{job}/exports", json={"formats": ["html"]})
    cloud.finish(job)
    assert cloud.job(job)["risks"] == {"0.25": "3", "0.012": "2"}
    assert all(map(has_all_of, cloud.document(job)["pages"], [first[1], first[2], suspect(0.25)]))
    html = cloud.http.get(cloud.job(job)["files"]["document.html"]).text
    assert html.index("risk 25%") < html.index("risk 1.2%") < html.rindex("&lt;b&gt;1998") < html.index("risk 0.1%")


def test_they_survive_reuse(cloud):
    cloud.workers.more = {"risk": 0.002, **VERIFIED}
    for _ in range(2):
        job = cloud.api("POST", "/v1/jobs", params={"filename": "a"}, content=file_of(1).content)["id"]
        cloud.finish(job)
    assert cloud.document(job)["reused_from"]
    assert has_all_of(cloud.document(job)["pages"][0], cloud.workers.more)


def test_they_survive_a_fallback():
    workers = Workers(0, 0, more_for=lambda task: suspect(0.03) if task["settings"]["model"] == "chandra" else CUT)
    with open_memory_world(test_fallback.CONFIG, None, workers) as cloud:
        job = finished(cloud, file_of(1))
        assert has_all_of(cloud.document(job)["pages"][0], suspect(0.03))
        assert cloud.job(job)["risks"] == {"0.03": "1"}


def test_mistrals_api_gives_both_readings(world):  # noqa: F811
    world.workers.more = suspect(0.03)
    assert ocr(world, file_of(1)).json()["pages"][0]["pagefleet"]["reasons"] == [DIFFERS]


@pytest.mark.parametrize(
    "invalid",
    [
        {"risk": 1.5},
        {"risk": -1},
        {"risk": "NaN"},
        {"verification": {"mode": "full", "coverage": "NaN"}},
        {"reasons": [DIFFERS | {"disagreements": [{"place": "here"}]}]},
    ],
)
def test_a_workers_invalid_value_fails_the_page(cloud, invalid):
    cloud.workers.more = suspect(0.1) | invalid
    view = cloud.job(finished(cloud, file_of(1)))
    assert (view["flags"], view["risks"]) == ({"failed worker_failed": "1"}, {"1": "1"})


@pytest.mark.parametrize(
    "limits",
    [{}, {"_ENTRIES_A_STEP": 2, "_CHUNKS_A_STEP": 3, "LEAST_PART_BYTES": 500}, {"_MOST_BYTES_A_STEP": 1500}],
)
def test_a_batchs_report_has_the_same_order_in_any_number_of_steps(cloud, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(reporting, name, value)
    chance = random.Random(1)
    risks = [0.004, 0.3, 0.301, 0.95, None]
    cloud.workers.more_for = lambda task: chance.choice([suspect(0), CUT]) | {"risk": chance.choice(risks)}
    put(cloud, rulings(7, pages=4) | {"bad.pdf": b"not a scan"})
    view = settled(cloud, start(cloud))
    files = report_of(cloud, view)["files"]
    guesses = {"suspect": 0.1, "truncated": 0.5}
    expected = sorted(
        (
            -rounded(page["risk"] or guesses[page["status"]]),
            WORST_FIRST.index(page["status"]),
            file["name"],
            page["page"],
        )
        for file in files
        for page in cloud.document(file["job_id"])["pages"]
    )
    assert listed(cloud, view) == [(name, page, -risk) for risk, _, name, page in expected]
    assert (len(expected), files[-1]["name"], files[-1]["risk"]) == (28, "bad.pdf", 1)
    assert (json.loads(progress_item(cloud, view["id"])["S"])["report_steps"] > 3) == bool(limits)
    first = listed(cloud, view)
    assert listed(cloud, settled(cloud, start(cloud))) == first  # From the ledger alone.


@pytest.mark.slow
@pytest.mark.usefixtures("small_steps")
def test_a_crash_after_any_write_of_the_report_loses_and_repeats_no_page():
    workers = {"more_for": lambda task: suspect(task["page"] / 10)}
    expected = [(f"00{file}.tif", page, page / 10) for page in (2, 1) for file in range(3)]
    for write in range(1, 100):
        with open_memory_world(CONFIG, faults := OneCrash("assemble", 10**9), Workers(0, 0, **workers)) as cloud:
            put(cloud, rulings(3))
            run_until_reporting(cloud, batch := start(cloud))
            faults.writes_left = write
            assert listed(cloud, settled(cloud, batch)) == expected
        if not faults.crashes:
            break
    assert 10 < write < 99


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("report_pass", [0, 3])
def test_a_report_that_version_1_began_is_written_again_from_its_ledger(cloud, report_pass):
    cloud.workers.more_for = lambda task: CUT if task["page"] == 2 else suspect(0.9)
    put(cloud, rulings(3))
    run_until_reporting(cloud, batch := start(cloud))
    for item in cloud.stack.dynamodb.items.values():
        if "entry" in item:
            entry = json.loads(item["entry"]["S"])
            del entry["record"]["risks"]
            item["entry"]["S"] = json.dumps(entry)
    progress = json.loads(progress_item(cloud, batch)["S"])
    del progress["sorted_pages"]
    page = {"name": "000.tif", "page": 2, "status": "truncated", "reasons": ["cut_off"], "result": None}
    progress["report"] |= {"worst": [page], "flagged_begun": True}
    progress_item(cloud, batch)["S"] = json.dumps(progress | {"report_pass": report_pass})

    view = settled(cloud, batch)
    assert listed(cloud, view) == [(name, *page) for page in [(2, 0.5), (1, 0.1)] for name in rulings(3)]
    assert (view["status"], report_of(cloud, view)["totals"]["listed"]) == ("needs_review", 3)
    assert len(report_of(cloud, view, "files.csv").splitlines()) == 1 + 3


@pytest.mark.usefixtures("small_steps")
def test_a_report_whose_sorted_pages_expired_ends_and_says_so(cloud):
    cloud.workers.more = suspect(0.2)
    put(cloud, rulings(3, pages=1))
    run_until_reporting(cloud, batch := start(cloud))
    work = cloud.stack.s3.buckets[cloud.stack.work_bucket]
    del work[next(key for key in work if "/flagged/" in key)]
    view = settled(cloud, batch)
    assert (view["status"], view["error"]["code"]) == ("failed", "working_file_expired")
    assert listed(cloud, view) == [("002.tif", 1, 0.2)]
    assert len(listed(cloud, settled(cloud, start(cloud)))) == 3
