"""Batches, through the API, in virtual time."""

import csv
import io
import json

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.batches import feeder, reporting
from pagefleet.config import parse_config
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_crashes import OneCrash, insistently
from tests.faults.test_redo import CUT

FLEET = {"max_workers": 3, "pages_per_worker": 4, "usd_per_hour": 3.6}
SETTINGS = {"models": {"ocr": {"engine": "surya", "fleet": FLEET}}, "allowed_sources": ["s3://scans/"]}
CONFIG = parse_config(SETTINGS)


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        yield world


def put(world, files, bucket="scans"):
    for name, content in files.items():
        world.stack.s3.put_object(bucket, f"court/{name}", content)


def rulings(count, pages=2):
    return {f"{number:03}.tif": file_of(pages, number).content for number in range(count)}


def start(world, **more):
    return insistently(lambda: world.api("POST", "/v1/batches", json={"source": "s3://scans/court/", **more}))["id"]


def settled(world, batch, within=20_000):
    assert world.run(within, lambda: world.api("GET", f"/v1/batches/{batch}")["status"] != "running", step=10)
    return world.api("GET", f"/v1/batches/{batch}")


def report_of(world, view, name="report.json"):
    text = world.http.get(view["report"][name]).content.decode("utf-8-sig")
    return json.loads(text) if name.endswith("json") else text


def test_every_file_is_accounted_for_and_the_worst_pages_come_first(world):
    odd = {"=bad<b>.pdf": b"not a scan", ".DS_Store": b"x", "cold.tif": file_of(1, 9).content}
    put(world, {"deep/long.tif": file_of(4, 7).content, **rulings(3), **odd})
    world.stack.s3.buckets["scans"]["court/cold.tif"].kind = "GLACIER"
    doubt = {"status": "suspect", "reasons": [{"code": "smudged", "message": "Blot."}]}
    world.workers.more_for = lambda task: {3: doubt, 4: CUT}.get(task["page"], {})
    view = settled(world, start(world, out=f"s3://{world.stack.bucket}/texts"))
    assert (view["status"], view["files_total"], view["pages_done"]) == ("failed", 7, 10)
    report = report_of(world, view)
    assert report["totals"]["files"] == view["files"] == {"complete": 3, "needs_review": 1, "failed": 2, "skipped": 1}
    assert {file["name"]: file["reason"]["code"] for file in report["files"] if file["reason"]} == {
        "=bad<b>.pdf": "unsupported_format",
        ".DS_Store": "not_a_document",
        "cold.tif": "source_unreadable",
    }
    assert [(page["page"], page["reasons"]) for page in report["flagged_pages"]] == [(4, ["cut_off"]), (3, ["smudged"])]
    assert promise.check_document(world.stack, "texts/001.tif/", file_of(2, 1))["status"] == "complete"
    assert "'=bad<b>.pdf" in [row[0] for row in csv.reader(io.StringIO(report_of(world, view, "files.csv")))]
    assert "=bad&lt;b&gt;" in report_of(world, view, "report.html")

    world.workers.more_for, before = lambda task: {}, len(world.workers.read)
    world.api("POST", f"/v1/batches/{view['id']}/redo", json={"options": {"max_tokens": 0}})
    view = settled(world, view["id"])
    assert ([page for _, page in world.workers.read[before:]], view["pages_done"]) == ([3, 4], 2)
    assert (view["files"], report_of(world, view)["flagged_pages"]) == ({"complete": 4, "failed": 2, "skipped": 1}, [])


def test_starting_again_reads_only_what_is_new_changed_or_unfinished(world):
    put(world, rulings(5))
    failure = {"status": "failed", "text": "", "reasons": [{"code": "page_crashed", "message": "Died."}]}
    world.workers.more_for = lambda task: failure if len(world.workers.read) == 1 else {}
    first = settled(world, start(world))
    assert first["files"] == {"needs_review": 1, "complete": 4}
    put(world, {"004.tif": file_of(1, 14).content, "new.tif": file_of(1, 15).content})
    world.stack.s3.delete_object("scans", "court/003.tif")
    again = settled(world, start(world))
    assert (again["id"], again["run"], again["files"], again["files_unchanged"]) == (first["id"], 2, {"complete": 5}, 2)
    assert (len(world.workers.read), len(report_of(world, again)["files"])) == (10 + 3, 5)
    assert settled(world, start(world, options={"max_tokens": 99}))["files_unchanged"] == 0


