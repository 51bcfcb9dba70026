"""Small print on a large sheet is seen, read and cut into tiles along its gutters."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from devstack.samples.files import encode, full_page, grainy
from devstack.samples.sheets import A1, Printed, Sheet, newspaper, receipt
from pagefleet.documents.render import render
from pagefleet.ocr.engines import doctr
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.image.rendered_page import render_again, render_upright
from pagefleet.ocr.image.tiles import plan_tiles
from pagefleet.ocr.verdict import judge

NARROW = (700, 2384)  # As long as A1, with fewer pixels to analyse.


def tile_numbers(sheet, page, tiles, skew=0):
    """For each line, the tile that holds its start, and the one that holds its twentieth letter or its last."""
    owners, scale = Image.new("L", (page.width, page.height), 255), page.height / sheet.size[1]
    for number, tile in enumerate(tiles):
        ImageDraw.Draw(owners).polygon(tile.outline, number)
    owners = owners.rotate(-skew)
    return [
        owners.getpixel((scale * (line.x + letters * 0.4 * line.size), scale * (line.y - 0.3 * line.size)))
        for line in sheet.lines
        for letters in (0.5, min(20, len(line.text)))
    ]


def test_small_print_under_a_huge_headline_is_read():
    sheet = newspaper(2, 7, points=7, headline=200)
    page = judge(1, "paddle", read_page(sheet.pdf()))
    assert (page.status, page.text.split()) == ("ok", sheet.words)
    last, scale = sheet.lines[-1], page.width / A1[0]
    assert page.blocks[-1].lines[-1].bbox[::3] == pytest.approx((scale * last.x, scale * last.y), abs=12)


def test_one_small_line_does_not_leave_a_large_sheet_blank():
    file = Sheet(NARROW, [Printed("Printed for the registry of the court", 100, 2300, 5)]).pdf()
    assert judge(1, "paddle", read_page(file)).text == "Printed for the registry of the court"


def test_the_ink_check_sees_both_the_small_print_and_the_headline():
    sheet = newspaper(2, 20, size=NARROW, points=6, headline=55)
    page = render_upright(sheet.pdf(), 192)[1]
    below_headline = round(132 * page.height / NARROW[1])
    assert len(page.ink.lines_outside([(0, 0, page.width, below_headline)])) == 40
    assert page.ink.lines_outside([(0, below_headline, page.width, page.height)])


def test_a_very_long_page_is_rendered_larger_and_can_be_rendered_again():
    file = replace(receipt(30), size=(227, 14_000)).pdf()
    image, page = render_upright(file, 200)
    assert page.height > 1.5 * render(file, 200).image.height
    assert render_again(file, 200, page).tobytes() == image.tobytes()


def test_grain_a_halftone_and_dot_leaders_on_a_fine_scan_are_not_small_print():
    image = grainy(full_page().resize((2480, 3508)).point(lambda level: 0.9 * level), 20)
    image.paste(Image.linear_gradient("L").resize((900, 600)).convert("1"), (300, 2600))
    for x in range(1300, 2200, 14):
        ImageDraw.Draw(image).ellipse((x, 2800, x + 5, 2805), 0)
    page = render_upright(encode(image, "BMP"), 200)[1]
    assert (page.zoom, page.ink.large_print, plan_tiles(page)) == (1, None, [])


@pytest.mark.parametrize("skew", [0, 0.8])
def test_tiles_hold_whole_lines_in_reading_order(skew):
    sheet = newspaper(3, 150, size=NARROW, headline=70)
    scan = render(sheet.pdf(), 150).image.rotate(skew, Image.Resampling.BILINEAR, fillcolor=255)
    page = render_upright(encode(scan, "BMP"), 192)[1]
    tiles = plan_tiles(page)
    numbers = tile_numbers(sheet, page, tiles, skew)
    assert numbers == sorted(numbers)
    assert numbers[::2] == numbers[1::2]
    assert set(numbers) == set(range(len(tiles)))
    assert len(tiles) >= 6
    assert not any(tile.splits_text for tile in tiles)


def test_a_receipts_prices_stay_in_the_tile_of_their_items():
    sheet = receipt(200)
    page = render_upright(sheet.pdf(), 192)[1]
    numbers = tile_numbers(sheet, page, plan_tiles(page))
    assert numbers[::4] == numbers[2::4] == sorted(numbers[::4])
    assert 2 <= max(numbers) < 10


def test_a_table_too_wide_for_a_tile_is_marked_as_split():
    cells = [Printed("witness costs", 30 + 70 * x, 40 + 11 * y, 8) for y in range(20) for x in range(32)]
    tiles = plan_tiles(render_upright(Sheet((2384, 300), cells).pdf(), 192)[1])
    assert len(tiles) > 1
    assert all(tile.splits_text for tile in tiles)


def test_a_huge_headline_stays_in_one_tile():
    sheet = newspaper(2, 14, size=(2000, 900), points=6, headline=250)
    page = render_upright(sheet.pdf(), 192)[1]
    headline, *others = plan_tiles(page)
    assert headline.box[2] - headline.box[0] > 0.85 * page.width
    assert all(tile.box[1] > headline.box[3] for tile in others)


class BoxesTheInk:
    """In place of docTR's predictor: one word around all the ink of each image."""

    def parameters(self):
        yield SimpleNamespace(device=SimpleNamespace(type="cpu"))

    def __call__(self, images):
        ys, xs = np.nonzero(images[0][..., 0] < 128)
        geometry = np.array([(xs.min(), ys.min()), (xs.max(), ys.max())]) / images[0].shape[1::-1]
        line = SimpleNamespace(words=[SimpleNamespace(value="notice", confidence=1.0, geometry=geometry)])
        return SimpleNamespace(pages=[SimpleNamespace(blocks=[SimpleNamespace(lines=[line])])])


def test_doctr_reads_each_tile_and_gives_boxes_on_the_page(monkeypatch):
    monkeypatch.setattr(doctr, "predictor", lambda weights: BoxesTheInk())
    lines = [Printed("Printed for the registry of the court", x, y, 8) for x, y in ((50, 100), (300, 2200))]
    reading = doctr.read_page(None, Sheet(NARROW, lines).pdf())
    scale = reading.rendered.height / NARROW[1]
    corners = [edge / scale for block in reading.blocks for line in block.lines for edge in line.bbox[::3]]
    assert corners == pytest.approx([50, 100, 300, 2200], abs=4)
