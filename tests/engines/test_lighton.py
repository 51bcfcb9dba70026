"""LightOnOCR's request and its reply format."""

import re

import pytest

from devstack.samples.files import encode, full_page
from devstack.samples.replies import grounded
from pagefleet.ocr.engines.lighton import adapter, fit
from tests.verification.conftest import PAGE, TRUE

REPLY = (
    grounded("12", "480 20 520 40", "page_number")
    + grounded("## Costs", "100 60 900 90", "title")
    + "![text](100,100,480,200)\nThe appeal\nis **upheld** and\n\n"
    + grounded("costs follow.", "520 100 900 200", "text+")
    + grounded("A round seal.", "100 300 300 400", "image")
    + grounded("<table><tr><td>1998</td><td>40</td></tr></table>", "400 300 900 400", "chart")
    + grounded("Approved", "100 500 300 550", "stamp")
    + grounded("13", "480 950 520 970", "page_number")
)


def parsed(reply):
    page = adapter().parse_page(reply, 2000, 1000)
    return [block for block, _ in page.blocks], page


def test_a_marker_gives_its_block_a_label_and_a_box_and_a_description_is_not_text():
    blocks, page = parsed(REPLY)
    assert [(block.label, block.bbox, block.text, block.description) for block in blocks] == [
        ("PageHeader", (960, 20, 1040, 40), "12", None),
        ("SectionHeader", (200, 60, 1800, 90), "Costs", None),
        ("Text", (200, 100, 960, 200), "The appeal\nis upheld and", None),
        ("Text", (1040, 100, 1800, 200), "costs follow.", None),
        ("Picture", (200, 300, 600, 400), "", "A round seal."),
        ("Figure", (800, 300, 1800, 400), "", "1998\t40"),
        ("Text", (200, 500, 600, 550), "Approved", None),
        ("PageFooter", (960, 950, 1040, 970), "13", None),
    ]
    assert (page.recognised, page.malformed) == (True, False)


@pytest.mark.parametrize("form", ["\n{}", "<think>\n\n</think>\n\n{}", "</think>{}", "{}<|im_end|>"])
def test_the_chat_templates_tokens_are_not_text(form):
    blocks, page = parsed(form.format(REPLY))
    assert (blocks, page.malformed) == (parsed(REPLY)[0], False)


def test_a_reply_that_is_cut_anywhere_shows_no_marker_as_text():
    reply = REPLY.replace("**", "")
    whole = "\n".join(block.text for block in parsed(reply)[0] if block.text)
    for end in range(2, len(reply)):
        assert whole.startswith("\n".join(block.text for block in parsed(reply[:end])[0] if block.text)), reply[:end]


@pytest.mark.parametrize(
    "broken",
    [
        "Kept\n\n",
        grounded("Kept", "1 2 3"),
        grounded("Kept", "900 2 100 4"),
        grounded("<table><tr><td>Kept", label="table"),
        grounded("<table><tr><td>Kept</td></tr></table>", label="image"),
    ],
)
def test_a_broken_block_keeps_its_text_and_is_flagged(broken):
    blocks, page = parsed(broken + grounded("Next"))
    assert ([block.text for block in blocks], page.malformed) == (["Kept", "Next"], True)


@pytest.mark.parametrize(
    ("label", "content", "text"),
    [
        ("table", "<table>\n  <tr><td>\\$5</td>\n\n    <td>$6</td></tr>\n\n</table>", "$5\t$6"),
        ("table", "<table><tr><td>$x_1$</td><td>a<b</td></tr></table>", "x_1\ta<b"),
        ("formula", "$$\na_1 * b_2\n- c_3 * d\n$$", "a_1 * b_2 - c_3 * d"),
        ("formula", r"\frac{a_1}{b} < c_2", r"\frac{a_1}{b} < c_2"),
        ("code", "if a<b:\n    echo $a$ *c*", "if a<b:\n    echo $a$ *c*"),
        ("code", "```sh\necho $a$\n```", "echo $a$"),
        ("table", "<table><tr><td>$$</td><td>cheap</td><td>$$</td></tr></table>", "$$\tcheap\t$$"),
        ("table", "<table><tr><td><div>12</div><div>34</div></td><td>5</td></tr></table>", "12 34\t5"),
        ("text", "<div>Total 12</div><div>34 boxes</div>", "Total 12\n34 boxes"),
        ("list", "- $30 refund\n- \\$5 more", "- $30 refund\n- $5 more"),
        ("list", "- One\n- Two", "One\nTwo"),
        ("list", "12. One\n13. Two", "12. One\n13. Two"),
        ("text", '<div style="text-align: center">Order</div>', "Order"),
        *[("footnote", text, text) for text in ("* See page 4", "* * *", "- Bonjour, dit-il.", "1998.", "Size 2*3*4")],
    ],
)
def test_markdown_becomes_text_with_no_sign_lost(label, content, text):
    (block,), page = parsed(grounded(content, label=label))
    assert (block.text, page.malformed) == (text, False)


@pytest.mark.parametrize("sign", ["$", r"\$"])
@pytest.mark.parametrize(
    "text",
    [
        "From $5 to $6",
        "$5-$6 or $ 7 - $ 8",
        "5$ et 6$, soit 5$/6$",
        "US$5 or HK$ and US$/HK$",
        "Price ($) and cost ($)",
        "$5 for item_a, $6",
        "Pay $____ now and $____ later",
        "$5 each, plus tax in US$",
        "$1,000,$2,000,$.50",
    ],
)
def test_an_amount_keeps_its_dollar_sign(sign, text):
    (block,), _ = parsed(grounded(text.replace("$", sign)))
    assert (block.text, "<math" in block.html) == (text, False)


@pytest.mark.parametrize("signs", ["$ $", r"\$ \$", r"\$ $"])
@pytest.mark.parametrize("formula", ["x", "a_1 * b_2 * c", "f(x) = 2", r"\alpha \in [0, T)", r"n \text{ is odd}", "5"])
def test_a_formula_is_marked_even_beside_an_amount(signs, formula):
    opening, closing = signs.split()
    (block,), _ = parsed(grounded(f"For $40, let {opening}{formula}{closing} hold."))
    assert (block.text, re.findall("<math>(.*?)</math>", block.html)) == (f"For $40, let {formula} hold.", [formula])


@pytest.mark.anyio
async def test_the_request_is_the_one_that_its_maker_sends(read, server):
    server.script = lambda seen: grounded("Words")
    await read("lighton", encode(full_page().resize((2200, 3000))))
    body, size = server.seen[0].body, server.seen[0].size
    assert [part.get("text") for part in body["messages"][0]["content"]] == [None, "grounding"]
    assert (body["temperature"], body["top_p"], body["chat_template_kwargs"]) == (0.1, 1, {"enable_thinking": False})
    assert (max(size), fit(full_page().resize((600, 800))).size) == (2048, (600, 800))


@pytest.mark.anyio
async def test_a_disputed_block_is_read_again_as_a_crop(read, server):
    replies = iter([grounded(TRUE.replace("4,250", "4,750"), "90 240 900 640"), grounded(TRUE)])
    server.script = lambda seen: next(replies)
    page = await read("lighton", PAGE, verify="full")
    assert (page.status, page.text, page.diagnostics["settled"][0]["code"]) == ("ok", TRUE, "number_differs")
