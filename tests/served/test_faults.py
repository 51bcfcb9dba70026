"""A server or a model that fails never gives a page that passes for good."""

import asyncio
import base64
import io
import math

import psutil
import pytest
from aiohttp import web
from PIL import Image, ImageOps

from devstack.samples.files import encode, text_page
from devstack.samples.prose import page_reply
from devstack.simulation.vllm import Refuse, Say, div
from pagefleet.errors import ServerDeadError, ServerError
from tests.served.conftest import LINE, attempts, codes
from tests.served.test_budgets import REPLY, by_kind

pytestmark = pytest.mark.anyio
FIRST_LINE, SECOND_LINE = "90 95 900 165", "90 195 900 265"

FAULTS = {
    "500": (Refuse(500), "server_error"),
    "400": (Refuse(400, "Failed to load image"), "server_error"),
    **{
        how: (Say(REPLY, breaks_after=300, how=how), "server_error")
        for how in ("disconnect", "error event", "silence", "abort")
    },
    "empty": ("", "empty_reply"),
    "prose": ("This page seems to be a ruling.", "no_markup"),
}


@pytest.mark.parametrize("fault", [fault for fault, _ in FAULTS.values()], ids=FAULTS)
async def test_a_transient_fault_is_retried_and_listed(server, read, fault):
    server.script = lambda seen: fault if len(server.seen) == 1 else REPLY
    page = await read()
    assert (page.status, len(page.blocks)) == ("ok", 3)
    assert attempts(page, "tokens") == [seen.sent for seen in server.seen]


@pytest.mark.parametrize(("fault", "code"), FAULTS.values(), ids=FAULTS)
async def test_a_persistent_fault_ends_with_its_reason_and_the_text_so_far(server, read, fault, code):
    server.script = lambda seen: fault
    page = await read()
    assert (page.status, codes(page)) == ("suspect" if code == "no_markup" else "failed", [code])
    assert 3 <= len(server.seen) == len(attempts(page, "kind")) <= 5
    assert bool(page.text) == any(seen.sent > 1 for seen in server.seen)


async def test_a_block_that_fails_is_named_and_the_others_are_kept(server, read):
    answers = iter(["<p>The first block</p>"])
    usual = by_kind("No markup.")
    server.script = lambda seen: next(answers, Refuse(500)) if seen.kind == "block" else usual(seen)
    page = await read()
    assert (page.status, page.text, len(page.reasons[0].places)) == ("failed", "The first block", 1)


async def test_a_reply_that_trickles_ends_at_the_deadline_with_its_text(server, attached):
    server.script = lambda seen: Say(REPLY, breaks_after=300, how="stall")
    async with attached() as warm_up:
        await warm_up(encode(text_page()))
    async with attached(page_seconds=4) as read:
        page = await read()
    assert (page.status, codes(page), attempts(page, "finish_reason")) == ("failed", ["page_timeout"], ["deadline"])
    assert len(page.text) > 200


async def test_a_blank_page_costs_no_model_call(server, read):
    page = await read(encode(text_page(background=220)))
    assert (page.status, page.diagnostics["model_attempts"], server.seen) == ("blank", [], [])


@pytest.mark.parametrize(
    ("reply", "code", "top"),
    [
        (div(LINE, FIRST_LINE), "ink_not_read", 120),
        (div(LINE, FIRST_LINE) + div("", SECOND_LINE), "ink_not_read", 120),
        (div(LINE, "90 95 900 265") + div("Invented", "90 700 900 800"), "text_over_no_ink", 420),
    ],
    ids=["skipped", "emptied", "invented"],
)
async def test_text_and_ink_that_disagree_make_the_page_suspect_with_a_box(server, read, reply, code, top):
    server.script = lambda seen: reply
    page = await read()
    assert (page.status, codes(page)) == ("suspect", [code])
    (box,) = page.reasons[0].places
    assert top <= box[1] < top + 15


@pytest.mark.parametrize("label", ["Blank-Page", "Image"])
async def test_a_page_of_print_that_the_model_calls_empty_is_suspect(server, read, label):
    server.script = lambda seen: div("<img/>", "0 0 1000 1000", label)
    assert codes(await read()) == ["no_text"]


