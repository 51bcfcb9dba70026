"""Several messages in one invocation, priorities, and dispatch's waits."""

import json
import time
from contextlib import contextmanager

import httpx
import pytest

from devstack.simulation.faults import Faults
from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers, tasks_of
from devstack.template import name_in
from lambdas.pipeline import flow, split
from lambdas.pipeline.assemble.export import scratch_folder
from lambdas.pipeline.dispatch.dispatcher import Dispatcher
from lambdas.stores.queues import Queues
from pagefleet.config import parse_config
from tests.faults import promise, scenario
from tests.faults.promise import CONFIG, file_of
from tests.faults.test_job_outcomes import send

SEVERAL_A_JOB = scenario.crowded_config(pages_per_job=4)


@pytest.fixture
def world():
    with open_memory_world(CONFIG, None, Workers(0, 10)) as world:
        yield world


def queue(world, name):
    return world.stack.sqs.queues[name_in(json.loads(world.stack.template.output("Queues"))[name])].reveal()


def invoke(world, name):
    poller = next(one for one in world.stack.pollers if one.function is world.function(name))
    poller.deliver(poller.receive())


def put(world, count, pages=1):
    for number in range(count):
        world.stack.s3.put_object(world.stack.bucket, f"inbox/{number}", file_of(pages, number).content)


def statuses(world):
    return sorted(job.status for job in promise.jobs_of(world.stack))


def test_small_files_share_an_invocation(world):
    put(world, 10)
    invoke(world, "split")
    assert statuses(world) == ["running"] * 10


def test_a_large_file_has_an_invocation_to_itself_and_the_others_lose_no_delivery(world, monkeypatch):
    monkeypatch.setattr(flow, "_SMALL_BYTES", 0)
    put(world, 12)
    invoke(world, "split")
    assert statuses(world) == ["queued"] * 9 + ["running"]
    assert [message.deliveries for message in queue(world, "split").ready] == [0] * 11
    world.settle()
    assert statuses(world) == ["running"] * 12


def test_a_message_that_came_many_times_is_handed_back_once(world):
    url = json.loads(world.stack.template.output("Queues"))["assemble"]
    for batch in "ab" * 5:
        world.stack.sqs.send_message(url, json.dumps({"batch_id": batch}))
    invoke(world, "assemble")
    assert len(queue(world, "assemble").ready) == 2


def test_a_file_that_crashes_the_function_fails_alone(world, monkeypatch):
    def crash_on_the_first(services, job, is_poison, is_alone):
        if job.name == "0" and not is_poison:
            raise MemoryError
        return split.split(services, job, is_poison, is_alone)

    monkeypatch.setattr(flow, "split", crash_on_the_first)
    put(world, 5)
    world.settle()
    promise.run_to_rest(world)
    assert statuses(world) == ["complete"] * 4 + ["failed"]
    assert len(world.stack.errors) == 4
    world.stack.errors.clear()


def test_a_scratch_folder_spares_those_in_use_and_removes_what_a_crash_left(world):
    with scratch_folder() as first:
        (left := first.with_name("left")).mkdir()
        with scratch_folder() as second:
            assert (first.exists(), left.exists(), second != first) == (True, False, True)
    assert list(first.parent.iterdir()) == []


def test_an_https_job_passes_the_inbox_in_split(world):
    put(world, 40)
    job = world.api("POST", "/v1/jobs", json={"filename": "a"})
    world.stack.s3.put_object(**job["upload"]["fields"], Body=file_of(1, 50).content)
    invoke(world, "collect")
    world.clock.shift(5)
    invoke(world, "split")
    assert world.job(job["id"])["status"] == "running"
    assert len(queue(world, "split").ready) == 31


