import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from pagefleet.ink import measure_ink
from tests.support.files import sheet

A4 = (1654, 2339)
LINE = "The appeal is upheld and the order is set aside"


def grainy(image, strength):
    grain = np.random.default_rng(0).normal(0, strength, image.size[::-1])
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("paper", [255, 200, 120])
@pytest.mark.parametrize("grain", [0, 12])
def test_empty_paper_of_any_shade_is_blank(paper, grain):
    assert measure_ink(grainy(sheet(size=A4, paper=paper), grain)).blank


@pytest.mark.parametrize(
    "image",
    [
        sheet("7", size=A4),
        sheet(LINE, size=A4, ink=205),
        sheet(LINE, paper=0, ink=255),
        grainy(sheet(LINE, ink=150), 12),
    ],
    ids=["a page number", "a faint line", "white on black", "grainy"],
)
def test_the_least_print_is_not_blank(image):
    assert not measure_ink(image).blank


def test_a_black_page_is_not_taken_for_empty_paper():
    assert not measure_ink(sheet(paper=0)).blank


def test_print_outside_the_boxes_is_found_but_a_rule_is_not():
    image = sheet(LINE, LINE)
    ImageDraw.Draw(image).line((80, 400, 700, 400), 0, 3)
    ink = measure_ink(image)
    ((left, top, _, bottom),) = ink.lines_outside([(70, 55, 790, 95)])
    assert 75 < left < 90
    assert 115 < top < bottom < 160
    assert ink.lines_outside([(70, 55, 790, 160)]) == []
    assert ink.could_hold((70, 55, 790, 95), 200)
    assert not ink.could_hold((70, 200, 790, 300), 1)
    assert not measure_ink(sheet("7")).could_hold((0, 0, 800, 600), 200)


def test_a_speck_is_no_print():
    image = sheet(size=A4)
    ImageDraw.Draw(image).ellipse((500, 700, 510, 703), 0)
    assert len(measure_ink(image).marks) == 1
    assert measure_ink(image).blank


def test_short_lines_and_a_tables_rows_are_print():
    assert len(measure_ink(sheet("Dismissed without further hearing", size=A4)).lines_outside([])) == 1
    table = sheet(size=A4)
    for row in range(4):
        for column in range(5):
            ImageDraw.Draw(table).text((200 + 220 * column, 300 + 50 * row), "12.45", 0, ImageFont.load_default(28))
    assert len(measure_ink(table).lines_outside([])) == 4
