"""A served model reads a large page in tiles."""

import base64
import io
from html import escape

import numpy as np
import pytest
from PIL import Image, ImageFilter

from devstack.samples.files import encode, full_page
from devstack.samples.prose import prose
from devstack.samples.replies import div
from devstack.samples.sheets import Printed, Sheet
from devstack.simulation.vllm import Refuse, Say
from tests.served.conftest import attempts, codes
from tests.support.replies import front_matter

pytestmark = pytest.mark.anyio

# The notices differ in their number of lines, which is how the fake model tells them apart.
NOTICES = (
    ("The harbour trust met on the first Monday", "of the month to review the eastern quay"),
    ("Tenders close on the ninth of April at noon", "and must be sent to the clerk in writing", "with two references"),
)
TOPS = (100, 2200)
SHEET = Sheet(
    (400, 2384),
    [
        Printed(line, 60, top + 11 * row, 8)
        for top, lines in zip(TOPS, NOTICES, strict=True)
        for row, line in enumerate(lines)
    ],
).pdf()


def notice_in(seen):
    (url,) = (part["image_url"]["url"] for part in seen.body["messages"][0]["content"] if "image_url" in part)
    inked = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))).min(axis=1) < 128
    return int((inked[1:] > inked[:-1]).sum()) - 2


def reply(seen, label="Text"):
    return div(f"<p>{escape(' '.join(NOTICES[notice_in(seen)]))}</p>", "0 0 1000 1000", label)


@pytest.mark.parametrize("verify", ["full", "quick"])
async def test_the_tiles_are_joined_in_page_coordinates_and_verified(server, read, verify):
    server.script = reply
    page = await read(SHEET, verify=verify)
    assert (page.status, [block.text for block in page.blocks]) == ("ok", [" ".join(lines) for lines in NOTICES])
    assert [block.bbox[1] * 2384 / page.height for block in page.blocks] == pytest.approx(TOPS, abs=20)
    assert (sorted(attempts(page, "tile")), page.verification.mode) == ([1, 2], verify)


async def test_a_page_that_was_enlarged_is_verified_at_that_size(server, read):
    lines = [Printed(line, 60, 9000 + 11 * row, 8) for row, line in enumerate(NOTICES[1])]
    server.script = lambda seen: reply(seen).replace("ninth", "twentieth")
    page = await read(Sheet((300, 14_000), lines).pdf(), verify="full")
    assert page.height > 16_000
    assert [one.second_text for reason in page.reasons for one in reason.disagreements] == ["ninth"]


async def test_a_tile_that_fails_is_named_and_the_others_are_kept(server, read):
    server.script = lambda seen: "" if notice_in(seen) else reply(seen)
    page = await read(SHEET)
    assert (page.status, page.text, codes(page)[0]) == ("suspect", " ".join(NOTICES[0]), "empty_reply")
    assert [list(place) for place in page.reasons[0].places] == page.diagnostics["tiles"][1:]


async def test_a_tile_that_is_cut_off_truncates_the_page(server, read):
    server.script = lambda seen: Say(div(f"<p>{prose(900)}</p>")) if notice_in(seen) else reply(seen)
    page = await read(SHEET, max_tokens=400, max_continuations=0)
    assert (page.status, page.blocks[0].text) == ("truncated", " ".join(NOTICES[0]))


async def test_a_server_error_on_one_tile_fails_the_page(server, read, monkeypatch):
    monkeypatch.setattr("pagefleet.ocr.engines.served.generation._PAUSES_AFTER_ERRORS", ())
    server.script = lambda seen: Refuse(500) if notice_in(seen) else reply(seen)
    page = await read(SHEET)
    assert (page.status, codes(page)) == ("failed", ["server_error"])


async def test_a_tiles_first_line_is_a_header_only_at_the_top_of_the_page(server, read):
    middle = [Printed(line, 60, 1200 + 11 * row, 8) for row, line in enumerate(NOTICES[1])]
    ends = [Printed(line, 60, top + 11 * row, 8) for top in TOPS for row, line in enumerate(NOTICES[0])]
    server.script = lambda seen: reply(seen, "Page-Header")
    page = await read(Sheet((400, 2384), middle + ends).pdf())
    assert [block.label for block in page.blocks][:2] == ["PageHeader", "Text"]


async def test_a_model_without_boxes_can_ask_for_one_tile_to_be_rotated(server, read):
    def script(seen):
        if seen.size[1] > seen.size[0]:
            return front_matter() + "Read on its side"
        return front_matter(valid=False, correction=90) if notice_in(seen) else front_matter() + "Read upright"

    server.script = script
    page = await read(SHEET, model={"engine": "olmocr"})
    assert (page.text, page.rotation) == ("Read upright\n\nRead on its side", 0)


async def test_blurred_words_flag_the_page_whatever_the_model_says(server, read):
    image, words = full_page().crop((100, 150, 1450, 600)), (400, 180, 800, 218)
    server.script = lambda seen: div(f"<p>{prose(700)}</p>")
    assert (await read(encode(image))).status == "ok"
    image.paste(image.filter(ImageFilter.GaussianBlur(5)).crop(words), words[:2])
    assert codes(await read(encode(image))) == ["smudged"]
