import base64
import io

import pytest
from olmocr.prompts import PageResponse, build_no_anchoring_v4_yaml_prompt
from olmocr.train.front_matter import FrontMatterParser
from PIL import Image

from devstack.samples.files import difference
from devstack.samples.prose import prose
from pagefleet.ocr.engines.olmocr import adapter
from pagefleet.ocr.engines.served.loops import find_loop
from pagefleet.ocr.engines.served.page import Outcome
from tests.engines.conftest import LINES
from tests.served.conftest import attempts, codes
from tests.support.replies import REPLIES, front_matter

GOOD = front_matter()


def blocks(body):
    return [block for block, _ in adapter().parse_page(GOOD + body, 1, 1).blocks]


@pytest.mark.parametrize(
    "reply",
    [
        GOOD + "Some words",
        GOOD.rstrip(),
        GOOD.replace(": en", ": null").replace("True", "true") + "Words",
        front_matter(False, 90) + "Words",
        front_matter(False, 45) + "Words",
        GOOD.replace("is_table: False\n", "") + "Words",
        GOOD.replace("is_table", "extra: 1\nis_table") + "Words",
        "Words alone",
    ],
)
def test_front_matter_is_taken_as_olmocrs_own_parser_takes_it(reply):
    ours, parser = adapter().parse_page(reply, 1, 1), FrontMatterParser(PageResponse)
    fields, text = parser._extract_front_matter_and_text(reply)
    assert " ".join(block.text for block, _ in ours.blocks) == text
    try:
        theirs = vars(parser._parse_front_matter(fields, text))
    except ValueError:
        assert not ours.recognised
    else:
        assert ours.diagnostics["front_matter"] | {"natural_text": text or None} == theirs


@pytest.mark.parametrize(
    ("body", "label", "text"),
    [
        ("## The *title*", "SectionHeader", "The title"),
        ("12. The court finds\n13. It follows", "ListGroup", "12. The court finds\n13. It follows"),
        ("<table>\n<tr><td>a<b</td><td>\\(x_1\\)</td></tr>\n</table>", "Table", "a<b\tx_1"),
        ("| A | B |\n|---|---|\n| 1 | 2 |", "Table", "A\tB\n1\t2"),
        ("\\[\na_1 * b_2\n- c_3 * d < e\n\\]", "Equation", "a_1 * b_2 - c_3 * d < e"),
        ("Costs of $5 or $6, <name> and [1](a)", "Text", "Costs of $5 or $6, <name> and [1](a)"),
        *[(text, "Text", text) for text in ("1998.", "1. 2. 2019 hearing", "Size 2*3*4 cm", "> 5 mg")],
        ("- 250.00\n- Costs", "ListGroup", "- 250.00\nCosts"),
        ("| A |\n|---|\n| 1 | 2 |", "Text", "| A |\n|---|\n| 1 | 2 |"),
        ("| A |\n|---|\n| Rent<br>due | 9,999 |", "Text", "| A |\n|---|\n| Rent\ndue | 9,999 |"),
        ("| A | B |\n|---|---|\n| <b>1</b> | 2<br>3 |", "Table", "A\tB\n1\t2 3"),
        ("Size 2*3*4 m<sup>2</sup>", "Text", "Size 2*3*4 m2"),
        ("- $30 refund\n- € 5 more", "ListGroup", "- $30 refund\n- € 5 more"),
        ("<table><tr><td>$$</td><td>cheap</td><td>$$</td></tr></table>", "Table", "$$\tcheap\t$$"),
        ("[1]: Smith", "Text", "[1]: Smith"),
        ("<script>x</script>", "Text", "<script>x</script>"),
        ("![A seal](page_1_2_3_4.png)", "Picture", ""),
    ],
)
def test_markdown_becomes_blocks_with_no_box_and_no_word_lost(body, label, text):
    assert [(block.label, block.text, block.bbox) for block in blocks(body)] == [(label, text, None)]


def test_a_table_that_is_left_open_is_malformed():
    assert [adapter().parse_page(f"{GOOD}<table><tr><td>1{end}", 1, 1).malformed for end in ("", "</table>")] == [
        True,
        False,
    ]


def test_a_complete_retry_with_fewer_words_than_a_cut_off_reply_is_not_trusted():
    words = [f"{first}{second}" for first in "abcdefgh" for second in "abcdefgh"]
    cut, most, all_ = (Outcome(blocks(" ".join(words[:count]))) for count in (60, 40, 64))
    cut.fault = "cap"
    assert (most.lost_the_words_of(cut), all_.lost_the_words_of(cut)) == (True, False)


def test_a_reply_cut_inside_its_front_matter_has_no_text():
    assert all(not adapter().parse_page(GOOD[:end], 1, 1).blocks for end in range(3, len(GOOD)))


def test_a_less_than_sign_is_no_loop():
    assert find_loop(f"{GOOD}With p < 0.05 and a<b, {prose(4000)}") is None


def sent(seen):
    return Image.open(io.BytesIO(base64.b64decode(seen.body["messages"][0]["content"][1]["image_url"]["url"][22:])))


@pytest.mark.anyio
async def test_the_request_and_its_retries_are_olmocrs_own(read, server):
    server.script = lambda seen: REPLIES["olmocr"](*LINES)
    page = await read("olmocr", max_tokens=130, max_continuations=0)
    first = server.seen[0]
    assert first.body["messages"][0]["content"][0]["text"] == build_no_anchoring_v4_yaml_prompt()
    assert (first.size, "top_p" in first.body) == ((1288, 966), False)
    assert attempts(page, "temperature") == [0.1, 0.1, 0.2, 0.3, 0.5, 0.8, 0.9, 1.0]


@pytest.mark.anyio
async def test_the_rotations_that_the_model_asks_for_accumulate(read, server):
    replies = iter([front_matter(False, 90), front_matter(False, 180) + "Garbage", REPLIES["olmocr"](*LINES)])
    server.script = lambda seen: next(replies)
    page = await read("olmocr")
    assert (page.status, page.rotation, page.width, page.diagnostics["boxes"]) == ("ok", 90, 600, False)
    first, second, third = map(sent, server.seen)
    assert difference(first.transpose(Image.Transpose.ROTATE_90), second) < 0.1
    assert difference(first.transpose(Image.Transpose.ROTATE_270), third) < 0.1


@pytest.mark.anyio
async def test_a_page_that_is_never_upright_or_has_no_body_is_flagged(read, server):
    server.script = lambda seen: front_matter(False, 180) + LINES[0]
    page = await read("olmocr")
    assert (page.status, codes(page), page.text, len(server.seen)) == ("suspect", ["wrong_rotation"], LINES[0], 8)
    server.script = lambda seen: GOOD
    assert codes(await read("olmocr")) == ["no_text"]
