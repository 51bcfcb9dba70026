"""A batch that is started again, or a file that is put again, reads only what it must and makes no result worse."""

import json

import pytest

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from pagefleet.config import parse_config
from tests.faults import promise
from tests.faults.promise import file_of
from tests.faults.test_batches import CONFIG, SETTINGS, put, report_of, settled, start
from tests.faults.test_crashes import OneCrash
from tests.faults.test_redo import CUT

FAILED = {"status": "failed", "text": "", "reasons": [{"code": "page_crashed", "message": "Died."}]}
FILE = file_of(4)


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(30, 10)) as world:
        yield world


def run(world, outcomes=None, **options):
    """Starts the batch, with these outcomes by page. Returns its last view and the pages that workers read for it."""
    before, world.workers.more_for = len(world.workers.read), lambda task: (outcomes or {}).get(task["page"], {})
    view = settled(world, start(world, out=f"s3://{world.stack.bucket}/texts", options=options))
    return view, sorted(page for _, page in world.workers.read[before:])


def stored(world, prefix="texts/a/"):
    return json.loads(promise.read(world.stack, f"{prefix}document.json"))


def statuses(world, prefix="texts/a/"):
    return {page["page"]: page["status"] for page in stored(world, prefix)["pages"]}


def names_under(world, prefix="texts/a/"):
    return {key.removeprefix(prefix) for key in world.stack.s3.buckets[world.stack.bucket] if key.startswith(prefix)}


def put_in_inbox(world, file, name="a"):
    world.stack.s3.put_object(world.stack.bucket, f"inbox/{name}", file.content)
    world.run(5)


def test_only_the_failed_page_is_read_again_and_a_dry_run_says_so(world):
    put(world, {"a": FILE.content})
    run(world, {2: FAILED, 3: CUT})
    dry = settled(world, start(world, out=f"s3://{world.stack.bucket}/texts", dry_run=True))
    assert dry["estimate"]["pages"] == 1
    view, read = run(world)
    assert (read, view["pages_done"], view["files"]) == ([2], 1, {"needs_review": 1})
    assert statuses(world) == {1: "ok", 2: "ok", 3: "truncated", 4: "ok"}
    job = world.job(stored(world)["job_id"])
    assert (job["revision"], job["pages"]) == (2, {"total": 4, "done": 4, "by_status": {"ok": 3, "truncated": 1}})


@pytest.mark.parametrize("options", [{"reuse": False}, {"max_tokens": 99}])
def test_a_reading_that_fails_or_is_cut_off_replaces_no_good_page(world, options):
    put(world, {"a": FILE.content})
    run(world, {4: CUT})
    view, read = run(world, {1: FAILED, 2: CUT}, **options)
    assert (read, view["status"]) == ([1, 2, 3, 4], "complete")
    assert promise.check_document(world.stack, "texts/a/", FILE)["status"] == "complete"


def test_a_forced_reading_wins_even_if_it_is_shorter(world):
    put(world, {"a": file_of(1).content})
    run(world)
    run(world, {1: {"text": "Short"}}, reuse=False)
    assert promise.read(world.stack, "texts/a/document.txt") == "Short\n"


def test_adding_a_format_reads_nothing_and_keeps_a_redo_and_the_other_formats(world):
    put(world, {"a": FILE.content})
    view, _ = run(world, {2: CUT, 3: CUT}, formats=["txt", "pdf"])
    world.workers.more_for = lambda task: CUT if task["page"] == 3 else {}
    world.api("POST", f"/v1/batches/{view['id']}/redo", json={"options": {"max_tokens": 9000}})
    settled(world, view["id"])
    before = stored(world)
    assert run(world, formats=["hocr"])[1] == []
    assert (stored(world)["pages"], stored(world)["revision"]) == (before["pages"], 2)
    everything = {"document.txt", "document.pdf", "document.hocr", "document.json"}
    assert names_under(world) == set(stored(world)["files"]) == everything

    world.api("POST", f"/v1/batches/{view['id']}/redo", json={"options": {"max_tokens": 9000}})
    assert settled(world, view["id"])["status"] == "complete"
    assert names_under(world) == everything


def test_other_pages_are_added_and_every_export_is_written_again(world):
    locked = file_of(4, locked=True)
    put(world, {"a": locked.content})
    run(world, pages="1-2", formats=["txt", "pdf"], password=locked.password)
    assert run(world, pages="2-4", formats=["md"], password=locked.password)[1] == [3, 4]
    document = promise.check_document(world.stack, "texts/a/", locked)
    assert names_under(world) == set(document["files"]) == {f"document.{end}" for end in ("txt", "md", "pdf", "json")}
    assert run(world, pages="3", password=locked.password)[1] == []
    assert len(statuses(world)) == 4

    view, _ = run(world, password="mistyped")
    assert report_of(world, view)["files"][0]["reason"]["code"] == "password_required"
    assert promise.check_document(world.stack, "texts/a/", locked)["status"] == "complete"


