import pytest
from chandra.model.util import scale_to_fit
from chandra.output import parse_layout
from chandra.prompts import PROMPT_MAPPING
from PIL import Image

from devstack.samples.files import A4, encode, text_page
from devstack.simulation.vllm import div
from pagefleet.ocr.engines.chandra import adapter
from pagefleet.text.markup import html_to_text
from tests.engines.conftest import LINES

REPLY = "\n".join(
    [
        div("<p>Reports</p>", "90 20 400 40", "Page-Header"),
        '<div data-label="Section-Header" data-bbox="90 60 910 95"><h2>Città &amp; Co.</h2></div>',
        div('<div data-bbox="90 100 500 150"><p>Nested</p></div><math>a &lt; b</math>', "90 100 910 300"),
        div("<table><tr><td colspan=2>1</td></tr></table>", "0 310 1000 1000", "Table"),
        div('<math display="block">x^2</math>', "90 700 910 750", "Equation-Block"),
    ]
)


def test_our_blocks_are_those_of_chandras_own_parser():
    ours = [block for block, _ in adapter().parse_page(REPLY, *A4).blocks]
    theirs = parse_layout(REPLY, Image.new("L", A4))
    assert [block.label for block in ours] == ["PageHeader", "SectionHeader", "Text", "Table", "Equation"]
    for one, other in zip(ours, theirs, strict=True):
        assert (one.text, "data-bbox" in one.html) == (html_to_text(other.content), False)
        assert one.bbox == pytest.approx(other.bbox, abs=1)


@pytest.mark.parametrize("box", ["1 2 3", "a b c d", "900 0 100 50"])
def test_an_invalid_box_becomes_none_and_not_a_corner(box):
    page = adapter().parse_page(div("Kept", box), *A4)
    assert (page.malformed, page.blocks[0][0].bbox, page.blocks[0][0].text) == (True, None, "Kept")


@pytest.mark.parametrize("html", ['<img alt="A seal"/>', '<img alt="Seal"/><p>A seal</p>'])
def test_a_pictures_description_is_not_the_pages_text(html):
    ((block, _),) = adapter().parse_page(div(html, label="Image"), *A4).blocks
    assert (block.label, block.text, block.description) == ("Picture", "", "A seal")


@pytest.mark.anyio
async def test_the_request_and_its_retries_are_chandras_own(read, server):
    server.script = lambda seen: ""
    await read("chandra", encode(text_page(*LINES, size=A4)))
    image, prompt = server.seen[0].body["messages"][0]["content"]
    assert (image["type"], prompt["text"]) == ("image_url", PROMPT_MAPPING["ocr_layout"])
    assert (server.seen[0].size, server.seen[0].body["max_tokens"]) == (scale_to_fit(Image.new("L", A4)).size, 12_384)
    retries = [(pytest.approx(min(0.2 * retry, 0.8)), 0.95) for retry in range(1, 7)]
    assert [(seen.temperature, seen.body["top_p"]) for seen in server.seen] == [(0, 0.1), *retries]
