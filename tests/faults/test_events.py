"""Events on EventBridge, and webhooks, in virtual time."""

import asyncio
import time
from collections import Counter

import httpx
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.pipeline.assemble import webhooks
from pagefleet.config import parse_config
from pagefleet.errors import UsageError
from tests.faults import promise
from tests.faults.test_batches import SETTINGS, put, rulings, settled, start
from tests.faults.test_crashes import OneCrash
from tests.faults.test_redo import CUT

HOOKS = {
    "all": {"url": "http://127.0.0.1:1/all"},
    "batches": {"url": "http://127.0.0.1:1/batches", "events": ["batch.finished"]},
    "other-key": {"url": "http://127.0.0.1:1/other", "key": "team"},
}
CONFIG = parse_config(SETTINGS | {"webhooks": HOOKS})
SECRET = "pagefleet/prod/webhooks/all"


class Receiver:
    def __init__(self):
        self.posts, self.answer = [], lambda request: httpx.Response(204)

    def take(self, request):
        self.posts.append((time.time(), request))
        return self.answer(request)

    def client(self, *_):
        return httpx.AsyncClient(transport=httpx.MockTransport(self.take))

    def paths(self):
        return Counter(request.url.path for _, request in self.posts)


@pytest.fixture
def receiver(monkeypatch):
    receiver = Receiver()
    monkeypatch.setattr(webhooks, "async_client", receiver.client)
    return receiver


@pytest.fixture
def world(receiver):
    with open_memory_world(CONFIG, None, Workers(0, 0)) as world:
        yield world


def dead_letters(world):
    return sum(len(queue.ready) for queue in world.stack.sqs.queues.values() if "RedrivePolicy" not in queue.properties)


def test_each_ending_of_a_job_is_told_once_and_only_when_it_shows(world, receiver):
    def look(request):
        event = Webhook(world.stack.secrets[SECRET]).verify(request.content, dict(request.headers))
        seen.append((event["data"]["status"], world.job(event["data"]["job_id"])["status"]))
        return httpx.Response(200)

    seen, receiver.answer, world.workers.more = [], look, CUT
    flagged = world.send(1)
    world.finish(flagged)
    refused = world.api("POST", "/v1/jobs", params={"filename": "é\n.pdf"}, content=b"no scan")["id"]
    world.finish(refused)
    cancelled = world.api("POST", "/v1/jobs", json={"filename": "never sent"})["id"]
    world.api("POST", f"/v1/jobs/{cancelled}/cancel")
    world.settle()
    world.workers.more = {}
    world.api("POST", f"/v1/jobs/{flagged}/redo")
    promise.run_to_rest(world)

    published = [event["data"] for event in world.stack.events.published]
    assert [(one["job_id"], one["status"], one["revision"]) for one in published] == [
        (flagged, "needs_review", 1),
        (refused, "failed", 1),
        (cancelled, "cancelled", 1),
        (flagged, "complete", 2),
    ]
    assert (published[0]["pages"], published[1]["error"]["code"]) == ({"truncated": 1}, "unsupported_format")
    assert published[3]["result"] == f"s3://{world.stack.bucket}/jobs/{flagged}/document.json"
    assert seen == [(one["status"], one["status"]) for one in published]
    assert len({event["id"] for event in world.stack.events.published}) == 4


def test_a_batch_is_told_after_its_files_and_each_webhook_gets_what_it_asked_for(world, receiver):
    put(world, rulings(2))
    view = settled(world, start(world))
    promise.run_to_rest(world)
    *jobs, batch = world.stack.events.published
    assert [(job["type"], job["data"]["batch_id"]) for job in jobs] == [("job.finished", view["id"])] * 2
    assert (batch["type"], batch["key"], batch["data"]["files"]) == ("batch.finished", "default", {"complete": 2})
    assert batch["data"]["report"] == f"{view['out']}_report/report.json"
    assert receiver.paths() == {"/all": 3, "/batches": 1}