def test_a_cancelled_run_counts_and_keeps_what_it_read_and_the_next_reads_the_rest(world):
    put(world, {"a": file_of(40).content})
    for options in ({}, {"max_tokens": 99}):
        before = len(world.workers.read)
        batch = start(world, out=f"s3://{world.stack.bucket}/texts", options=options)
        world.run(600, lambda: len(world.workers.read) > before)  # noqa: B023
        world.api("POST", f"/v1/batches/{batch}/cancel")
        done = len(world.workers.read) - before
        assert 0 < settled(world, batch)["pages_done"] == done < 40
        promise.run_to_rest(world)
        assert len(run(world, **options)[1]) == 40 - done
        assert promise.check_document(world.stack, "texts/a/", file_of(40))["status"] == "complete"


def test_a_cancelled_redo_does_not_count_the_pages_of_the_redo_before_it(world):
    put(world, {"a": FILE.content})
    batch = run(world, {2: CUT})[0]["id"]
    world.api("POST", f"/v1/batches/{batch}/redo")
    assert settled(world, batch)["pages_done"] == 1
    world.api("POST", f"/v1/batches/{batch}/redo")
    world.settle()
    world.api("POST", f"/v1/batches/{batch}/cancel")
    assert settled(world, batch)["pages_done"] == 0


def test_a_jobs_own_redo_shows_in_the_next_runs_report(world):
    put(world, {"a": FILE.content})
    run(world, {2: CUT})
    world.workers.more_for = lambda task: {}
    world.finish(world.api("POST", f"/v1/jobs/{stored(world)['job_id']}/redo")["id"])
    view, read = run(world)
    assert (view["status"], view["files_unchanged"], read) == ("complete", 1, [])


@pytest.mark.parametrize("loss", ["its file", "its job"])
def test_if_the_earlier_result_goes_meanwhile_the_other_pages_are_read_after_all(world, loss):
    put(world, {"a": FILE.content})
    run(world, {2: FAILED})
    world.workers.more_for, earlier = lambda task: {}, stored(world)["job_id"]
    batch = start(world, out=f"s3://{world.stack.bucket}/texts")
    world.settle()
    if loss == "its file":
        world.stack.s3.delete_object(world.stack.bucket, "texts/a/document.json")
    else:
        world.request("DELETE", f"/v1/jobs/{earlier}").raise_for_status()
    assert (settled(world, batch)["status"], len(world.workers.read)) == ("complete", 8)
    assert promise.check_document(world.stack, "texts/a/", FILE)["status"] == "complete"


def test_identical_bytes_that_are_put_during_a_batch_still_go_to_its_out(world):
    put(world, {"a": FILE.content})
    batch = start(world, out=f"s3://{world.stack.bucket}/texts")
    world.run(10)
    put(world, {"a": FILE.content})
    settled(world, batch)
    assert (len(statuses(world)), names_under(world, "jobs/")) == (4, set())
    put(world, {"a": FILE.content})
    assert run(world)[0]["files_unchanged"] == 1


@pytest.mark.parametrize("outcomes", [{}, {2: CUT}, {2: FAILED}], ids=["complete", "flagged", "failed"])
def test_identical_files_in_one_batch_are_read_once(world, outcomes):
    put(world, dict.fromkeys("abc", FILE.content))
    view, read = run(world, outcomes)
    assert (read, sum(view["files"].values())) == ([1, 2, 3, 4], 3)
    assert [stored(world, f"texts/{name}/")["name"] for name in "abc"] == list("abc")
    assert stored(world, "texts/a/")["pages"] == stored(world, "texts/c/")["pages"]
    assert run(world)[1] == ([2] if FAILED in outcomes.values() else [])
    assert statuses(world, "texts/c/")[2] == ("truncated" if CUT in outcomes.values() else "ok")


def test_a_duplicate_is_read_if_the_file_that_it_waits_for_is_cancelled(world):
    for name in "ab":
        put_in_inbox(world, FILE, name)
    second, first = world.api("GET", "/v1/jobs")["jobs"]
    assert second["waiting"]["code"] == "duplicate"
    world.api("POST", f"/v1/jobs/{first['id']}/cancel")
    assert world.finish(first["id"], second["id"]) == ["cancelled", "complete"]


def test_no_other_work_waits_for_a_paused_batchs_copy_of_its_file(world):
    put(world, {"a": file_of(40).content})
    batch = start(world)
    world.settle()
    world.api("POST", f"/v1/batches/{batch}/pause")
    put_in_inbox(world, file_of(40))
    assert world.run(900, lambda: promise.read(world.stack, "results/a/document.json"))


@pytest.mark.parametrize("pause", [0, 600])
def test_an_inbox_file_that_is_put_three_times_is_read_once(world, pause):
    world.workers.more_for = lambda task: CUT if task["page"] == 2 else {}
    for _ in range(3):
        put_in_inbox(world, FILE)
        world.run(pause, step=20)
    jobs = [job["id"] for job in world.api("GET", "/v1/jobs")["jobs"]]
    assert world.finish(*jobs, within=90) == ["needs_review"] * 3
    assert (len(world.workers.read), stored(world, "results/a/")["revision"]) == (4, 1)
    assert names_under(world, "jobs/") == set()


