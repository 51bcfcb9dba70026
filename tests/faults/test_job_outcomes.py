"""Cancel, delete, expiry, poison and dead letters, one case at a time."""

from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from devstack.runpod.limits import RateLimit
from devstack.simulation.stack import open_memory_world
from lambdas.pipeline import split
from lambdas.pipeline.common.readings import LARGEST_READING
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.queues import Queues
from tests.faults import promise
from tests.faults.promise import CONFIG, file_of


@pytest.fixture
def world():
    with open_memory_world(CONFIG) as world:
        yield world


def send(world, file):
    return world.api("POST", "/v1/jobs", params={"filename": "a"}, content=file.content)["id"]


def statuses(world, job):
    return [page["status"] for page in world.document(job)["pages"]]


def test_cancel_stops_spending_and_keeps_what_was_read(world):
    job = send(world, file_of(60))
    world.run(300, lambda: world.workers.read)
    read, being_read = len(world.workers.read), world.endpoint.jobs.counts()["IN_PROGRESS"]
    world.api("POST", f"/v1/jobs/{job}/cancel")
    world.settle()
    assert world.endpoint.jobs.counts().keys() == {"COMPLETED", "CANCELLED", "IN_PROGRESS"}
    assert world.run(30, lambda: not world.endpoint.workers)
    promise.run_to_rest(world)
    assert (world.job(job)["status"], len(world.workers.read)) == ("cancelled", read + being_read)
    assert statuses(world, job) == ["ok"] * read + ["not_read"] * (60 - read)
    assert world.job(job)["pages"]["by_status"] == {"ok": read, "not_read": 60 - read}
    assert world.api("POST", f"/v1/jobs/{job}/cancel")["status"] == "cancelled"


def test_delete_erases_the_upload_and_all_that_came_of_it_late_results_too(world):
    stack = world.stack
    stack.s3.put_object(stack.bucket, "inbox/done", file_of(2).content)
    world.run(300, lambda: promise.read(stack, "results/done/document.json"))
    (done,) = promise.jobs_of(stack)
    busy, waiting = send(world, file_of(9, 1)), world.api("POST", "/v1/jobs", json={"filename": "a"})
    world.run(10)
    (worker, *_) = world.endpoint.workers.values()
    held = worker.process.pages[0]
    for job in (done.id, busy, waiting["id"]):
        assert world.request("DELETE", f"/v1/jobs/{job}").status_code == 202
        assert world.request("GET", f"/v1/jobs/{job}").status_code == 404
    world.settle()
    world.http.put(held.task["result_url"], content=b"A late result").raise_for_status()
    stack.s3.put_object(**waiting["upload"]["fields"], Body=b"A late upload")
    world.settle()
    assert (
        [*stack.s3.buckets[stack.bucket], *stack.s3.buckets[stack.work_bucket]],
        world.api("GET", "/v1/jobs")["jobs"],
    ) == ([], [])
    promise.run_to_rest(world)
    assert [key for key in stack.dynamodb.items if key[0].startswith("job#")] == []


def test_deleting_an_old_job_leaves_the_newer_upload_and_a_source(world):
    stack = world.stack
    stack.s3.put_object(stack.bucket, "scans/theirs", file_of(1).content)
    world.api("POST", "/v1/jobs", json={"source": f"s3://{stack.bucket}/scans/theirs"})
    for file in (file_of(1, 1), file_of(1, 2)):
        stack.s3.put_object(stack.bucket, "inbox/a", file.content)
        world.run(200)
    for job in world.api("GET", "/v1/jobs")["jobs"][1:]:
        world.request("DELETE", f"/v1/jobs/{job['id']}")
    promise.run_to_rest(world)
    results = {f"results/a/document.{kind}" for kind in ("json", "md", "txt")}
    assert set(stack.s3.buckets[stack.bucket]) == {"scans/theirs", "inbox/a", *results}


def test_another_key_can_neither_cancel_nor_delete(world):
    job, other = send(world, file_of(1)), {"authorization": f"Bearer {ApiKeys(world.stack.table).create('other')}"}
    for method, path in (("POST", f"/v1/jobs/{job}/cancel"), ("DELETE", f"/v1/jobs/{job}")):
        assert world.request(method, path, headers=other).status_code == 404
    assert world.finish(job) == ["complete"]


