"""Verification with the real second reader, on a page that a scripted server answers."""

import asyncio

import pytest

from devstack.samples.files import encode
from devstack.samples.unjudgeable import unjudgeable_pages
from devstack.simulation.vllm import Refuse, Say
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.verify import verifier
from pagefleet.ocr.verify.check import check_fully, check_quickly
from pagefleet.ocr.verify.second_reader import read_every_line
from tests.served.conftest import codes
from tests.support import pool_calls
from tests.support.replies import REPLIES
from tests.verification.conftest import LINES, TRUE, row_of, surya_reply

pytestmark = pytest.mark.anyio

WITHOUT_A_LINE = TRUE.replace(LINES[3] + " ", "")
WRONG_DIGIT = TRUE.replace("4,250", "4,750")
INVENTED = TRUE.replace("filed. ", "filed. Neither party has asked for its costs. ")


def answering(page, crop=None):
    return lambda seen: surya_reply(page) if seen.kind == "page" else crop or f"<p>{page}</p>"


@pytest.mark.parametrize("engine", REPLIES)
async def test_every_served_engine_is_verified(read, server, engine):
    server.script = lambda seen: REPLIES[engine](TRUE)
    true = await read(engine)
    assert (true.status, true.verification.mode, true.verification.coverage) == ("ok", "full", 1)
    server.script = lambda seen: REPLIES[engine](WITHOUT_A_LINE)
    page = await read(engine)
    assert (page.status, codes(page), page.text) == ("suspect", ["text_missing"], WITHOUT_A_LINE)
    assert true.risk < 0.01 < 0.1 < page.risk < 0.2


@pytest.mark.parametrize("mode", ["full", "quick"])
@pytest.mark.parametrize(
    ("text", "code", "row"),
    [(WITHOUT_A_LINE, "text_missing", 3), (WRONG_DIGIT, "number_differs", 2), (INVENTED, "text_not_on_page", 5)],
    ids=["omitted", "digit", "invented"],
)
async def test_a_mistake_is_flagged_at_its_place_and_the_models_text_is_kept(read, server, mode, text, code, row):
    server.script = answering(text)
    page = await read(verify=mode)
    assert (page.status, codes(page), page.text, page.verification.mode) == ("suspect", [code], text, mode)
    assert [row_of(place) for place in page.reasons[0].places] == [row]
    assert server.kinds == ["page", "block"]


async def test_quick_says_that_it_judged_less(read, server):
    server.script = answering(TRUE)
    page = await read(verify="quick")
    assert (page.status, server.kinds) == ("ok", ["page"])
    assert 0 < page.verification.coverage < 0.6


async def test_off_checks_nothing_and_says_so(read, server):
    server.script = answering(WRONG_DIGIT)
    page = await read(verify="off")
    assert (page.status, page.verification) == ("ok", None)


async def test_a_block_that_the_model_corrects_is_ok_with_a_record(read, server):
    server.script = answering(WRONG_DIGIT, f"<p>{TRUE}</p>")
    page = await read()
    assert (page.status, page.text) == ("ok", TRUE)
    [settled] = page.diagnostics["settled"]
    assert (settled["code"], settled["model_text"], settled["second_text"]) == ("number_differs", "4,750", "4,250")
    assert [attempt["kind"] for attempt in page.diagnostics["model_attempts"]] == ["page", "disputed_block"]


@pytest.mark.parametrize(
    "crop",
    [f"<p>{WITHOUT_A_LINE}</p>", "<p>Решение суда отменено полностью.</p>", Refuse(400), Say("<p>", lambda n: "a b ")],
    ids=["another mistake", "unjudgeable", "refused", "loop"],
)
async def test_a_second_reading_that_is_not_confirmed_replaces_nothing(read, server, crop):
    server.script = answering(WRONG_DIGIT, crop)
    page = await read()
    assert (page.status, codes(page), page.text) == ("suspect", ["number_differs"], WRONG_DIGIT)


@pytest.mark.parametrize("engine", ["surya", "olmocr"])
async def test_each_word_gets_the_box_of_its_print(read, server, engine):
    server.script = lambda seen: REPLIES[engine](TRUE)
    [block] = (await read(engine)).blocks
    assert [(line.text, row_of(line.bbox)) for line in block.lines] == [(text, row) for row, text in enumerate(LINES)]
    assert all(len(line.words) == len(line.text.split()) for line in block.lines)
    assert abs(block.lines[0].words[0][0] - 100) < 12


@pytest.mark.parametrize(
    ("fault", "word"), [(pool_calls.crash_on_page, "crashed"), (pool_calls.hang_on_page, "timed out")]
)
async def test_if_the_second_reader_fails_the_text_is_kept_and_not_called_verified(
    read, server, monkeypatch, fault, word
):
    monkeypatch.setattr(verifier, "read_every_line", fault)
    monkeypatch.setattr(verifier, "_MAX_SECONDS", 60 if word == "crashed" else 1)
    server.script = answering(TRUE)
    page = await read()
    assert (page.status, codes(page), page.text, page.verification) == ("suspect", ["not_verified"], TRUE, None)
    assert word in page.reasons[0].message


async def test_auto_checks_fully_while_a_process_is_spare_and_otherwise_quickly(attached, server):
    server.script = answering(TRUE)
    async with attached() as read_page:
        assert (await read_page()).verification.mode == "full"
        pages = await asyncio.gather(*(read_page() for _ in range(8)))
    assert {(page.status, page.verification.mode) for page in pages} == {("ok", "full"), ("ok", "quick")}


@pytest.mark.parametrize("name", ["Cyrillic", "Greek", "Arabic", "maths", "photograph"])
def test_a_page_that_cannot_be_judged_raises_no_alarm_and_has_a_low_coverage(name):
    image, blocks = unjudgeable_pages()[name]
    page = render_upright(file := encode(image), 192)[1]
    for check in (check_fully(read_every_line(file, 192, page), page, blocks), check_quickly(file, 192, page, blocks)):
        assert check.findings == []
        assert check.coverage < 0.2
