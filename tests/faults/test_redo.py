"""Redo and later exports, through the API."""

import json

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import parse_config
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_crashes import OneCrash, insistently
from tests.support.results import block

CONFIG = parse_config({"models": {"ocr": {"engine": "surya"}, "other": {"engine": "paddle"}}})
CUT = {"status": "truncated", "text": "Text", "reasons": [{"code": "cut_off", "message": "Cut."}]}
TABLE = {"blocks": [block("<table><tr><td>a</td></tr></table>", "Table").model_dump()]}


def cutting(*numbers, **more):
    return lambda task: more | (CUT if task["page"] in numbers and task["settings"]["max_tokens"] == 64 else {})


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0, more_for=cutting(2, 4))) as world:
        yield world


def finished(world, file, **options):
    query = {"filename": "a", "max_tokens": 64, **options}
    job = insistently(lambda: world.api("POST", "/v1/jobs", params=query, content=file.content, headers=ONCE))["id"]
    world.finish(job, within=9000, step=30)
    return job


ONCE = {"idempotency-key": "1"}


def redo(world, job, **options):
    return world.request("POST", f"/v1/jobs/{job}/redo", json={"options": options})


def test_only_the_flagged_pages_are_read_again_and_merged_in(world):
    job = finished(world, file_of(5))
    answer = redo(world, job, max_tokens=4000)
    assert (answer.status_code, answer.json()["id"], answer.json()["status"]) == (202, job, "queued")
    assert world.document(job)["status"] == "needs_review"
    assert redo(world, job).json()["code"] == "not_finished"
    assert world.finish(job) == ["complete"]
    assert [page for _, page in world.workers.read[5:]] == [2, 4]
    document = promise.check_document(world.stack, f"jobs/{job}/", file_of(5))
    assert (document["job_id"], document["revision"], world.job(job)["revision"]) == (job, 2, 2)
    assert document["pages"][1]["diagnostics"]["other_readings"][0]["status"] == "truncated"
    assert world.job(job)["pages"]["by_status"] == {"ok": 5}
    assert [one["id"] for one in world.api("GET", "/v1/jobs")["jobs"]] == [job]
    assert redo(world, job).json()["code"] == "nothing_to_redo"
    assert redo(world, job, pages="9").json()["code"] == "pages_out_of_range"
    promise.run_to_rest(world)
    assert [one.id for one in promise.jobs_of(world.stack)] == [job]


def test_another_model_reads_named_pages_and_a_worse_reading_is_set_aside(world):
    job = finished(world, file_of(3))
    world.workers.more_for = lambda task: CUT if task["page"] == 1 else {}
    redo(world, job, model="other", pages="1-2").raise_for_status()
    world.finish(job)
    pages = world.document(job)["pages"]
    assert [(page["status"], page["model"]) for page in pages] == [("ok", "ocr"), ("ok", "other"), ("ok", "ocr")]
    assert pages[0]["diagnostics"]["other_readings"][0]["model"] == "other"


def test_a_redo_that_cannot_open_the_file_says_why_and_changes_nothing(world):
    locked = file_of(2, locked=True)
    job = finished(world, locked, password=locked.password)
    before = world.document(job)
    redo(world, job, max_tokens=0)
    assert world.finish(job) == ["needs_review"]
    assert (world.job(job)["redo_error"]["code"], world.document(job)) == ("password_required", before)
    redo(world, job, max_tokens=0, password=locked.password)
    assert (world.finish(job), world.job(job)["redo_error"]) == (["complete"], None)


def test_an_idempotency_key_with_a_corrected_password_gets_a_new_redo_once(world):
    locked = file_of(2, locked=True)
    job = finished(world, locked, password=locked.password)
    for password in ("mistyped", locked.password, locked.password):
        options = {"max_tokens": 0, "password": password}
        world.api("POST", f"/v1/jobs/{job}/redo", json={"options": options}, headers=ONCE)
        world.finish(job)
    assert (world.job(job)["status"], world.job(job)["revision"]) == ("complete", 2)


def test_a_redo_is_erased_with_its_password_as_it_ends_and_does_not_wait_for_the_sweep(world):
    locked = file_of(2, locked=True)
    job = finished(world, locked, password=locked.password, formats="pdf")
    redo(world, job, max_tokens=0, password=locked.password)
    assert world.finish(job) == ["complete"]
    assert [key for key in world.stack.s3.buckets[world.stack.work_bucket] if job not in key] == []


@pytest.mark.parametrize("ending", ["cancel", "delete"])
def test_a_redo_can_be_cancelled_or_deleted_with_its_job(world, ending):
    job = finished(world, file_of(2))
    before, world.workers.page_seconds = world.document(job), 500
    redo(world, job, max_tokens=0)
    world.run(20)
    world.request(*(("POST", f"/v1/jobs/{job}/cancel") if ending == "cancel" else ("DELETE", f"/v1/jobs/{job}")))
    promise.run_to_rest(world)
    assert len(world.workers.read) == 2
    if ending == "cancel":
        assert (world.job(job)["status"], world.document(job)) == ("needs_review", before)
    else:
        assert (promise.jobs_of(world.stack), any(world.stack.s3.buckets.values())) == ([], False)