@pytest.mark.parametrize("first", [{}, {"password": "mistyped"}], ids=["none", "wrong"])
@pytest.mark.parametrize("has_failed", [True, False])
def test_an_idempotency_key_with_a_corrected_password_gets_a_new_job_once(world, first, has_failed):
    def post(**password):
        request = {"params": {"filename": "a", **password}, "content": file_of(1, locked=True).content}
        return world.api("POST", "/v1/jobs", headers={"idempotency-key": "1"}, **request)["id"]

    refused = post(**first)
    world.run(60) if has_failed else None
    corrected = post(password=promise.PASSWORD)
    assert world.finish(refused, corrected) == ["failed", "complete"]
    assert (post(**first), post(password=promise.PASSWORD)) == (refused, corrected)
    promise.run_to_rest(world)
    promise.check_at_rest(world)


def test_a_page_that_kills_its_worker_fails_by_itself(world):
    file = file_of(12)
    world.workers.poison = {file.texts[1]}
    job = send(world, file)
    assert world.finish(job, within=3600, step=10) == ["needs_review"]
    assert statuses(world, job) == ["ok", "failed", *["ok"] * 10]
    assert "3 times, the last with no other page beside it" in world.document(job)["pages"][1]["reasons"][0]["message"]


def test_an_upload_that_never_comes_expires(world):
    job = world.api("POST", "/v1/jobs", json={"filename": "a"})["id"]
    world.run(23 * 3600, step=3600)
    assert world.job(job)["status"] == "awaiting_upload"
    world.run(3 * 3600, step=3600)
    assert world.document(job)["error"]["code"] == "upload_expired"


def test_messages_that_sqs_dropped_after_14_days_are_sent_again(world):
    job = send(world, file_of(60))
    world.settle()
    for queue in world.stack.sqs.queues.values():
        for message in queue.ready:
            message.sent_at -= 15 * 86_400
    assert world.fleet()["backlog"] == 0
    assert world.finish(job) == ["complete"]


def test_pages_that_never_get_a_worker_fail_with_a_reason_after_max_wait(world):
    world.runpod.platform.has_gpus = False
    job = send(world, file_of(30))  # More than the fleet holds in flight.
    world.run(2 * 86_400, step=4 * 3600)
    assert world.job(job)["status"] == "running"
    promise.run_to_rest(world)
    assert (world.job(job)["error"]["code"], statuses(world, job)) == ("fleet_unavailable", ["failed"] * 30)


@pytest.mark.parametrize(("kind", "after_seconds"), [("uploads/", None), ("pages/", 0), ("readings/", 90)])
def test_what_needs_an_expired_working_file_says_so(world, kind, after_seconds):
    job, work = send(world, file_of(30)), world.stack.s3.buckets[world.stack.work_bucket]
    if after_seconds is not None:
        world.run(after_seconds)
    del work[min(key for key in work if key.startswith(kind))]
    world.finish(job)
    document = world.document(job)
    (reason,) = (
        [document["error"]] if document["error"] else [one for page in document["pages"] for one in page["reasons"]]
    )
    assert (reason["code"], "work_days (30)" in reason["message"]) == ("working_file_expired", True)


@pytest.mark.parametrize(("broken", "code"), [("pages/", "split_failed"), ("jobs/", "assembly_failed")])
def test_a_step_that_always_fails_ends_as_dead_letters_and_a_named_failure(world, monkeypatch, broken, code):
    stack, put = world.stack, world.stack.s3.put_object

    def refusing(Bucket, Key, *more, **rest):
        if Key.startswith(broken):
            raise ClientError({"Error": {"Code": "AccessDenied"}}, "")
        put(Bucket, Key, *more, **rest)

    monkeypatch.setattr(stack.s3, "put_object", refusing)
    job = send(world, file_of(1))
    promise.run_to_rest(world)
    assert (world.job(job)["status"], world.job(job)["error"]["code"]) == ("failed", code)
    assert any(queue.ready for name, queue in stack.sqs.queues.items() if "deadletters" in name)
    assert all("AccessDenied" in error for error in stack.errors)
    stack.errors.clear()


