"""Mistral's OCR API in virtual time: cold starts, joining, the cap, and failures."""

import base64
import time
from functools import partial
from types import SimpleNamespace

import pytest
from aws_lambda_powertools.event_handler.api_gateway import BaseRouter
from mistralai.client import Mistral

from devstack.simulation.stack import open_memory_world
from devstack.simulation.workers import Workers
from lambdas.functions.mistral import replies, waiting
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.calls import Calls, Waiter
from pagefleet.config import parse_config
from pagefleet.config.integrations import MistralConfig
from pagefleet.errors import UsageError
from tests.faults import promise
from tests.faults.promise import CONFIG, file_of
from tests.faults.test_fallback import MODELS
from tests.faults.test_redo import CUT
from tests.support.results import block

TWO_SLOTS = pytest.mark.parametrize(
    "world", [CONFIG.model_copy(update={"mistral": MistralConfig(burst_calls=0)})], indirect=True
)
FAILED = {"status": "failed", "text": "", "reasons": [{"code": "corrupt_file", "message": "It cannot be drawn."}]}


@pytest.fixture
def world(monkeypatch, request):
    with open_memory_world(getattr(request, "param", CONFIG), None, Workers(0, 0)) as world:
        world.while_waiting = []

        def sleep(_):
            """The pipeline goes on meanwhile, and so may another call."""
            event = BaseRouter.current_event
            world.while_waiting.pop(0)() if world.while_waiting else world.run(10, step=10)
            BaseRouter.current_event = event

        monkeypatch.setattr(waiting, "time", SimpleNamespace(time=time.time, sleep=sleep))
        yield world


def send(world, method, path, key=None, **options):
    headers = {"authorization": f"Bearer {key or world.stack.api_key}", **options.pop("headers", {})}
    return world.http.request(method, world.stack.mistral_url + path, headers=headers, **options)


def inline(content):
    return {"type": "document_url", "document_url": f"data:application/pdf;base64,{base64.b64encode(content).decode()}"}


def ocr(world, file, key=None, **more):
    document = file if isinstance(file, dict) else inline(file.content)
    return send(world, "POST", "/v1/ocr", key, json={"model": "mistral-ocr-latest", "document": document, **more})


def upload(world, content, name="a.pdf", purpose="ocr"):
    return send(world, "POST", "/v1/files", data={"purpose": purpose}, files={"file": (name, content)})


def texts(response):
    assert response.status_code == 200, response.text
    return {page["index"]: page["markdown"] for page in response.json()["pages"]}


def test_a_call_outlasts_a_cold_start_of_ten_minutes(world):
    world.workers.boot_seconds, file, began = 600, file_of(2), time.time()
    assert texts(ocr(world, file)) == dict(enumerate(file.texts))
    assert time.time() - began > 600
    assert world.stack.template.properties(world.function("mistral").name)["Timeout"] > time.time() - began


@pytest.mark.parametrize(("pages", "indexes"), [([0], [0]), ([3, 1, 1], [1, 3]), ("0,2-3", [0, 2, 3]), ([3, 9], [3])])
def test_pages_count_from_0(world, pages, indexes):
    file = file_of(4)
    assert texts(ocr(world, file, pages=pages)) == {index: file.texts[index] for index in indexes}


def test_a_repeated_call_joins_the_job_by_whichever_way_the_file_comes(world):
    world.workers.boot_seconds, world.workers.page_seconds, file = 500, 500, file_of(1)
    first = ocr(world, file)
    assert (first.status_code, first.json()["code"], first.headers["retry-after"]) == (504, "wait_timed_out", "5")
    again = ocr(world, {"file_id": upload(world, file.content).json()["id"]})
    assert texts(again) == texts(ocr(world, file)) == {0: file.texts[0]}
    assert again.json()["pagefleet"]["job_id"] in first.json()["message"]
    assert (len(promise.jobs_of(world.stack)), len(world.workers.read)) == (1, 1)


def test_five_calls_from_mistrals_sdk_wait_at_once_with_the_default_settings(world):
    def call(number):
        reply = sdk.ocr.process(model="mistral-ocr-latest", document=inline(file_of(1, number).content))
        answers[number] = reply.pages[0].markdown

    def sixth():
        answers[5] = ocr(world, file_of(1, 5)).json()["code"]

    answers, sdk = {}, Mistral(world.stack.api_key, server_url=world.stack.mistral_url, client=world.http)
    world.while_waiting = [*(partial(call, number) for number in range(1, 5)), sixth]
    call(0)
    assert answers == {number: file_of(1, number).texts[0] for number in range(5)} | {5: "too_many_waiting"}


