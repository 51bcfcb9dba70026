"""Token budgets: max_tokens, continuations and the context length."""

import asyncio
import json
import math

import pytest

from devstack.samples.files import encode, text_page
from devstack.samples.prose import page_reply, prose
from devstack.simulation.vllm import Say, div
from pagefleet.text.markup import html_to_text
from tests.served.conftest import LINE, attempts, codes

pytestmark = pytest.mark.anyio
REPLY = page_reply(1500)
BLOCK = f"<p>{prose(300)}</p>"
LAYOUT = json.dumps([{"label": "Text", "bbox": f"0 {top} 1000 {top + 95}", "count": 300} for top in (85, 185)])


def words(text):
    return text.split()


def by_kind(page, layout=LAYOUT, block=BLOCK):
    return lambda seen: {"page": page, "layout": layout, "block": block}[seen.kind]


async def test_an_ordinary_page_takes_one_request_in_suryas_format(server, read):
    from surya.inference.prompts import HIGH_ACCURACY_BBOX_PROMPT

    server.script = lambda seen: REPLY
    page = await read()
    (seen,) = server.seen
    assert (page.status, words(page.text)) == ("ok", words(html_to_text(REPLY)))
    assert seen.body["messages"][0]["content"][1]["text"] == HIGH_ACCURACY_BBOX_PROMPT
    assert (seen.body["max_tokens"], seen.temperature, seen.body["top_p"], seen.size) == (12288, 0, 0.1, (812, 588))
    (attempt,) = page.diagnostics["model_attempts"]
    assert (attempt["prompt_tokens"], attempt["tokens"], attempt["finish_reason"]) == (seen.prompt_tokens, 1501, "stop")
    assert "raw_replies" not in page.diagnostics


@pytest.mark.parametrize("max_tokens", [7, 37, 64, 500, 1499, 1500])
async def test_a_continued_reply_equals_the_uncut_one(server, read, max_tokens):
    server.script, server.tokens_per_chunk = lambda seen: REPLY, 50
    whole, pieces = await read(), await read(max_tokens=max_tokens, max_continuations=400)
    assert (pieces.status, pieces.blocks) == ("ok", whole.blocks)
    assert attempts(pieces, "kind")[:2] == ["page", "continuation"]
    assert {seen.status for seen in server.seen} == {200}


@pytest.mark.parametrize("continuations", [0, 2])
async def test_what_stays_cut_off_is_truncated_and_says_what_to_raise(server, read, continuations):
    server.script = lambda seen: REPLY
    page = await read(max_tokens=200, max_continuations=continuations)
    assert (page.status, codes(page), len(server.seen)) == ("truncated", ["cut_off"], continuations + 1)
    assert page.text
    assert " ".join(words(html_to_text(REPLY))).startswith(" ".join(words(page.text)))
    assert "not an unreadable page" in page.reasons[0].message
    assert "Raise max_tokens" in page.reasons[0].message
    expected = {"tokens": 200 * (continuations + 1), "cap": 200, "truncated": True, "limited_by": "cap"}
    assert expected.items() <= page.diagnostics.items()


def test_a_reply_cut_at_any_character_leaks_no_markup_and_loses_no_text():
    from pagefleet.ocr.engines.surya import adapter

    reply = (
        div("<p>14.400,00 euro</p>") + "\n" + div("<div><table><tr><td>annui</td></tr></table></div>", label="Table")
    )
    for end in range(len(reply) + 1):
        text = "".join(block.text for block, _ in adapter().parse_page(reply[:end], 100, 100).blocks)
        assert "14.400,00 euroannui".startswith(text)
        assert len(text) >= min(14, end - reply.index("14.")) - 1


async def test_a_restarted_reply_is_not_taken_for_a_continuation(server, read):
    server.script, server.ignores_continuation = lambda seen: REPLY, True
    page = await read(max_tokens=300)
    assert (page.status, len(page.blocks), len(server.seen)) == ("truncated", 1, 2)
    assert "began it again" in page.reasons[0].message


