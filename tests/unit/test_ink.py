from PIL import ImageDraw, ImageFont

from devstack.samples.files import A4, text_page
from pagefleet.ocr.image.ink import analyse_ink

LINE = "The appeal is upheld and the order is set aside"


def measure_ink(image):
    return analyse_ink(image).ink


def test_print_outside_the_boxes_is_found_but_a_rule_is_not():
    image = text_page(LINE, LINE)
    ImageDraw.Draw(image).line((80, 400, 700, 400), 0, 3)
    ink = measure_ink(image)
    ((left, top, _, bottom),) = ink.lines_outside([(70, 55, 790, 95)])
    assert 75 < left < 90
    assert 115 < top < bottom < 160
    assert ink.lines_outside([(70, 55, 790, 160)]) == []
    assert ink.could_hold((70, 55, 790, 95), 200)
    assert not ink.could_hold((70, 200, 790, 300), 1)
    assert not measure_ink(text_page("7")).could_hold((0, 0, 800, 600), 200)


def test_short_lines_and_a_tables_rows_are_print():
    assert len(measure_ink(text_page("Dismissed without further hearing", size=A4)).lines_outside([])) == 1
    table = text_page(size=A4)
    for row in range(4):
        for column in range(5):
            ImageDraw.Draw(table).text((200 + 220 * column, 300 + 50 * row), "12.45", 0, ImageFont.load_default(28))
    assert len(measure_ink(table).lines_outside([])) == 4