@TWO_SLOTS
def test_past_the_cap_a_call_gets_503_and_starts_nothing_but_a_finished_one_is_answered(world):
    def third_and_repeat():
        answers.extend(ocr(world, file_of(1, number)) for number in (3, 0))

    answers = [ocr(world, file_of(1, 0))]
    world.while_waiting = [lambda: answers.append(ocr(world, file_of(1, 2))), third_and_repeat]
    answers.append(ocr(world, file_of(1, 1)))
    assert [answer.status_code for answer in answers] == [200, 503, 200, 200, 200]
    assert (answers[1].json()["code"], answers[1].headers["retry-after"]) == ("too_many_waiting", "30")
    assert len(promise.jobs_of(world.stack)) == 3
    assert ocr(world, file_of(1, 3)).status_code == 200


@pytest.mark.parametrize(
    ("files", "seconds", "statuses"),
    [
        ((0, 0, 0), 40, [503, 200, 200]),
        ((0, 0, 1), 40, [503, 200, 200]),
        ((1, 0, 0), 40, [200, 503, 200]),
        ((0, 1, 2), 40, [200, 200, 503]),
        ((0, 0, 0), 0, [200, 200, 503]),
    ],
)
@TWO_SLOTS
def test_with_no_slot_free_a_call_that_was_repeated_gives_up_its_own(world, files, seconds, statuses):
    def call(turn):
        world.clock.shift(seconds)
        answers[turn] = ocr(world, file_of(1, files[turn])).status_code

    answers, world.while_waiting = [None] * 3, [lambda: call(1), lambda: call(2)]
    world.workers.boot_seconds = 100
    call(0)
    assert answers == statuses


@TWO_SLOTS
def test_a_slot_whose_function_died_is_free_after_its_timeout(world):
    calls = Calls(world.stack.table)
    assert all(calls.take_slot(place, Waiter("dead", str(place), int(time.time()))) for place in range(2))
    assert ocr(world, file_of(1)).status_code == 503
    world.clock.shift(902)
    assert ocr(world, file_of(1)).status_code == 200


def test_a_cap_that_could_starve_the_pipeline_is_refused():
    with pytest.raises(UsageError, match="raise lambda_concurrency"):
        parse_config({"mistral": {"waiting_calls": 3}})
    assert parse_config({"mistral": {"waiting_calls": 30}, "lambda_concurrency": 100}).mistral.waiting_calls == 30


def test_a_page_that_is_not_whole_says_so_in_its_markdown_and_a_failed_one_is_later_tried_afresh(world):
    world.workers.more_for, file = lambda task: {2: FAILED, 3: CUT}.get(task["page"], {}), file_of(3)
    answer = ocr(world, file)
    assert texts(answer)[1] == "> **Page 2: failed.** It cannot be drawn."
    assert texts(answer)[2].startswith("> **Page 3: truncated.**")
    assert [page["pagefleet"]["status"] for page in answer.json()["pages"]] == ["ok", "failed", "truncated"]
    world.workers.more_for = lambda _: {}
    assert ocr(world, file).json() == answer.json()
    world.run(1000, step=500)
    assert texts(ocr(world, file)) == dict(enumerate(file.texts))


def test_a_file_with_no_text_is_an_error_that_names_the_cause(world):
    world.workers.more = FAILED
    for document, pages, code in [
        (inline(b"no scan"), None, "unsupported_format"),
        (inline(b""), None, "empty_file"),
        (inline(file_of(1, locked=True).content), None, "password_required: The PDF is encrypted. Send it unlocked"),
        (inline(file_of(1).content), [1], "pages_out_of_range: The file has none of `pages`, which count from 0"),
        (inline(file_of(1).content), None, "corrupt_file"),
    ]:
        answer = ocr(world, document, pages=pages)
        assert (answer.status_code, code in answer.json()["message"]) == (422, True), answer.text


@pytest.mark.parametrize(("method", "action"), [("POST", "/cancel"), ("DELETE", "")])
def test_a_job_that_is_stopped_ends_the_call_and_the_next_call_makes_another(world, method, action):
    world.while_waiting = [lambda: world.request(method, f"/v1/jobs/{promise.jobs_of(world.stack)[0].id}{action}")]
    assert ocr(world, file_of(1)).json()["code"] == "document_failed"
    assert texts(ocr(world, file_of(1))) == {0: file_of(1).texts[0]}


def test_a_paused_model_does_not_hold_a_call(world):
    world.workers.crash = True
    answer = ocr(world, file_of(1))
    assert (answer.status_code, answer.json()["code"]) == (503, "paused")


@pytest.mark.parametrize("world", [parse_config({"models": MODELS})], indirect=True)
def test_a_paused_fallback_does_not_hold_a_call(world):
    def cut_and_crash(_):
        world.workers.crash = True
        return CUT

    world.workers.more_for = cut_and_crash
    answer = ocr(world, file_of(1))
    assert (answer.status_code, answer.json()["code"], "chandra" in answer.json()["message"]) == (503, "paused", True)


