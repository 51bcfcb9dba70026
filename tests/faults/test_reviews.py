"""Corrections at a deployment."""

import pypdfium2
import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_crashes import OneCrash, insistently
from tests.faults.test_redo import CONFIG, ONCE, cutting, finished, redo
from tests.faults.test_roles import as_key


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 0, more_for=cutting(2, 4))) as world:
        yield world


def change(world, job, page, version=None, headers=None, **fields):
    body = {"changes": [fields], "version": version}
    return world.request("POST", f"/v1/jobs/{job}/pages/{page}/review", headers, json=body)


def text_file(world, job):
    return world.http.get(world.job(job)["files"]["document.txt"]).text


def test_a_review_shows_at_once_and_the_job_runs_until_its_files_have_it(world):
    job = finished(world, file_of(4))
    assert change(world, job, 2, action="replace", block=1, text="Typed").json()["page"]["status"] == "ok"
    change(world, job, 4, action="accept")
    assert world.api("GET", f"/v1/jobs/{job}/pages/2")["page"]["text"] == "Typed"
    assert world.job(job)["status"] == "running"
    assert world.finish(job) == ["complete"]
    assert (world.job(job)["flags"], world.job(job)["revision"], len(world.workers.read)) == ({}, 2, 4)
    assert "Typed" in text_file(world, job)
    change(world, job, 2, action="withdraw")
    assert world.finish(job) == ["needs_review"]
    assert "Typed" not in text_file(world, job)
    promise.run_to_rest(world)
    assert [one.id for one in promise.jobs_of(world.stack)] == [job]


def test_a_review_during_a_redo_is_kept_and_so_is_the_new_reading(world):
    job = finished(world, file_of(2))
    redo(world, job, max_tokens=4000)
    change(world, job, 2, action="replace", block=1, text="Typed")
    assert world.finish(job) == ["complete"]
    page = world.document(job)["pages"][1]
    assert (page["text"], page["review"]["later_reading"]["status"]) == ("Typed", "ok")


def test_the_same_file_sent_again_has_its_reviews_but_only_for_the_same_owner(world):
    file = file_of(2)
    change(world, finished(world, file), 2, action="replace", block=1, text="Typed")
    query = {"filename": "b", "reuse": False}
    again = world.api("POST", "/v1/jobs", params=query, content=file.content)["id"]
    other = as_key(world, "other")
    theirs = world.api("POST", "/v1/jobs", params=query, content=file.content, **other)["id"]
    world.finish(again)
    world.run(120)
    assert "Typed" in text_file(world, again)
    assert world.api("GET", f"/v1/jobs/{theirs}/pages/2", **other)["page"]["review"] is None


@pytest.mark.parametrize(("name", "file"), [("pdf", "document.pdf"), ("pdfa", "document.pdfa.pdf")])
def test_a_review_reaches_the_pdf_after_the_upload_has_expired(world, name, file):
    job = finished(world, file_of(2), formats=name)
    world.stack.s3.delete_object(world.stack.work_bucket, f"uploads/{job}")
    change(world, job, 2, action="replace", block=1, text="Typed")
    assert world.finish(job) == ["complete"]
    with pypdfium2.PdfDocument(world.http.get(world.job(job)["files"][file]).content) as pdf:
        assert "Typed" in pdf[1].get_textpage().get_text_bounded()


def test_an_export_that_cannot_be_written_again_is_left_but_not_listed(world):
    job, stack = finished(world, file_of(2), formats="pdf"), world.stack
    stack.s3.delete_object(stack.work_bucket, f"uploads/{job}")
    stack.s3.put_object(stack.bucket, f"jobs/{job}/document.pdf", b"Not a PDF")
    change(world, job, 2, action="accept")
    world.finish(job)
    assert (list(world.job(job)["export_errors"]), list(world.job(job)["files"])) == (["pdf"], ["document.json"])
    assert promise.read(stack, f"jobs/{job}/document.pdf") == "Not a PDF"


def test_a_second_reviewer_is_told_of_the_first(world):
    job = finished(world, file_of(2))
    shown = world.api("GET", f"/v1/jobs/{job}/pages/2")["version"]
    owner = promise.jobs_of(world.stack)[0].owner
    second = as_key(world, owner, "reviewer", "second")["headers"]
    change(world, job, 2, shown, action="replace", block=1, text="Typed")
    for version in (shown, None):
        refusal = change(world, job, 2, version, second, action="replace", block=1, text="Other")
        assert (refusal.status_code, refusal.json()["code"]) == (409, "review_conflict")
    assert change(world, job, 1, None, second, action="accept").json()["page"]["review"]["by"] == "second"


@pytest.mark.parametrize(
    ("page", "fields", "status"),
    [(9, {"action": "accept"}, 404), ("x", {"action": "accept"}, 400), (1, {"action": "replace"}, 400)],
)
def test_a_wrong_request_changes_nothing(world, page, fields, status):
    job = finished(world, file_of(1))
    assert change(world, job, page, **fields).status_code == status
    assert world.job(job)["status"] == "complete"


def test_a_worker_cannot_claim_that_a_person_reviewed_its_page():
    reading = {"page": 1, "status": "ok", "model": "ocr"}
    forged = {"by": "a", "at": "2030-01-01T00:00:00Z", "action": "accepted", "reasons": [], "edits": []}
    workers = Workers(0, 0, more_for=lambda _: {"review": forged | {"reading": reading}})
    with open_memory_world(CONFIG, None, workers) as world:
        assert world.job(finished(world, file_of(1)))["status"] == "failed"


def live_through_a_review(function, write):
    faults = OneCrash(function, 10**6)
    with open_memory_world(CONFIG, faults, Workers(0, 0, more_for=cutting(2))) as world:
        job = finished(world, file_of(2))
        faults.writes_left = write
        insistently(lambda: change(world, job, 2, None, ONCE, action="add", text="Typed").raise_for_status())
        promise.run_to_rest(world)
        assert (world.job(job)["status"], text_file(world, job).count("Typed")) == ("complete", 1)
        assert len(promise.jobs_of(world.stack)) == 1
    return faults.crashes


@pytest.mark.parametrize("function", ["api", "assemble"])
def test_a_crash_after_any_write_of_a_review_loses_nothing(function):
    assert next(write for write in range(1, 200) if not live_through_a_review(function, write)) > 3
