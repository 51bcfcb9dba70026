"""Fallbacks: another model reads a job's flagged pages again."""

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.model.job import Step
from lambdas.stores.queues import Queues
from pagefleet.config import parse_config
from pagefleet.errors import UsageError
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_crashes import OneCrash
from tests.faults.test_redo import CUT, ONCE, finished

MODELS = {"surya": {"engine": "surya", "fallback": "chandra"}, "chandra": {"engine": "chandra", "fallback": "olmocr"}}
CONFIG = parse_config({"models": MODELS, "max_wait": 7200})


def failing(**pages):
    return Workers(0, 0, more_for=lambda task: CUT if task["page"] in pages.get(task["settings"]["model"], ()) else {})


def test_only_flagged_pages_go_down_the_chain_and_the_result_is_written_once():
    with open_memory_world(CONFIG, None, failing(surya=[2, 3, 4], chandra=[3, 4], olmocr=[4])) as world:
        written, locked = [], file_of(4, locked=True)
        world.stack.s3.after_change = lambda _, key: written.append(key)
        job = finished(world, locked, password=locked.password)
        document = promise.check_document(world.stack, f"jobs/{job}/", locked)
        assert [page for _, page in world.workers.read] == [1, 2, 3, 4, 2, 3, 4, 3, 4]
        assert [page["model"] for page in document["pages"][:3]] == ["surya", "chandra", "olmocr"]
        assert document["pages"][1]["diagnostics"]["kept"]["why"].startswith("The reading by surya was set aside")
        assert (document["status"], document["revision"]) == ("needs_review", 1)
        assert written.count(f"jobs/{job}/document.json") == 1
        promise.run_to_rest(world)
        assert [one.id for one in promise.jobs_of(world.stack)] == [job]
        assert not [key for key in world.stack.s3.buckets[world.stack.work_bucket] if key.startswith("passwords/")]


def test_an_unflagged_document_wakes_no_other_model():
    with open_memory_world(CONFIG, None, failing()) as world:
        finished(world, file_of(2))
        assert {worker.config.name for worker in world.workers.started} == {"surya"}


@pytest.mark.parametrize("ending", ["cancel", "delete", "no gpu"])
def test_a_job_whose_fallback_never_answers_keeps_its_first_reading(ending):
    with open_memory_world(CONFIG, None, failing(surya=[1])) as world:
        job = world.api("POST", "/v1/jobs", params={"filename": "a"}, content=file_of(1).content, headers=ONCE)["id"]
        world.workers.fate = lambda task: "expired" if task["settings"]["model"] != "surya" else None
        assert world.run(60, lambda: (world.job(job)["waiting"] or {}).get("code") == "fallback")
        if ending != "no gpu":
            world.request(
                *(("POST", f"/v1/jobs/{job}/cancel") if ending == "cancel" else ("DELETE", f"/v1/jobs/{job}"))
            )
        promise.run_to_rest(world)
        if ending == "delete":
            assert (promise.jobs_of(world.stack), any(world.stack.s3.buckets.values())) == ([], False)
        else:
            assert (world.job(job)["status"], world.document(job)["pages"][0]["text"]) == ("needs_review", CUT["text"])


def test_a_crash_after_any_write_of_assemble_loses_nothing():
    for write in range(1, 200):
        with open_memory_world(CONFIG, faults := OneCrash("assemble", write), failing(surya=[1])) as world:
            job = finished(world, file_of(1))
            assert promise.check_document(world.stack, f"jobs/{job}/", file_of(1))["status"] == "complete"
            assert len(world.workers.read) == 2
        if not faults.crashes:
            break
    assert 10 < write < 199


@pytest.mark.parametrize(
    ("fallback", "error"), [("b", "circle: a -> b -> a"), ("a", "circle: a -> a"), ("bb", "did you mean")]
)
def test_a_wrong_fallback_is_refused(fallback, error):
    with pytest.raises(UsageError, match=error):
        parse_config(
            {"models": {"a": {"engine": "surya", "fallback": fallback}, "b": {"engine": "paddle", "fallback": "a"}}}
        )


@pytest.mark.parametrize("repeat_seconds", [30, -1], ids=["at once", "in a new invocation"])
def test_a_fallback_that_ends_while_its_parent_holds_the_lease_needs_no_sweep(monkeypatch, repeat_seconds):
    monkeypatch.setattr("lambdas.pipeline.common.job_lease._REPEAT_SECONDS", repeat_seconds)
    with open_memory_world(CONFIG, None, failing(surya=[1])) as world:
        monkeypatch.setattr(world.stack.schedules[0], "fire", lambda: None)
        request_step, ended = Queues.request_step, []

        def and_the_fallback_ends(queues, job_id, step, **options):
            request_step(queues, job_id, step, **options)
            if step is Step.SPLIT and job_id != job:
                ended.append(world.run(600, lambda: len(world.workers.read) == 2))
                world.settle()

        job = world.send(1)
        monkeypatch.setattr(Queues, "request_step", and_the_fallback_ends)
        assert world.finish(job, within=900) == ["complete"]
        assert ended == [True]