def test_a_batch_never_reads_our_own_outputs():
    config = parse_config(SETTINGS | {"documents_bucket": "ours", "allowed_sources": ["s3://ours"]})
    with open_memory_world(config, None, Workers(0, 0)) as world:
        put(world, rulings(1) | {"case/document.pdf": file_of(1, 5).content}, "ours")
        for source, out in [("court/", "court/texts/"), ("", "other/"), ("court/", "court/texts/")]:
            view = settled(
                world, start(world, source=f"s3://ours/{source}", out=f"s3://ours/{out}", options={"formats": ["pdf"]})
            )
            assert (view["files_total"], view["files"]) == (2, {"complete": 2})
        for out in ("s3://ours/court/", "s3://ours/inbox/x", "s3://theirs/x"):
            assert (
                world.request("POST", "/v1/batches", json={"source": "s3://ours/court/", "out": out}).status_code == 400
            )
        assert world.request("POST", "/v1/batches", json={"source": "s3://theirs/"}).status_code == 403


def test_a_dry_run_wakes_no_gpu_and_its_error_covers_the_truth(world, monkeypatch):
    monkeypatch.setattr("lambdas.pipeline.batches.listing.SAMPLE_SIZE", 30)
    put(
        world,
        {f"{number}.tif": file_of(1 + number % 5).content for number in range(100)} | {"empty": b"", "cold": b"x"},
    )
    world.stack.s3.buckets["scans"]["court/cold"].kind = "GLACIER"
    estimate = settled(world, start(world, dry_run=True))["estimate"]
    assert (estimate["files"], estimate["sampled"], estimate["refused"]) == (102, 30, {"archived": 1, "empty_file": 1})
    assert abs(estimate["pages"] - 300) <= estimate["pages_error"] < 60
    assert estimate["gpu_usd"] == pytest.approx((3 * estimate["pages"] + 3 * 200) * 0.001, abs=0.02)
    assert (world.workers.started, promise.jobs_of(world.stack), len(world.stack.s3.buckets[world.stack.bucket])) == (
        [],
        [],
        0,
    )


def billed(world):
    return world.worker_seconds * 0.001


@pytest.mark.parametrize(("boot", "page", "overshoot"), [(200, 12, 0), (60, 30, 0), (600, 12, 1.3)])
def test_a_budget_stops_the_batch_and_a_higher_one_resumes_it(boot, page, overshoot):
    """The last has boots three times as slow as assumed: each of the three workers may pass it by its surplus."""
    with open_memory_world(CONFIG, None, Workers(boot, page)) as world:
        put(world, rulings(12, pages=40))
        view = settled(world, batch := start(world, budget_usd=1.5))
        world.run(600, step=10)
        assert (view["status"], 0 < len(world.workers.read) < 480) == ("over_budget", True)
        assert 0.7 < billed(world) <= 1.5 + overshoot
        assert world.api("GET", f"/v1/batches/{batch}")["spent_usd"] == pytest.approx(billed(world), rel=0.3)
        world.api("POST", f"/v1/batches/{batch}/resume", json={"budget_usd": 50})
        assert (settled(world, batch)["files"], len(world.workers.read)) == ({"complete": 12}, 480)


def test_two_batches_share_the_cost_of_their_workers(world):
    put(world, {"a/1": file_of(90).content, "b/1": file_of(30, 1).content})
    batches = [start(world, source=f"s3://scans/court/{name}/") for name in "ab"]
    promise.run_to_rest(world)
    world.run(120)
    larger, smaller = (world.api("GET", f"/v1/batches/{batch}")["spent_usd"] for batch in batches)
    assert larger > smaller > 0
    assert larger + smaller == pytest.approx(billed(world), rel=0.5)


