"""What every engine must do, using its real upstream package. Every engine in the registry is tested."""

import itertools
import re
from importlib import import_module

import pytest
from PIL import Image

from devstack.samples.files import encode, full_page, text_page
from devstack.samples.prose import prose
from devstack.simulation.vllm import Refuse, Say
from pagefleet import PageResult
from pagefleet.config.engines import ENGINES, EngineSpec
from pagefleet.errors import UsageError
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.text.markup import html_to_text
from tests.engines.conftest import LINES, PAGE
from tests.served.conftest import attempts, codes
from tests.support.replies import REPLIES, SUCCESSORS
from tests.support.results import exported, result_of

pytestmark = pytest.mark.anyio
EVERY = pytest.mark.parametrize("engine", [*ENGINES, *SUCCESSORS])
SERVED = pytest.mark.parametrize("engine", [*(name for name, spec in ENGINES.items() if spec.served), *SUCCESSORS])
LONG = [prose(500, seed) for seed in range(3)]


@pytest.fixture(autouse=True)
def _answers_well(server, request):
    if reply := REPLIES.get(request.getfixturevalue("engine")):
        server.script = lambda seen: reply(*LINES)


@EVERY
async def test_a_page_is_read_whole_or_says_why_not(read, engine):
    page = await read(engine)
    if engine == "doctr":  # Untrained, so it must not pass for a good reading.
        assert (page.status, bool(page.reasons)) == ("suspect", True)
    else:
        assert (page.status, page.text.split()) == ("ok", " ".join(LINES).split())
    assert page.text == "\n\n".join(block.text for block in page.blocks if block.text)
    for x0, y0, x1, y1 in filter(None, (block.bbox for block in page.blocks)):
        assert 0 <= x0 <= x1 <= page.width == 800
        assert 0 <= y0 <= y1 <= page.height == 600
    assert ("boxes" in page.diagnostics) == any(block.bbox is None for block in page.blocks)
    assert engine in REPLIES or page.diagnostics["device"] in ("cpu", "cuda")
    assert PageResult.model_validate_json(page.model_dump_json()) == page
    document = result_of(page, formats=list(FILE_NAMES))
    assert (len(exported(document, PAGE)) >= 7, document.export_errors) == (True, {})


@EVERY
async def test_a_blank_page_makes_no_request_and_a_damaged_one_fails_with_a_reason(read, server, engine):
    assert ((await read(engine, encode(text_page()))).status, server.seen) == ("blank", [])
    assert codes(await read(engine, PAGE[:300])) == ["corrupt_file"]


@EVERY
async def test_a_sideways_page_is_rotated(read, engine):
    page = await read(engine, encode(text_page(*LINES).rotate(90, expand=True)))
    assert (page.rotation, page.width, page.height) == (90, 800, 600)


@EVERY
def test_a_missing_engine_gives_the_command_that_installs_it(engine):
    with pytest.raises(UsageError, match=rf'pip install "\.\[{engine}\]"'):
        EngineSpec(engine, "not_installed", "").load()


def faults(engine):
    whole = REPLIES[engine](*LONG)
    breaks = ("disconnect", "error event", "silence", "abort")
    return {
        "500": (Refuse(500), "server_error"),
        "400": (Refuse(400, "Failed to load image"), "server_error"),
        **{how: (Say(whole, breaks_after=400, how=how), "server_error") for how in breaks},
        "empty": ("", "empty_reply"),
        "prose": ("This page seems to be a ruling.", "no_markup"),
        "loop": (Say(whole[:400], forever=lambda _: " and the same again"), "loop"),
        "loop of spaces": (Say(whole[:400], forever=lambda _: " \n"), "loop"),
    }


@SERVED
@pytest.mark.parametrize("fault", faults("surya"))
async def test_a_fault_is_retried_and_a_persistent_one_gives_its_reason(read, server, engine, fault):
    action, code = faults(engine)[fault]
    script = itertools.chain([action], itertools.repeat(REPLIES[engine](*LINES)))
    server.script = lambda seen: next(script)
    assert attempts(page := await read(engine), "kind") == ["page", "page"]
    assert page.status == "ok"
    server.script = lambda seen: action
    page = await read(engine)
    assert (page.flagged, codes(page)[0]) == (True, code)
    assert len(attempts(page, "kind")) == len(server.seen) - 2 <= 8
    assert bool(page.text) == (fault not in ("500", "400", "empty"))


def by_chandra(reply):
    from chandra.output import parse_layout

    return " ".join(html_to_text(block.content) for block in parse_layout(reply, Image.new("L", (800, 600))))


def by_olmocr(reply):
    from olmocr.prompts import PageResponse
    from olmocr.train.front_matter import FrontMatterParser

    return FrontMatterParser(PageResponse)._extract_front_matter_and_text(reply)[1]


@pytest.mark.parametrize(("engine", "parse"), [("chandra", by_chandra), ("olmocr", by_olmocr)])
@pytest.mark.parametrize("end", ["", " and the same again" * 9, " \n" * 9], ids=["cut", "loop", "spaces"])
def test_a_broken_reply_has_the_words_that_the_upstream_parser_finds(engine, parse, end):
    adapter = import_module(f"pagefleet.ocr.engines.{engine}").adapter()
    reply = REPLIES[engine](*LONG)[:400] + end
    ours = " ".join(block.text for block, _ in adapter.parse_page(reply, 800, 600).blocks)
    assert ours.split() == parse(reply).split() != []


@SERVED
async def test_a_reply_is_continued_within_its_budget_and_truncated_beyond_it(read, server, engine):
    server.script = lambda seen: REPLIES[engine](*LONG)
    page = await read(engine, max_tokens=700, max_continuations=2)
    assert (page.status, page.text.split()) == ("ok", " ".join(LONG).split())
    assert attempts(page, "kind") == ["page", "continuation", "continuation"]
    page = await read(engine, max_tokens=700, max_continuations=0)
    assert (page.status, page.diagnostics["limited_by"]) == ("truncated", "cap")
    assert " ".join(LONG).startswith(" ".join(page.text.split()))


@SERVED
async def test_requests_stay_within_the_context_length(read, server, engine):
    server.script, server.context_length = lambda seen: REPLIES[engine](prose(9000)), 4000
    page = await read(engine)
    assert (page.status, page.diagnostics["limited_by"], len(page.text) > 500) == ("truncated", "window", True)
    assert {seen.status for seen in server.seen} == {200}


@SERVED
async def test_an_unavailable_server_is_waited_for(read, server, engine):
    server.script = lambda seen: Refuse(503, "Loading model") if len(server.seen) < 3 else REPLIES[engine](*LINES)
    assert (await read(engine)).status == "ok"


@SERVED
async def test_text_that_disagrees_with_the_ink_is_flagged(read, server, engine):
    server.script = lambda seen: REPLIES[engine](*LONG)
    assert codes(await read(engine, encode(text_page("7")))) == ["text_over_no_ink"]
    one_line = re.sub(r"0(\D+)0\D+1000\D+1000", r"100\g<1>80\g<1>900\g<1>110", REPLIES[engine]("One line."))
    server.script = lambda seen: one_line.replace("<loc_500>One", "<loc_55>One")
    assert codes(await read(engine, encode(full_page()))) == ["ink_not_read"]