@pytest.mark.parametrize("error", [RuntimeError, MemoryError])
def test_a_job_whose_express_copy_fails_after_its_original_has_ended_is_not_left_waiting(world, monkeypatch, error):
    put(world, 1)
    poller = next(one for one in world.stack.pollers if one.function is world.function("split"))
    backlog = poller.receive()
    job = world.api("POST", "/v1/jobs", json={"filename": "a"})
    world.stack.s3.put_object(**job["upload"]["fields"], Body=file_of(1, 50).content)
    invoke(world, "collect")
    world.clock.shift(5)

    def fail_once(services, found, is_poison, is_alone):
        if found.id != job["id"]:
            return split.split(services, found, is_poison, is_alone)
        monkeypatch.setattr(flow, "split", split.split)
        invoke(world, "split")  # The original finds the lease held.
        if error is MemoryError:  # A function that is killed sends nothing.
            monkeypatch.setattr(Queues, "hand_back", lambda *_: None)
        raise error

    monkeypatch.setattr(flow, "split", fail_once)
    monkeypatch.setattr(Queues, "is_busy", lambda *_: True)
    poller.deliver(backlog)
    assert len(world.stack.errors) == 1
    world.stack.errors.clear()
    assert world.finish(job["id"], within=600) == ["complete"]


def test_copies_of_finished_jobs_do_not_keep_a_new_job_behind_a_backlog(world):
    world.finish(*(send(world, file_of(1, number)) for number in range(100, 112)))
    put(world, 40)
    job = world.api("POST", "/v1/jobs", params={"filename": "a"}, content=file_of(1, 50).content)
    world.clock.shift(5)
    (copies,) = (one for name, one in world.stack.sqs.queues.items() if "splitexpress" in name.lower())
    assert len(copies.reveal().ready) > 10
    invoke(world, "split")
    assert world.job(job["id"])["status"] == "running"


def test_a_long_file_of_few_bytes_soon_gives_up_a_shared_invocation(world, monkeypatch):
    monkeypatch.setattr(split, "_SHARED_SECONDS", -1)
    put(world, 2, pages=60)
    invoke(world, "split")
    assert [job.pages_split for job in promise.jobs_of(world.stack)] == [1, 1]
    invoke(world, "split")
    assert sorted(job.pages_split for job in promise.jobs_of(world.stack)) == [1, 60]


def test_a_model_with_a_steady_trickle_of_pages_leaves_dispatch_time_for_another(monkeypatch):
    config = parse_config({"default_model": "a", "models": {name: {"engine": "surya"} for name in "ab"}})
    with open_memory_world(config, None, Workers(0, 10)) as world:
        for name in "ab":
            world.api("POST", "/v1/jobs", params={"filename": "x", "model": name}, content=file_of(1).content)
        invoke(world, "split")

        def trickle(_, model):
            world.clock.shift(0.9)
            return {"inbox": [("A message that keeps the loop going", "receipt")]} if model == "a" else {}

        monkeypatch.setattr(time, "monotonic", time.time)
        monkeypatch.setattr(Dispatcher, "_wait_for_pages", trickle)
        began = time.time()
        invoke(world, "dispatch")
        assert (list(queue(world, "pages/b").ready), time.time() - began < 10) == ([], True)


def test_an_https_job_passes_the_inbox_in_the_page_queues_and_in_assemble(world):
    put(world, 40, pages=3)
    pollers = world.stack.pollers
    world.stack.pollers = [one for one in pollers if one.function is not world.function("assemble")]
    world.run(300, lambda: len(queue(world, "assemble").ready) > 10)
    job = send(world, file_of(1, 50))
    assert world.run(60, lambda: (job, 1) in world.workers.read)
    assert queue(world, "inbox/ocr").ready
    world.run(5)
    world.stack.pollers = pollers
    invoke(world, "assemble")
    assert world.job(job)["status"] == "complete"
    assert queue(world, "assemble").ready


@contextmanager
def refusing(world, count):
    answer, times = world.stack.answer_as_runpod, []

    def refuse(request):
        if not request.url.path.endswith("/run"):
            return answer(request)
        times.append(time.time())
        return httpx.Response(500) if len(times) <= count else answer(request)

    world.stack.answer_as_runpod = refuse
    yield times


def test_one_refused_submission_holds_up_no_other_page(world):
    with refusing(world, 1):
        jobs = [send(world, file_of(1))]
        world.settle()
        jobs.append(send(world, file_of(3, 1)))
        world.settle()
        assert world.endpoint.jobs.counts().total() == 3
        assert world.finish(*jobs) == ["complete"] * 2