def test_a_newer_upload_wins_over_a_redo_and_leaves_none_of_its_tables(world):
    stack, world.workers.more_for = world.stack, cutting(**TABLE)
    stack.s3.put_object(stack.bucket, "inbox/a", file_of(2).content)
    world.run(300, lambda: promise.read(stack, "results/a/document.json"))
    (job,) = promise.jobs_of(stack)
    redo(world, job.id, pages="1", formats=["csv"])
    world.finish(job.id)
    assert "results/a/tables/page-0002-1.csv" in stack.s3.buckets[stack.bucket]
    world.workers.page_seconds = 300
    redo(world, job.id, pages="1")
    world.run(20)
    world.workers.page_seconds = 0
    stack.s3.put_object(stack.bucket, "inbox/a", file_of(1, 1).content)
    assert world.finish(job.id) == ["complete"]
    assert world.job(job.id)["redo_error"]["code"] == "result_replaced"
    assert promise.check_document(stack, "results/a/", file_of(1, 1))["revision"] == 1
    assert not [key for key in stack.s3.buckets[stack.bucket] if "tables" in key]


def test_every_format_is_made_with_the_job_or_later_without_reading_again(world):
    locked, world.workers.more_for = file_of(2, locked=True), cutting(**TABLE, width=800, height=600)
    job = finished(world, locked, password=locked.password, formats="pdf,hocr")
    assert list(world.job(job)["files"]) == ["document.hocr", "document.pdf", "document.json"]
    body = {"formats": ["html", "csv", "alto", "md"], "password": locked.password}
    assert world.api("POST", f"/v1/jobs/{job}/exports", json=body)["status"] == "running"
    world.finish(job)
    document, files = world.document(job), world.job(job)["files"]
    assert (document["revision"], document["export_errors"], len(world.workers.read)) == (1, {}, 2)
    assert sorted(files) == sorted(document["files"])
    assert len(files) == 8
    assert world.http.get(files["document.pdf"]).content.startswith(b"%PDF")
    assert world.http.get(files["document.html"]).text.count("data:image/webp") == 2
    assert "?file=tables/page-0001-1.csv" in world.request("GET", f"/v1/jobs/{job}/result?format=csv").json()["detail"]
    assert world.request("GET", f"/v1/jobs/{job}/result?file=tables/page-0002-1.csv").status_code == 302
    assert world.request("GET", f"/v1/jobs/{job}/result?file=../other/document.json").status_code == 404
    promise.run_to_rest(world)
    assert not [key for key in world.stack.s3.buckets[world.stack.work_bucket] if key.startswith("passwords/")]
    world.request("DELETE", f"/v1/jobs/{job}")
    promise.run_to_rest(world)
    promise.check_erased(world.stack, job)


def test_an_export_whose_file_is_gone_is_named_and_the_text_is_kept(world):
    world.workers.page_seconds = 60
    job = world.send(1, formats="txt,pdf")
    world.run(10)
    world.stack.s3.delete_object(world.stack.work_bucket, f"uploads/{job}")
    assert world.finish(job) == ["complete"]
    assert world.job(job)["export_errors"]["pdf"]["code"] == "working_file_expired"
    assert world.document(job)["files"] == ["document.txt", "document.json"]


def live_through_a_redo(function, write):
    faults = OneCrash(function, 10**6)
    with open_memory_world(CONFIG, faults, Workers(0, 0, more_for=cutting(2))) as world:
        stack, job = world.stack, finished(world, file_of(2))

        def check(_bucket, _key):
            document = json.loads(promise.read(stack, f"jobs/{job}/document.json"))
            assert (document["revision"], document["status"]) in [(1, "needs_review"), (2, "complete")]
            assert all(promise.read(stack, f"jobs/{job}/{name}") for name in document["files"])

        stack.s3.after_change, faults.writes_left = check, write
        insistently(
            lambda: world.api("POST", f"/v1/jobs/{job}/redo", json={"options": {"max_tokens": 0}}, headers=ONCE)
        )
        promise.run_to_rest(world)
        document = promise.check_document(stack, f"jobs/{job}/", file_of(2))
        assert (world.job(job)["status"], world.job(job)["revision"], document["revision"]) == ("complete", 2, 2)
        assert len(document["pages"][1]["diagnostics"]["other_readings"]) == 1
        assert len(promise.jobs_of(stack)) == 1
    return faults.crashes


@pytest.mark.parametrize("function", ["api", "assemble"])
def test_a_crash_after_any_write_of_a_redo_leaves_a_whole_result(function):
    assert next(write for write in range(1, 200) if not live_through_a_redo(function, write)) > 3