@pytest.mark.parametrize(("boot", "page", "budget"), [(200, 12, 0.3), (60, 20, 0.5)])
def test_four_batches_at_once_each_keep_to_their_budget(boot, page, budget):
    with open_memory_world(CONFIG, None, Workers(boot, page)) as world:
        put(world, {f"{number}/a": file_of(80, number).content for number in range(4)})
        batches = [start(world, source=f"s3://scans/court/{number}/", budget_usd=budget) for number in range(4)]
        world.run(1500, step=10)
        views = [world.api("GET", f"/v1/batches/{batch}") for batch in batches]
        assert [(view["status"], view["pages_done"] > 0) for view in views] == [("over_budget", True)] * 4
        assert max(view["spent_usd"] for view in views) <= budget
        assert 1.2 * billed(world) > sum(view["spent_usd"] for view in views) >= billed(world)


def test_a_pause_outlasts_max_wait_and_daily_work_goes_ahead(world):
    put(world, rulings(6, pages=30))
    batch = start(world)
    assert world.run(300, lambda: world.fleet()["warm"] == 3)
    daily = world.send(2)
    world.finish(daily, within=40)
    world.api("POST", f"/v1/batches/{batch}/pause")
    world.run(120)
    read = len(world.workers.read)
    world.run(5 * 86_400, step=4 * 3600)
    assert (world.api("GET", f"/v1/batches/{batch}")["status"], len(world.workers.read)) == ("paused", read)
    world.api("POST", f"/v1/batches/{batch}/resume")
    assert (settled(world, batch)["files"], len(world.workers.read)) == ({"complete": 6}, 182)


def test_a_cancelled_batch_has_its_report_and_keeps_an_earlier_runs_results(world):
    put(world, rulings(2))
    out = settled(world, start(world))["out"].partition(f"{world.stack.bucket}/")[2]
    batch = start(world, options={"max_tokens": 99})
    world.settle()
    world.api("POST", f"/v1/batches/{batch}/cancel")
    view = settled(world, batch)
    assert (view["status"], report_of(world, view)["totals"]["files"]["skipped"]) == ("cancelled", 2)
    assert promise.check_document(world.stack, f"{out}000.tif/", file_of(2, 0))["status"] == "complete"


def test_a_cancelled_run_names_the_files_that_it_never_came_to(world, monkeypatch):
    monkeypatch.setattr(feeder, "_MOST_ACTIVE", 2)
    put(world, rulings(6))
    world.workers.more = CUT
    batch = start(world)
    world.settle()
    world.api("POST", f"/v1/batches/{batch}/cancel")
    assert [file["reason"]["code"] for file in report_of(world, settled(world, batch))["files"]] == ["cancelled"] * 6
    settled(world, start(world))
    world.api("POST", f"/v1/batches/{batch}/redo")
    assert world.request("POST", "/v1/batches", json={"source": "s3://scans/court/"}).json()["code"] == "not_finished"
    world.api("POST", f"/v1/batches/{batch}/cancel")
    assert settled(world, batch)["files"] == {"needs_review": 6}


def test_a_source_that_cannot_be_fetched_again_keeps_its_result_and_says_so(world):
    put(world, rulings(1))
    world.workers.more = CUT
    view = settled(world, batch := start(world))
    key = view["out"].partition(f"{world.stack.bucket}/")[2] + "000.tif/document.json"
    result = world.stack.s3.buckets[world.stack.bucket][key]
    world.stack.s3.buckets["scans"]["court/000.tif"].kind = "GLACIER"
    world.api("POST", f"/v1/batches/{batch}/redo")
    (file,) = report_of(world, settled(world, batch))["files"]
    assert (file["reason"]["code"], file["reason"]["message"].split(":")[0]) == ("redo_failed", "source_unreadable")
    assert settled(world, start(world, options={"formats": ["hocr"]}))["files"] == {"failed": 1}
    assert world.stack.s3.buckets[world.stack.bucket][key] is result