@pytest.mark.parametrize(
    "stray",
    [
        "Kept words",
        '<div data-label="Text">Kept words</div>',
        div("Kept words", "1 2 3"),
        div("Kept words", "nan 0 9 9"),
    ],
)
async def test_text_that_suryas_parser_drops_is_kept_and_flagged(server, read, stray):
    server.script = lambda seen: div(LINE) + stray
    page = await read()
    assert (codes(page), page.blocks[1].text, page.blocks[1].bbox) == (["malformed_reply"], "Kept words", None)


async def test_a_complex_blocks_text_is_kept(server, read):
    server.script = lambda seen: div(f"<p>{LINE}</p>", label="Complex-Block")
    page = await read()
    assert (page.status, page.text) == ("ok", LINE)


async def test_confidence_is_each_blocks_own_and_a_flagged_page_keeps_its_evidence(server, read):
    first, second = div("Sure", FIRST_LINE), div("Unsure", "90 700 900 800")
    odd = len(first) + second.index("U")
    server.script = lambda seen: Say(
        first + second, logprob=lambda at: -5 if at == odd else -0.01 if at < len(first) else -1
    )
    page = await read()
    assert page.blocks[0].confidence == pytest.approx(math.exp(-0.01), abs=1e-3)
    assert page.blocks[1].confidence == pytest.approx(math.exp(-1), abs=1e-2)
    assert page.diagnostics["raw_replies"] == [first + second]
    assert page.diagnostics["least_likely_tokens"][0]["token"] == "U"
    server.gives_logprobs = False
    assert [block.confidence for block in (await read()).blocks] == [None, None]


@pytest.mark.parametrize("status", [429, 502, 503])
async def test_an_unavailable_server_is_waited_for_beyond_the_pages_own_retries(server, read, status):
    server.script = lambda seen: Refuse(status, "Loading model") if len(server.seen) <= 4 else REPLY
    assert (await read()).status == "ok"


@pytest.mark.parametrize("health", ["slow", "gateway", "loading"])
async def test_a_long_outage_is_not_a_crash_and_the_page_is_not_blamed(server, attached, monkeypatch, health):
    async def probe(_request):
        await asyncio.sleep(30 if health == "slow" else 0)
        return web.Response(status=503, text="Loading model" if health == "loading" else None)

    async with attached(outage_seconds=1) as read:
        monkeypatch.setattr("pagefleet.ocr.engines.served.server._PROBE_SECONDS", 0.3)
        server.script, server.routes = lambda seen: Refuse(503), {"/health": probe, "/v1/models": probe}
        with pytest.raises(ServerError) as failure:
            await read()
    assert not isinstance(failure.value, ServerDeadError)


@pytest.mark.parametrize(
    "refusal",
    [Refuse(500, "EngineCore encountered an issue."), Refuse(404, "The model `x` does not exist."), Refuse(500)],
    ids=["the reply says so", "unknown model", "health says so"],
)
async def test_definite_evidence_of_a_crash_is_raised(server, read, refusal):
    async def dead(_request):
        return web.Response(status=503)

    server.script = lambda seen: refusal
    if refusal == Refuse(500):
        server.routes["/health"] = dead
    with pytest.raises(ServerDeadError):
        await read()
    assert len(server.seen) == 1


async def test_attaching_waits_for_a_server_that_is_loading(server, read):
    async def loading(_request):
        return web.Response(status=503) if server.paths.count("/v1/models") < 3 else None

    server.routes["/v1/models"] = loading
    assert (await read()).status == "ok"


async def test_a_scan_is_sent_in_its_colours_and_without_its_profile(server, read):
    await read(encode(ImageOps.colorize(text_page(LINE), "black", (250, 240, 200)), icc_profile=b"x" * 2000))
    url = server.seen[0].body["messages"][0]["content"][0]["image_url"]["url"]
    sent = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert (sent.getpixel((0, 0)), "icc_profile" in sent.info) == ((250, 240, 200), False)