@pytest.mark.parametrize("status", [500, 404, 302, None])
def test_a_receiver_that_fails_is_tried_for_a_day_and_then_is_a_dead_letter(world, receiver, status):
    def fail(request):
        Webhook(world.stack.secrets[SECRET]).verify(request.content, dict(request.headers))  # Signed afresh each time.
        if status is None:
            raise httpx.ConnectError("refused")
        return httpx.Response(status, headers={"location": "http://127.0.0.1:1/elsewhere"})

    receiver.answer = fail
    assert world.finish(world.send(1)) == ["complete"]
    assert world.run(2 * 86_400, lambda: dead_letters(world), step=900)
    assert receiver.paths() == {"/all": 10}
    assert len({request.headers["webhook-id"] for _, request in receiver.posts}) == 1
    assert 20 < (receiver.posts[-1][0] - receiver.posts[0][0]) / 3600 < 28


def test_a_receiver_that_comes_back_gets_the_event_under_either_of_two_secrets(world, receiver):
    old, new = world.stack.secrets[SECRET], "whsec_" + "Zz9" * 12
    world.stack.secrets[SECRET] = f"{new} {old}"
    receiver.answer = lambda _: httpx.Response(503 if len(receiver.posts) < 3 else 200)
    world.finish(world.send(1))
    world.run(7200, step=120)
    assert (len(receiver.posts), dead_letters(world)) == (3, 0)
    when, request = receiver.posts[-1]
    world.clock.move_to(when)
    for secret in (old, new):
        assert Webhook(secret).verify(request.content, dict(request.headers)) == world.stack.events.published[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(request.content.replace(b"complete", b"failed"), dict(request.headers))


def test_a_receiver_gets_only_so_long_in_all(world, receiver, monkeypatch):
    async def slowly():
        await asyncio.sleep(5)
        return httpx.Response(200)

    monkeypatch.setattr(webhooks, "_ANSWER_SECONDS", 0.2)
    receiver.answer = lambda _: slowly() if len(receiver.posts) == 1 else httpx.Response(200)
    world.finish(world.send(1))
    world.run(600, step=120)
    assert (len(receiver.posts) > 1, dead_letters(world)) == (True, 0)


def test_an_event_that_eventbridge_refuses_is_sent_later(world):
    world.stack.events.refuses = True
    job = world.send(1)
    assert world.finish(job) == ["complete"]
    world.run(7200, step=600)
    assert all("EventBridge refused" in error for error in world.stack.errors)
    world.stack.errors.clear()
    world.stack.events.refuses = False
    promise.run_to_rest(world)
    assert {event["data"]["job_id"] for event in world.stack.events.published} == {job}


def test_a_job_that_is_deleted_before_its_event_is_out_is_still_told_and_once(world, receiver):
    world.stack.events.refuses = True
    world.finish(job := world.send(1))
    world.stack.errors.clear()
    world.stack.events.refuses = False
    world.request("DELETE", f"/v1/jobs/{job}")
    promise.run_to_rest(world)
    assert (len(world.stack.events.published), receiver.paths()) == (1, {"/all": 1})
    promise.check_erased(world.stack, job)


def test_a_crash_after_any_write_loses_no_event_and_repeats_one_only_under_its_id(receiver):
    for write in range(1, 100):
        receiver.posts.clear()
        with open_memory_world(CONFIG, faults := OneCrash("assemble", write), Workers(0, 0)) as world:
            world.send(1)
            promise.run_to_rest(world)
            posted = {request.headers["webhook-id"] for _, request in receiver.posts}
            assert len(posted) == 1
            assert posted == {event["id"] for event in world.stack.events.published}
        if not faults.crashes:
            break
    assert 8 < write < 99


@pytest.mark.parametrize(
    ("webhook", "message"),
    [
        ({"url": "http://example.com/hook"}, "https://"),
        ({"url": "https://user:secret@example.com/"}, "plain text"),
        ({"url": "example.com"}, "https://"),
        ({"url": "https://example.com/a b"}, "must not contain spaces"),
        ({"url": "https://example.com", "events": ["job.done"]}, "job.finished"),
    ],
)
def test_a_wrong_webhook_is_refused(webhook, message):
    with pytest.raises(UsageError, match=message):
        parse_config({"webhooks": {"ours": webhook}})


def test_a_request_cannot_name_an_address(world):
    body = {"filename": "a", "options": {"webhook": "https://example.com"}}
    assert world.request("POST", "/v1/jobs", json=body).json()["code"] == "invalid_request"