def test_putting_a_file_again_waits_for_its_redo_and_deleting_the_older_job_leaves_all(world):
    world.workers.more_for = lambda task: {2: CUT, 3: FAILED}.get(task["page"], {})
    put_in_inbox(world, FILE)
    promise.run_to_rest(world)
    world.workers.more_for, older = lambda task: {}, stored(world, "results/a/")["job_id"]
    world.api("POST", f"/v1/jobs/{older}/redo", json={"options": {"pages": "2", "formats": ["hocr"]}})
    put_in_inbox(world, FILE)
    promise.run_to_rest(world)
    assert [page for _, page in world.workers.read[4:]] == [2, 3]
    world.request("DELETE", f"/v1/jobs/{older}")
    promise.run_to_rest(world)
    document = promise.check_document(world.stack, "results/a/", FILE)
    assert (document["status"], names_under(world, "inbox/")) == ("complete", {"a"})
    assert "document.hocr" in names_under(world, "results/a/") == set(document["files"])
    put_in_inbox(world, FILE)
    world.request("DELETE", f"/v1/jobs/{stored(world, 'results/a/')['job_id']}")
    promise.run_to_rest(world)
    assert names_under(world, "") == set()


def test_other_bytes_stop_the_jobs_of_the_earlier_uploads(world):
    for file in (file_of(60), file_of(60), file_of(1, 1)):
        put_in_inbox(world, file)
    promise.run_to_rest(world)
    jobs = world.api("GET", "/v1/jobs")["jobs"]
    assert ([job["status"] for job in jobs], len(world.workers.read)) == (["complete", "cancelled", "cancelled"], 1)
    assert "replaced" in world.document(jobs[2]["id"])["pages"][0]["reasons"][0]["message"]
    promise.check_document(world.stack, "results/a/", file_of(1, 1))


def test_a_file_that_is_replaced_and_put_back_within_a_second_is_read(world):
    for file in (FILE, file_of(1, 1), FILE):
        world.stack.s3.put_object(world.stack.bucket, "inbox/a", file.content)
        world.settle()
    promise.run_to_rest(world)
    assert promise.check_document(world.stack, "results/a/", FILE)["status"] == "complete"


def test_only_the_pages_that_are_read_again_go_to_the_fallback():
    models = {"ocr": SETTINGS["models"]["ocr"] | {"fallback": "other"}, "other": {"engine": "paddle"}}
    with open_memory_world(parse_config(SETTINGS | {"models": models}), None, Workers(0, 0)) as world:
        put(world, {"a": FILE.content, "b": FILE.content})
        assert run(world, {2: FAILED, 3: CUT})[1] == [1, 2, 2, 3, 3, 4]
        assert run(world, {2: CUT})[1] == [2, 2]
        assert run(world, formats=["hocr"])[1] == []


def test_a_correction_that_is_made_just_as_the_result_is_taken_over_reaches_it(world):
    put(world, {"a": FILE.content})
    run(world, {2: FAILED})
    path, answers = f"/v1/jobs/{stored(world)['job_id']}/pages/1/review", []

    def correct(_bucket, key):
        if key == "texts/a/document.txt" and not answers:
            answers.append(world.api("POST", path, json={"changes": [{"action": "add", "text": "Typed"}]}))

    world.stack.s3.after_change = correct
    run(world)
    promise.run_to_rest(world)
    assert ("Typed" in promise.read(world.stack, "texts/a/document.txt"), statuses(world)[2]) == (True, "ok")


def live_through_a_merge(function, write):
    faults = OneCrash(function, 10**6)
    with open_memory_world(CONFIG, faults, Workers(0, 0)) as world:
        world.workers.more_for = lambda task: FAILED if task["page"] == 2 else {}
        put_in_inbox(world, file_of(2))
        promise.run_to_rest(world)

        def check(_bucket, _key):
            assert statuses(world, "results/a/")[1] == "ok"
            assert set(stored(world, "results/a/")["files"]) <= names_under(world, "results/a/")

        world.workers.more_for, world.stack.s3.after_change, faults.writes_left = lambda task: {}, check, write
        put_in_inbox(world, file_of(2))
        promise.run_to_rest(world)
        document = promise.check_document(world.stack, "results/a/", file_of(2))
        assert (document["status"], document["revision"], len(world.workers.read)) == ("complete", 2, 3)
        assert world.job(document["job_id"])["pages"]["by_status"] == {"ok": 2}
    return faults.crashes


@pytest.mark.parametrize("function", ["split", "assemble"])
def test_a_crash_after_any_write_of_a_merge_leaves_a_whole_result(function):
    assert next(write for write in range(1, 200) if not live_through_a_merge(function, write)) > 5