@pytest.mark.parametrize("block", ["I cannot read this image.", f"<p>{LINE}"], ids=["no markup", "stops early"])
async def test_a_block_with_missing_or_incomplete_markup_is_never_ok(server, read, block):
    server.script = by_kind("", block=block)
    page = await read()
    assert (page.status, codes(page)) == ("suspect", ["no_markup"])


async def test_a_fallback_that_reads_next_to_nothing_does_not_replace_a_long_reading(server, read):
    server.script, server.context_length = by_kind(page_reply(9000), block="<p>12</p>"), 3000
    page = await read()
    assert (page.status, len(page.text) > 1500) == ("truncated", True)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (div(LINE) * 2, "repeated_block"),
        (div(LINE, FIRST_LINE) + div("", SECOND_LINE, "Complex-Block"), "ink_not_read"),
    ],
)
async def test_a_block_that_comes_twice_or_an_empty_complex_one_is_flagged(server, read, reply, code):
    server.script = lambda seen: reply
    assert codes(await read()) == [code]


async def test_a_server_that_is_full_but_answering_is_not_an_outage(server, attached):
    server.script = lambda seen: Refuse(429) if server.running else Say(REPLY, pause=0.006)
    async with attached(outage_seconds=1) as read:
        assert [page.status for page in await asyncio.gather(read(), read())] == ["ok", "ok"]


@pytest.mark.parametrize("limits", [{"outage_seconds": 1}, {"page_seconds": 4}])
async def test_a_gateways_503_is_not_a_crash_and_keeps_what_was_read(server, attached, limits):
    async def bare(_request):
        return web.Response(status=503)

    async with attached() as warm_up:
        await warm_up(encode(text_page()))
    server.script, server.routes = lambda seen: Refuse(503) if seen.prefix else REPLY, {"/health": bare}
    async with attached(**limits) as read:
        with pytest.raises(ServerError) as failure:
            await read(max_tokens=700)
    page = failure.value.partial
    assert (failure.value.code, len(page.text) > 500) == ("server_unavailable", True)
    assert attempts(page, "finish_reason")[:2] == ["length", "unavailable"]


async def test_an_unreported_context_length_is_taken_from_the_error_message(server, attached):
    server.context_length, server.reports_context_length = 12_000, False
    async with attached() as read:
        pages = [await read(), await read()]
    assert [(page.status, page.diagnostics["context_tokens"]) for page in pages] == [("ok", 12_000)] * 2
    assert [seen.status for seen in server.seen] == [400, 200, 200]


async def test_attaching_leaves_no_connection_for_a_fork_to_inherit(server, attached):
    async with attached():
        connections = psutil.Process().net_connections()
    assert [one for one in connections if one.raddr and one.raddr.port == server.port] == []


@pytest.mark.parametrize("size", [(9000, 40), (40, 9000)])
async def test_a_very_thin_page_is_padded_and_its_boxes_stay_true(server, read, size):
    strip = Image.new("L", size, "white")
    strip.paste(0, (10, 10, 30, 30))
    server.script = lambda seen: div("7", "0 0 300 300")
    page = await read(encode(strip))
    assert [seen.status for seen in server.seen] == [200]
    assert sorted(page.blocks[0].bbox[2:]) == [27, 2700]
    server.script = lambda seen: div("7", "0 0 1000 1000")
    assert (await read(encode(strip))).blocks[0].bbox == (0, 0, *size)


async def test_confidences_do_not_depend_on_how_many_tokens_a_chunk_holds(server, read):
    server.script = lambda seen: Say(REPLY, logprob=lambda position: -(position % 7) / 10)
    confidences = []
    for server.tokens_per_chunk in (1, 16, 5000):
        confidences.append([block.confidence for block in (await read()).blocks])
    assert confidences[0] == confidences[1] == confidences[2] == [pytest.approx(0.75, abs=0.01)] * 3


@pytest.mark.parametrize(("owner", "alternatives"), [("vllm", 0), ("llamacpp", 1)])
async def test_only_a_server_that_needs_it_is_asked_for_an_alternative_token(server, read, owner, alternatives):
    server.owner = owner
    await read()
    assert server.seen[0].body["top_logprobs"] == alternatives
