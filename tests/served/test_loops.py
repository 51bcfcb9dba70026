"""Loops are stopped and retried. Pages that only look like loops are left alone."""

import json

import pytest

from devstack.samples.prose import page_reply, prose
from devstack.simulation.vllm import Say, div
from pagefleet.ocr.engines.served.loops import find_loop
from tests.served.conftest import attempts, codes
from tests.served.test_budgets import REPLY, by_kind

pytestmark = pytest.mark.anyio
START = page_reply(1200, "start")
OPEN = START + '<div data-bbox="0 0 1000 1000" data-label="Text">'

# What comes before the loop, its pieces, and the most tokens that it may waste.
LOOPS = {
    "a word": (OPEN, lambda _: "again ", 1200),
    "a letter": (OPEN, lambda _: "a", 1000),
    "whitespace": (OPEN, lambda _: "\n ", 1400),
    "dots": (OPEN, lambda _: ". ", 1400),
    "a block": (START, lambda _: div(f"<p>{prose(80, 1)}</p>"), 2200),
    "a long block": (START, lambda _: div(f"<p>{prose(900, 1)}</p>"), 4200),
    "a drifting box": (START, lambda n: div(f"<p>{prose(80, 1)}</p>", f"10 {n} 900 {n + 20}"), 2200),
    "a drifting count": (START, lambda n: div(f"<p>{n}. {prose(160, 1)}</p>"), 6500),
    "counting": (OPEN, lambda n: f"{n}, ", 1000),
    "counted articles": (OPEN, lambda n: f"<p>Article {n}.</p>", 2700),
    "empty cells": (OPEN + "<table><tr>", lambda _: "<td></td>", 2000),
    "a table row": (OPEN + "<table>", lambda _: "<tr><td>Total brought forward</td><td>1,250</td></tr>", 4500),
    "empty figures": (START, lambda n: div("<img/>", f"1 {n} 9 {n}", "Figure"), 9000),
}
LEGITIMATE = {
    "dot leaders": "".join(f"<p>{prose(30, n)} {'. ' * 60}{n}</p>" for n in range(40)),
    "form underscores": "".join(f"<p>{prose(12, n)}: {'_' * 90}</p>" for n in range(30)),
    "ruled lines to write on": "<p>Notes</p>" + f"{'_' * 100}<br/>" * 30,
    "an empty table": "<table><tr><th>Date</th></tr>" + f"<tr>{'<td></td>' * 12}</tr>" * 45 + "</table>",
    "a wide empty grid": "<table><tr><th>Name</th></tr>" + f"<tr>{'<td></td>' * 32}</tr>" * 30 + "</table>",
    "dotted lines": "<p>Notes " + f"{'.' * 120}\n" * 15 + "</p>",
    "a numbered form": "<table>" + "".join(f"<tr><td>{n}</td><td></td></tr>" for n in range(60)) + "</table>",
    "a table of zeros": "<table>" + "".join(f"<tr><td>{1950 + n}</td>{'<td>0,00</td>' * 8}</tr>" for n in range(50)),
    "a notice printed three times": f"<p>{prose(900, 1)}</p>" * 3,
    "a list of like entries": "".join(f"<li>Appeal {1000 + 37 * n}: dismissed with costs</li>" for n in range(60)),
}


@pytest.mark.parametrize(("before", "piece", "waste"), LOOPS.values(), ids=LOOPS)
async def test_a_loop_is_stopped_while_streaming_and_retried_at_a_higher_temperature(
    server, read, before, piece, waste
):
    server.script = lambda seen: REPLY if seen.temperature else Say(before, forever=piece)
    server.tokens_per_chunk = 20
    page = await read()
    assert (page.status, attempts(page, "finish_reason")) == ("ok", ["loop", "stop"])
    assert len(before) < attempts(page, "tokens")[0] < len(before) + waste
    assert (server.seen[1].temperature, server.seen[1].body["top_p"]) == (0.2, 0.95)


@pytest.mark.parametrize("html", LEGITIMATE.values(), ids=LEGITIMATE)
async def test_legitimate_repetition_is_not_a_loop_wherever_it_is_cut(server, read, html):
    reply = START + div(html)
    server.script, server.tokens_per_chunk = lambda seen: reply, 20
    assert ((await read()).status, server.kinds) == ("ok", ["page"])
    assert [end for end in range(0, len(reply), 53) if find_loop(reply[:end], cut=True) is not None] == []


async def test_a_loop_that_reaches_max_tokens_first_is_not_continued(server, read):
    server.script = lambda seen: REPLY if seen.temperature else Say(OPEN, forever=lambda _: "again ")
    page = await read(max_tokens=len(OPEN) + 350, max_continuations=5)
    assert (page.status, server.kinds, attempts(page, "fault")) == ("ok", ["page", "page"], ["loop", None])


async def test_a_page_that_loops_at_every_temperature_is_read_by_blocks(server, read):
    server.script = by_kind(Say(OPEN, forever=lambda _: "again "))
    page = await read()
    assert (page.status, server.kinds) == ("ok", ["page"] * 3 + ["layout", "block", "block"])
    assert [seen.temperature for seen in server.seen[:3]] == [0, 0.2, 0.4]
    assert "\\d" not in json.dumps(server.seen[3].body["response_format"])


async def test_a_page_that_always_loops_is_suspect_and_keeps_the_text_before_the_loop(server, read):
    server.script = by_kind(Say(OPEN, forever=lambda _: "echo "), block=Say("<p>Short ", forever=lambda _: "echo "))
    page = await read()
    assert (page.status, codes(page)) == ("suspect", ["loop"])
    assert page.blocks[0].html in START
    assert page.text.count("echo") <= 2
    assert "echo " * 50 in page.diagnostics["raw_replies"][0]


async def test_a_page_that_really_repeats_itself_passes_on_its_layouts_length_estimate(server, read):
    lines = "<p>I will not write on the walls of the court.</p>" * 40
    layout = json.dumps([{"label": "Text", "bbox": "0 0 1000 1000", "count": len(lines)}])
    server.script = by_kind(div(lines), layout, lines)
    page = await read()
    assert (page.status, page.text.count("I will not")) == ("ok", 40)


async def test_a_layout_that_loops_is_stopped(server, read):
    entry = '{"label": "Text", "bbox": "10 10 900 50", "count": 50},'
    server.script = by_kind("", Say("[", forever=lambda _: entry))
    page = await read()
    assert server.kinds[3:] == ["layout", "layout"]
    assert max(attempts(page, "tokens")) < 1000
