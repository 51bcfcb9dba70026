"""On well-formed replies, our blocks are those of surya's own predictor."""

import io
import json
import sys

import pytest
from PIL import Image

from devstack.simulation.vllm import div
from pagefleet.errors import UsageError
from pagefleet.ocr.engines import surya as engine
from tests.served.conftest import PAGE
from tests.served.test_budgets import by_kind

pytestmark = pytest.mark.anyio
BLOCKS = [
    ("Section-Header", "<h2>Sentenza n° 214</h2>"),
    ("Text", '<div data-bbox="1 2 3 4"><p>Città &amp; <b>provincia</b></p></div>'),
    ("Table", '<table><tr><td colspan="2">a</td></tr></table>'),
    ("Equation-Block", '<math display="block">x^2</math>'),
    ("Image", "<img/>"),
    ("Page-Footer", "<p>7</p>"),
]
BOX = "90 95 900 265"


class Manager:
    def __init__(self, replies):
        self.replies = replies

    def generate(self, items):
        from surya.inference.schema import BatchOutputItem

        return [BatchOutputItem(self.replies[item.prompt_type], 1, False, metadata=item.metadata) for item in items]


def theirs(replies):
    from surya.recognition import RecognitionPredictor

    (page,) = RecognitionPredictor(Manager(replies))([Image.open(io.BytesIO(PAGE)).convert("RGB")])
    return [(block.label, tuple(round(edge) for edge in block.bbox), block.html) for block in page.blocks]


def ours(page):
    return [(block.label, block.bbox, block.html) for block in page.blocks]


@pytest.mark.parametrize("form", ["{}", "```html\n{}\n```"])
@pytest.mark.parametrize("between", ["", "\n"])
async def test_whole_page(server, read, form, between):
    label_first = f'<div data-label="Text" data-bbox="{BOX}">Either order</div>'
    reply = form.format(between.join([*(div(html, BOX, label) for label, html in BLOCKS), label_first]))
    server.script = lambda seen: reply
    page = await read()
    assert (page.status, len(page.blocks)) == ("ok", 7)
    assert ours(page) == theirs({"high_accuracy_bbox": reply})


async def test_block_mode(server, read):
    layout = json.dumps(
        [{"label": label, "bbox": f"{80 + 2 * n} 95 900 265", "count": 50} for n, (label, _) in enumerate(BLOCKS)]
    )
    server.script = by_kind("", layout, "<p>A block</p>")
    page = await read()
    assert (page.status, len(page.blocks)) == ("ok", 6)
    assert ours(page) == theirs({"high_accuracy_bbox": "", "layout": layout, "block": "<p>A block</p>"})


def test_the_image_is_fitted_as_surya_fits_it():
    from surya.inference.util import scale_to_fit

    image = Image.open(io.BytesIO(PAGE))
    assert engine.fit(image).tobytes() == scale_to_fit(image).tobytes()


def test_a_function_missing_from_the_installed_surya_is_named(monkeypatch):
    engine.adapter()
    monkeypatch.delattr(sys.modules["surya.inference.parsers"], "parse_layout")
    engine._surya.cache_clear()
    with pytest.raises(UsageError, match=r"lacks surya\.inference\.parsers\.parse_layout"):
        engine.adapter()