def test_a_split_that_runs_out_of_time_goes_on_from_where_it_stopped(world, monkeypatch):
    written = []

    def slowly(_bucket, key):
        if key.startswith("pages/"):
            written.append(key)
            world.clock.shift(split.WORKING_SECONDS / 15)

    world.stack.s3.after_change = slowly
    assert world.finish(send(world, file_of(60)), within=3600) == ["complete"]
    assert len(written) == len(set(written)) == 60
    assert len(world.stack.cpu_seconds["split"]) >= 3


def test_a_file_in_the_inbox_is_found_without_its_event_unless_it_predates_the_stack(world, monkeypatch):
    stack = world.stack
    with monkeypatch.context() as patch:
        patch.setattr(stack.faults, "deliveries", list)
        stack.s3.put_object(stack.bucket, "inbox/before", file_of(1).content)
        world.clock.shift(3600)
        world.run(60, step=60)
        for key in (*(f"inbox/a{number}/" for number in range(1500)), "inbox/z"):
            stack.s3.put_object(stack.bucket, key, file_of(1).content)
    world.run(600, step=30)
    assert [(job.name, job.status) for job in promise.jobs_of(stack)] == [("z", "complete")]


@pytest.mark.parametrize(
    "fields",
    [
        {"page": 2},
        {"text": ""},
        {"status": "blank"},
        {"status": "truncated"},
        {"status": "not_read", "reasons": [{"code": "a", "message": "b"}]},
        {"text": "x" * LARGEST_READING},
    ],
    ids=["another page", "ok with no text", "blank with text", "flagged with no reason", "not read", "too large"],
)
def test_what_a_worker_wrote_is_refused_unless_it_is_this_pages_result(world, fields):
    world.workers.more = fields
    job = send(world, file_of(1))
    assert world.finish(job) == ["failed"]
    assert (world.job(job)["error"]["code"], len(world.workers.read)) == ("worker_failed", 3)


def test_an_inbox_file_that_we_may_not_read_fails_with_a_reason(world, monkeypatch):
    stack, find = world.stack, world.stack.s3._find

    def refusing(bucket, key, etag=None):
        if key.startswith("inbox/"):
            raise ClientError({"Error": {"Code": "AccessDenied"}}, "")
        return find(bucket, key, etag)

    monkeypatch.setattr(stack.s3, "_find", refusing)
    stack.s3.put_object(stack.bucket, "inbox/a", file_of(1).content)
    world.settle()
    assert "source_unreadable" in promise.read(stack, "results/a/document.json")


def test_an_upload_in_parts_is_found_though_it_is_dated_from_its_start(world, monkeypatch):
    stack = world.stack
    world.run(1200, step=60)
    with monkeypatch.context() as patch:
        patch.setattr(stack.faults, "deliveries", list)
        stack.s3.put_object(stack.bucket, "inbox/slow", file_of(1).content)
    stack.s3.buckets[stack.bucket]["inbox/slow"].modified -= timedelta(seconds=900)
    assert world.run(4000, lambda: promise.read(stack, "results/slow/document.json"), step=60)


def test_a_job_that_waits_for_days_behind_others_is_not_failed(world, monkeypatch):
    job = send(world, file_of(1))
    with monkeypatch.context() as patch:
        patch.setattr(Queues, "is_busy", lambda *_: True)
        patch.setattr(
            world.stack, "pollers", [one for one in world.stack.pollers if one.function is not world.function("split")]
        )
        world.run(5 * 86_400, step=4 * 3600)
    assert world.finish(job) == ["complete"]


def test_a_cancel_that_meets_runpods_rate_limit_goes_on_by_itself(world):
    world.endpoint.limits["cancel"] = RateLimit((10, 10))
    job = send(world, file_of(60))
    world.settle()
    world.api("POST", f"/v1/jobs/{job}/cancel")
    world.run(30, step=2)
    assert world.endpoint.jobs.counts() == {"CANCELLED": 24}


def test_a_delete_during_assembly_is_carried_out_at_once(world):
    stack, job = world.stack, send(world, file_of(1))

    def delete(bucket, _key):
        if bucket == stack.bucket:
            stack.s3.after_change = lambda *_: None
            world.request("DELETE", f"/v1/jobs/{job}").raise_for_status()
            world.settle()  # Its message finds the lease held.
            deleted.append(job)

    deleted, stack.s3.after_change = [], delete
    assert world.run(300, lambda: deleted)
    assert [*stack.s3.buckets[stack.bucket], *stack.s3.buckets[stack.work_bucket]] == []