@pytest.mark.parametrize(("reason", "status"), [("page_timeout", "ok"), ("cut_off", "truncated")])
def test_a_short_page_is_later_read_afresh_only_if_a_retry_may_help(world, reason, status):
    world.workers.more = CUT | {"reasons": [{"code": reason, "message": "It is short."}]}
    assert ocr(world, file_of(1)).json()["pages"][0]["pagefleet"]["status"] == "truncated"
    world.workers.more = {}
    world.run(1000, step=500)
    assert ocr(world, file_of(1)).json()["pages"][0]["pagefleet"]["status"] == status


def test_margins_and_blocks_are_given_as_asked(world):
    blocks = [
        block("<p>Court</p>", "PageHeader"),
        block("<p>Held</p>", "SectionHeader"),
        block("<p>7</p>", "PageFooter"),
    ]
    world.workers.more = {"blocks": [one.model_dump() for one in blocks], "width": 800, "height": 600}
    (plain,) = ocr(world, file_of(1)).json()["pages"]
    (parted,) = ocr(world, file_of(1), extract_header=True, include_blocks=True).json()["pages"]
    assert (plain["markdown"], plain["header"], plain["blocks"]) == ("Court\n\n## Held\n\n7", None, None)
    assert (parted["markdown"], parted["header"], parted["footer"]) == ("## Held\n\n7", "Court", None)
    assert [(one["type"], one["bottom_right_x"]) for one in parted["blocks"]] == [
        (kind, 700) for kind in ("header", "title", "footer")
    ]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"table_format": "csv"}, "table_format"),
        ({"bbox_annotation_format": {"type": "json_schema"}}, "bbox_annotation_format"),
        ({"document_annotation_format": {}}, "document_annotation_format"),
        ({"confidence_scores_granularity": "word"}, "confidence_scores_granularity"),
        ({"page": [0]}, "did you mean 'pages'"),
        ({"pages": [-1]}, "pages: give numbers from 0"),
        ({"pages": []}, "pages"),
        ({"pages": "first"}, 'pages: give numbers from 0, as a list or like "0,2-4"'),
        ({"pages": "2-0"}, "pages: give numbers from 0"),
        ({"pages": [True]}, "pages: give numbers from 0"),
        ({"model": "gpt"}, "Unknown model 'gpt'"),
        ({"document": {"document_url": "https://example.com/a.pdf"}}, "none is fetched"),
        ({"document": {"image_url": "data:image/png;base64,!"}}, "data URL"),
        ({"document": {}}, "give one of"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(world, more, named):
    answer = send(world, "POST", "/v1/ocr", json={"document": inline(b"x"), **more})
    assert (answer.status_code, named in answer.json()["message"]) == (400, True), answer.text
    assert promise.jobs_of(world.stack) == []


def test_a_file_and_its_job_belong_to_one_key(world):
    other, file = ApiKeys(world.stack.table).create("other"), file_of(1)
    view = upload(world, file.content, "año 1.pdf").json()
    path = f"/v1/files/{view['id']}"
    url = send(world, "GET", f"{path}/url").json()["url"]
    assert (view["filename"], view["bytes"], world.http.get(url).content) == (
        "año 1.pdf",
        len(file.content),
        file.content,
    )
    for key, status in ((other, 404), ("wrong", 401)):
        tries = [
            send(world, "GET", f"{path}/url", key),
            send(world, "DELETE", path, key),
            send(world, "GET", path, key),
        ]
        tries += [ocr(world, {"document_url": url}, key), ocr(world, {"file_id": view["id"]}, key)]
        assert {one.status_code for one in tries} == {status}
    jobs = [ocr(world, {"document_url": url}), ocr(world, file, other)]
    assert len({answer.json()["pagefleet"]["job_id"] for answer in jobs}) == 2
    assert send(world, "DELETE", path).json()["deleted"] is True
    assert (ocr(world, {"document_url": url}).status_code, world.http.get(url).is_error) == (404, True)


def test_limits_and_bad_forms_are_named(world, monkeypatch):
    assert upload(world, bytes(4_500_000)).status_code == 200
    assert upload(world, bytes(4_500_001)).json()["code"] == "too_large"
    assert ocr(world, inline(bytes(4_500_001))).json()["code"] == "too_large"
    assert "purpose" in upload(world, b"x", purpose="fine-tune").json()["message"]
    for kind in (
        "",
        "application/json",
        "application/octet-stream",
        "multipart/form-data",
        "multipart/form-data; boundary=a",
    ):
        assert send(world, "POST", "/v1/files", content=b"x", headers={"content-type": kind}).status_code == 400
    monkeypatch.setattr(replies, "_MOST_BYTES", 600)
    assert ocr(world, file_of(4)).json()["code"] == "reply_too_large"
    assert ocr(world, file_of(4), pages=[0]).status_code == 200