def test_a_scan_beside_someone_elses_document_json_is_read(world):
    put(world, {"1/document.pdf": file_of(1).content, "1/document.json": b'{"court": "x"}'})
    assert settled(world, start(world))["files"] == {"complete": 1, "failed": 1}


def test_a_result_that_another_batch_has_replaced_is_not_unchanged(world):
    put(world, {"a/1": file_of(1, 1).content, "b/1": file_of(3, 2).content})
    for folder in "aba":
        view = settled(world, start(world, source=f"s3://scans/court/{folder}/", out=f"s3://{world.stack.bucket}/t"))
    assert view["files_unchanged"] == 0
    promise.check_document(world.stack, "t/1/", file_of(1, 1))


def test_a_dry_run_samples_only_the_files_that_would_be_read(world, monkeypatch):
    monkeypatch.setattr("lambdas.pipeline.batches.listing.SAMPLE_SIZE", 2)
    put(world, rulings(12, pages=1))
    settled(world, start(world))
    put(world, {"new.tif": file_of(9, 77).content})
    estimate = settled(world, start(world, dry_run=True))["estimate"]
    assert (estimate["pages"], estimate["pages_error"]) == (9, 0)


def test_workers_that_cannot_boot_pass_a_budget_only_until_the_pause():
    with open_memory_world(CONFIG, None, Workers(200, 12, crash=True)) as world:
        put(world, rulings(3, pages=20))
        start(world, budget_usd=0.3)
        world.run(6000, step=20)
        assert 0.3 < billed(world) < 1


@pytest.fixture
def small_steps(monkeypatch):
    for module, name, value in [
        (feeder, "_MOST_ACTIVE", 2),
        (reporting, "_ENTRIES_AT_ONCE", 2),
        (reporting, "_ENTRIES_A_STEP", 2),
        (reporting, "_CHUNKS_A_STEP", 1),
        (reporting, "LEAST_PART_BYTES", 500),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.mark.usefixtures("small_steps")
def test_a_crash_anywhere_in_a_step_counts_no_file_twice():
    for write in range(1, 400, 3):
        with open_memory_world(CONFIG, faults := OneCrash("assemble", write), Workers(0, 0, more=CUT)) as world:
            put(world, rulings(3, pages=1))
            batch = start(world)
            assert world.run(9000, lambda: world.api("GET", f"/v1/batches/{batch}")["report"], step=60)  # noqa: B023
            report = report_of(world, view := world.api("GET", f"/v1/batches/{batch}"))
            assert (view["files"], len(report["files"]), len(report["flagged_pages"])) == ({"needs_review": 3}, 3, 3)
            assert len(world.workers.read) == 3
        if not faults.crashes:
            break
    assert 30 < write < 390


def test_a_cancel_takes_the_pages_back_from_runpod_before_any_sweep(world):
    put(world, rulings(4))
    batch = start(world)
    world.settle()
    assert world.fleet()["in_flight"] == 8
    world.api("POST", f"/v1/batches/{batch}/cancel")
    world.settle()
    assert world.fleet()["in_flight"] == 0


def test_a_password_given_to_a_batch_under_way_is_used_or_refused(world):
    put(world, {"locked.pdf": file_of(1, locked=True).content})
    batch = start(world, options={"password": "mistyped"})
    assert start(world, options={"password": promise.PASSWORD}) == batch
    assert settled(world, batch)["status"] == "complete"
    start(world)
    again = {"source": "s3://scans/court/", "options": {"password": promise.PASSWORD}}
    assert world.request("POST", "/v1/batches", json=again).json()["code"] == "not_finished"


def test_a_redo_whose_answer_was_lost_can_be_asked_for_again(world):
    put(world, rulings(1))
    world.workers.more = CUT
    path = f"/v1/batches/{settled(world, start(world))['id']}/redo"
    assert [world.api("POST", path, json={"budget_usd": 5})["run"] for _ in range(2)] == [2, 2]
    assert world.request("POST", path, json={"options": {"max_tokens": 9000}}).json()["code"] == "not_finished"