@pytest.mark.parametrize("limit", ["served", "requested"])
async def test_a_page_that_fills_the_context_is_read_by_blocks_without_a_400(server, read, limit):
    server.script, server.context_length = by_kind(REPLY), 1800 if limit == "served" else 18_432
    page = await read(context_tokens=1800 if limit == "requested" else 99_999)
    assert (page.status, len(page.blocks), server.kinds[-3:]) == ("ok", 2, ["layout", "block", "block"])
    assert all(seen.status == 200 and seen.prompt_tokens + seen.body["max_tokens"] <= 1800 for seen in server.seen)
    assert (page.diagnostics["context_tokens"], page.diagnostics["served_context_tokens"]) == (
        1800,
        server.context_length,
    )


async def test_where_blocks_fail_a_smaller_image_makes_room(server, read):
    server.script, server.context_length = by_kind(REPLY, layout="I cannot."), 2000
    page = await read()
    assert (page.status, attempts(page, "kind")[-1]) == ("ok", "smaller_page")
    assert server.seen[-1].size < server.seen[0].size


async def test_an_image_that_exceeds_the_context_length_is_never_sent(server, read):
    server.script, server.context_length = by_kind(REPLY), 3000
    page = await read(encode(text_page(LINE, LINE, size=(2000, 2800))))
    assert (page.status, server.kinds) == ("ok", ["layout", "block", "block"])


@pytest.mark.parametrize(("context_tokens", "setting"), [(None, "ctx"), (1200, "context_tokens")])
async def test_a_page_that_no_strategy_fits_into_the_context_is_truncated(server, read, context_tokens, setting):
    server.script, server.context_length = by_kind(page_reply(5000), block=f"<p>{prose(5000)}</p>"), 1500
    page = await read(context_tokens=context_tokens)
    assert (page.status, page.diagnostics["limited_by"]) == ("truncated", "window")
    assert setting in page.reasons[0].message
    assert page.text
    assert {seen.status for seen in server.seen} == {200}


async def test_the_context_length_is_fetched_once_and_defaults_to_the_configured_one(server, attached):
    server.context_length = 9000
    async with attached(ctx=20_000) as read:
        assert [(await read()).diagnostics["context_tokens"] for _ in range(3)] == [9000] * 3
    assert server.paths.count("/v1/models") == 1
    server.reports_context_length = False
    async with attached(ctx=8000) as read:
        assert (await read()).diagnostics["context_tokens"] == 8000


async def test_64_pages_in_flight_each_keep_their_own_budget_tokens_and_verdict(server, attached):
    """A page is known to the server by its width. Every fourth loops, and so goes through block mode."""

    def width(number):
        return 28 * (30 + number)

    everyone_is_here = asyncio.Event()

    async def wait_for_all(_request):
        if server.paths.count("/v1/chat/completions") >= 64:
            everyone_is_here.set()
        await asyncio.wait_for(everyone_is_here.wait(), 300)

    def script(seen):
        number = seen.body["max_tokens"] - 1000
        if seen.kind == "page":
            assert seen.size[0] == width(number)
        text = by_kind(page_reply(1500, number), block=f"<p>{prose(300, number)}</p>")(seen)
        if seen.kind == "page" and number % 4 == 0:
            return Say("", forever=lambda _: div("<p>Once more and once again, with no end in sight.</p>"))
        return Say(text, logprob=lambda _: -number / 100)

    server.script, server.tokens_per_chunk = script, 50
    server.routes["/v1/chat/completions"] = wait_for_all
    async with attached(fleet={"pages_per_worker": 64}) as read:
        pages = await asyncio.gather(
            *(
                read(
                    encode(text_page(LINE, LINE, size=(width(n), 588))),
                    max_tokens=1000 + n,
                    max_continuations=n % 2,
                    context_tokens=9000 + n,
                )
                for n in range(64)
            )
        )
    for number, page in enumerate(pages):
        own = [seen for seen in server.seen if seen.body["max_tokens"] == 1000 + number]
        assert page.status == ("ok" if number % 2 or number % 4 == 0 else "truncated")
        assert attempts(page, "max_tokens") == [1000 + number] * len(own)
        assert (page.diagnostics["cap"], page.diagnostics["context_tokens"]) == (1000 + number, 9000 + number)
        assert {block.confidence for block in page.blocks} == {round(math.exp(-number / 100), 4)}
        if number % 4:
            assert page.diagnostics["tokens"] == sum(seen.sent for seen in own)
            assert page.blocks[0].html in page_reply(1500, number)
        else:
            assert page.blocks[0].text == prose(300, number)
