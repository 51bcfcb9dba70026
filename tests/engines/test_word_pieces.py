"""Continuations, the loop guard, accent repair and tiles, for models whose tokens have several characters."""

import json

import pytest

from devstack.samples.prose import prose
from devstack.samples.replies import compact, grounded
from devstack.simulation.vllm import Say
from pagefleet.ocr.engines.served.accents import Vocabulary, as_misdecoded
from pagefleet.ocr.engines.served.generation import Completion
from pagefleet.ocr.engines.served.loops import find_loop
from pagefleet.ocr.engines.served.stream import Token
from tests.engines.conftest import LINES
from tests.served.conftest import attempts, codes
from tests.served.test_budgets import by_kind
from tests.served.test_tiles import NOTICES, SHEET, notice_in
from tests.support.replies import REPLIES, SUCCESSORS
from tests.support.word_pieces import TOKEN, WordPieceVllm

pytestmark = pytest.mark.anyio
BLOCK = {
    "surya-2.5": lambda text, box="0 0 1000 1000": compact(f"<p>{text}</p>", box),
    "lighton": grounded,
}
PICTURE = {"surya-2.5": lambda box: compact("<img/>", box, "Image"), "lighton": lambda box: grounded("", box, "image")}
BOTH = pytest.mark.parametrize("model", BLOCK)


@pytest.fixture
def server():
    with WordPieceVllm() as server:
        yield server


@BOTH
@pytest.mark.parametrize(("max_tokens", "logprobs"), [(3, True), (5, True), (7, True), (11, False)])
async def test_a_reply_is_the_same_wherever_it_was_continued(read, server, model, max_tokens, logprobs):
    reply = BLOCK[model]("It is upheld.", "0 0 1000 500") + BLOCK[model]("Costs follow.", "0 100 999 900")
    server.script, server.gives_logprobs = lambda seen: reply, logprobs
    whole, continued = await read(model), await read(model, max_tokens=max_tokens, max_continuations=20)
    assert (continued.blocks, codes(continued)) == (whole.blocks, codes(whole))
    assert (whole.text, attempts(continued, "kind")[1]) == ("It is upheld.\n\nCosts follow.", "continuation")


@BOTH
async def test_a_server_that_starts_again_is_noticed_though_the_first_box_has_moved(read, server, model):
    server.ignores_continuation = True
    server.script = lambda seen: BLOCK[model](prose(900), f"0 {8 + len(server.seen)} 1000 1000")
    page = await read(model, max_tokens=100)
    assert (page.status, attempts(page, "fault")) == ("truncated", [None, "restarted"])
    assert prose(900).startswith(page.text)


@BOTH
async def test_a_block_that_begins_as_the_first_did_is_no_restart(read, server, model):
    first, second = (BLOCK[model](" ".join(LINES), box) for box in ("0 0 1000 500", "0 10 1000 1000"))
    server.script = lambda seen: first + second
    page = await read(model, max_tokens=len(TOKEN.findall(first)))
    assert (len(page.blocks), attempts(page, "kind")[1]) == (2, "continuation")


@BOTH
@pytest.mark.parametrize("kind", ["short text", "pictures"])
async def test_a_loop_is_stopped_though_its_boxes_change(read, server, model, kind):
    def piece(number):
        box = " ".join(str(number * step % 1000) for step in (7, 37, 91, 53))
        return BLOCK[model]("No.", box) if kind == "short text" else PICTURE[model](box)

    good = REPLIES[model](*LINES)
    server.script = lambda seen: Say(good, forever=piece) if len(server.seen) == 1 else good
    server.tokens_per_chunk = 50
    page = await read(model)
    assert (page.status, attempts(page, "finish_reason")) == ("ok", ["loop", "stop"])
    assert attempts(page, "tokens")[0] < 6000


@BOTH
def test_many_small_blocks_are_no_loop_wherever_the_reply_is_cut(model):
    boxes = [f"100 {100 + 10 * row} 900 {108 + 10 * row}" for row in range(80)]
    numbered = "".join(BLOCK[model](str(row * row), box) for row, box in enumerate(boxes))
    reply = numbered + "".join(map(PICTURE[model], boxes))
    assert [end for end in range(0, len(reply), 29) if find_loop(reply[:end], cut=True) is not None] == []


def test_a_loop_is_cut_at_its_first_character_and_not_at_a_tokens_edge():
    completion = Completion([Token("It ends", -0.1), Token(". again", -0.2), Token(" again", -0.3)])
    completion.truncate(9)
    assert completion.tokens == [Token("It ends", -0.1), Token(". ", -0.2)]


@pytest.mark.parametrize("max_tokens", [0, 400])
async def test_a_layouts_length_estimate_counts_tokens(read, server, max_tokens):
    lines = "<p>I will not write on the walls of the court.</p>" * 40
    layout = json.dumps([{"label": "Text", "bbox": "0 0 1000 1000", "count": len(TOKEN.findall(lines))}])
    server.script, server.tokens_per_chunk = by_kind(compact(lines), layout, lines), 20
    page = await read("surya-2.5", max_tokens=max_tokens)
    assert (page.status, page.text.count("I will not")) == ("ok", 40)


def test_our_model_of_the_damage_matches_a_byte_level_decoder_token_by_token():
    decoders = pytest.importorskip("tokenizers.decoders")
    tokens = ["La", " cit", "tà", " è", "É»", " là", "č", "à–", "ü"]
    assert as_misdecoded(tokens) == decoders.ByteLevel().decode(tokens) == "La citt\ufffd è\u027b là\rà–\ufffd"
    assert Vocabulary(dict(enumerate(tokens))).repair(as_misdecoded(tokens), range(len(tokens))) == tokens


async def test_accents_are_recovered_inside_word_pieces(read, server, tmp_path, monkeypatch):
    text = "La città è là, CAFÉ» già"  # The pieces that begin with a space come through undamaged.
    reply = BLOCK["surya-2.5"](text)
    monkeypatch.setitem(SUCCESSORS["surya-2.5"], "weights", str(server.write_vocabulary(tmp_path, reply)))
    server.script, server.bad_tokenizer = lambda seen: reply, True
    page = await read("surya-2.5")
    assert (page.text, codes(page), page.diagnostics["accents_repaired"]) == (text, ["damaged_prompt"], 2)


async def test_a_tokenizer_that_counts_fewer_tokens_than_characters_is_not_the_wrong_one(read, server):
    from aiohttp import web

    async def two(_request):
        return web.json_response({"count": 2})

    server.script, server.routes["/tokenize"] = lambda seen: REPLIES["surya-2.5"](*LINES), two
    assert (await read("surya-2.5")).status == "ok"


@BOTH
async def test_a_large_page_is_read_in_tiles_and_verified(read, server, model):
    server.script = lambda seen: BLOCK[model](" ".join(NOTICES[notice_in(seen)]))
    page = await read(model, SHEET, verify="full")
    assert (page.status, [block.text for block in page.blocks]) == ("ok", list(map(" ".join, NOTICES)))
    assert [list(block.bbox) for block in page.blocks] == page.diagnostics["tiles"]
    assert page.verification.coverage > 0.9