def test_when_every_submission_is_refused_the_waits_grow_to_a_minute(world):
    with refusing(world, 10**6) as times:
        job = send(world, file_of(1))
        world.run(600)
    assert len(times) < 20
    assert times[-1] - times[-2] >= 60
    assert world.job(job)["waiting"]["code"] == "fleet_trouble"


class ShortPollsMiss(Faults):
    def short_poll_misses(self):
        return True


def test_sqs_is_never_waited_for_under_the_lease_and_a_missed_page_is_still_found():
    with open_memory_world(CONFIG, ShortPollsMiss()) as world:
        sqs, held = world.stack.sqs, []
        receive = sqs.receive_message

        def watch(**given):
            if given["WaitTimeSeconds"]:
                held.append("held_until" in world.stack.dynamodb.items["lease#dispatch#ocr", "lease"])
            return receive(**given)

        sqs.receive_message = watch
        send(world, file_of(2))
        world.settle()
        assert (world.endpoint.jobs.counts().total(), set(held)) == (2, {False})


def test_s3s_test_event_is_no_dead_letter(world):
    url = json.loads(world.stack.template.output("Queues"))["collect"]
    world.stack.sqs.send_message(url, json.dumps({"Service": "Amazon S3", "Event": "s3:TestEvent"}))
    world.settle()
    assert [*queue(world, "collect").ready, *queue(world, "collect").hidden] == []


class OneSlowPage(Workers):
    waits = None

    def seconds_for_a_page(self):
        self.waits = self.waits or iter([900, *[10] * 20])
        return next(self.waits)


def test_a_slow_page_holds_up_no_other_page_of_its_runpod_job():
    with open_memory_world(SEVERAL_A_JOB, None, OneSlowPage(0)) as world:
        jobs = [send(world, file_of(1, number)) for number in range(4)]
        assert world.finish(*jobs[1:], within=60) == ["complete"] * 3
        assert (world.endpoint.jobs.counts().total(), world.job(jobs[0])["status"]) == (1, "running")
        assert world.finish(jobs[0], step=60) == ["complete"]


def test_a_cancel_spares_a_runpod_job_that_has_another_documents_page():
    with open_memory_world(SEVERAL_A_JOB) as world:
        first, shared, kept = (send(world, file_of(pages, pages)) for pages in (4, 1, 2))
        world.settle()
        for job in (first, shared):
            world.api("POST", f"/v1/jobs/{job}/cancel")
        world.settle()
        assert world.endpoint.jobs.counts() == {"CANCELLED": 1, "IN_QUEUE": 1}
        (left,) = world.endpoint.jobs._jobs.values()
        assert [task["job_id"] for task in tasks_of({"input": left.input})] == [shared, kept, kept]
        assert world.finish(kept) == ["complete"]
        promise.run_to_rest(world)
        promise.check_at_rest(world)


class OldWorkers(Workers):
    refusals = 1

    def _end(self, endpoint, worker, held, http):
        if not self.refusals:
            return super()._end(endpoint, worker, held, http)
        self.refusals -= 1
        return endpoint.jobs.report(worker.id, held.job["id"], {"error": "invalid_task: job_id: Field required"})


def test_pages_that_a_worker_of_an_older_image_refuses_are_not_blamed():
    with open_memory_world(SEVERAL_A_JOB, None, OldWorkers(0, 10)) as world:
        assert world.finish(send(world, file_of(4))) == ["complete"]
        pages = [item for (_, key), item in world.stack.dynamodb.items.items() if key.startswith("page#")]
        assert {page["failures"]["N"] for page in pages if page["submission"]["N"] == "2"} == {"0"}


def test_status_names_the_stage_that_is_behind(world):
    assert world.fleet()["bottleneck"] is None
    for _ in range(101):
        world.stack.s3.put_object(world.stack.bucket, "inbox/a", b"")
    assert world.fleet()["bottleneck"] == {
        "code": "split_behind",
        "message": "101 files wait for split. Raise lambda_concurrency.",
    }
