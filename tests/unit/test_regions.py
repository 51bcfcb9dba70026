"""Charts, pictures, equations, stamps and signatures get their labels, and what only looks like them does not."""

import numpy as np
import pytest
from PIL import Image

from devstack.samples.files import encode
from devstack.samples.regions import CELLS, VALUES, YEARS, Sheet, scanned
from pagefleet.ocr.engines.line_reading import reading_from_lines
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.image.text_lines import read_lines
from pagefleet.ocr.regions.blocks import with_regions
from pagefleet.ocr.regions.region import Region
from pagefleet.ocr.verdict import judge
from pagefleet.schemas.results import Block

REGION_LABELS = {"Figure", "Picture", "Equation", "Stamp", "Signature"}


def sheet():
    return Sheet().paragraph()


def read(drawn, change=lambda image: image):
    return judge(1, "paddle", read_page(encode(change(drawn.paragraph().image()), "BMP")))


def read_without(drawn, is_skipped):
    """As if the detector had missed some lines."""
    image, rendered = render_upright(encode(drawn.paragraph().image().convert("L"), "BMP"), 200)
    lines = [line for line in read_lines(np.asarray(image), rendered.ink) if not is_skipped(line)]
    return judge(1, "paddle", reading_from_lines(image, rendered, lines, "cpu"))


def regions_of(page):
    return [block for block in page.blocks if block.label in REGION_LABELS]


def codes_of(page):
    return [reason.code for reason in page.reasons]


@pytest.mark.parametrize("kind", ["bars", "outlines", "values", "line", "horizontal", "horizontal outlines"])
def test_a_chart_is_one_figure_that_keeps_its_labels(kind):
    drawn = sheet().horizontal_bars(outlined="outlines" in kind) if "horizontal" in kind else sheet().chart(kind)
    page = read(drawn.lines("Figure 1. Boats at the quay", ""), scanned)
    (figure,) = regions_of(page)
    assert (page.status, figure.label) == ("ok", "Figure")
    assert {*YEARS, *map(str, VALUES)} <= set(figure.text.split())
    assert page.blocks[page.blocks.index(figure) + 1].text.startswith("Figure 1.")
    assert not any("<table" in block.html for block in page.blocks)


def test_a_photo_is_a_picture_between_its_paragraphs():
    drawn = sheet()
    top = drawn.y
    page = read(drawn.photo())
    (picture,) = regions_of(page)
    assert (page.status, picture.label, picture.text) == ("ok", "Picture", "")
    assert picture.bbox == pytest.approx((400, top, 900, top + 300), abs=10)
    assert 0 < page.blocks.index(picture) < len(page.blocks) - 1


def test_a_picture_does_not_hide_print_that_was_not_read():
    drawn = sheet()
    drawn.text(320, drawn.y + 10, "Boats moored at the quay")
    page = read_without(drawn.chart("line"), lambda line: "moored" in line.text)
    assert [block.label for block in regions_of(page)] == ["Figure"]
    assert codes_of(page) == ["ink_not_read"]


def struck_table():
    drawn = sheet().table()
    drawn.draw.line((130, drawn.y - 70, 1100, drawn.y - 320), "navy", 3)
    return drawn


@pytest.mark.parametrize(
    "draw",
    [
        lambda: sheet().table(CELLS, shade="lightgrey"),
        struck_table,
        lambda: sheet().table([("Year", "Boats"), ("2030", "14"), ("2029", "9"), ("2028", "31"), ("2027", "12")]),
        lambda: sheet().table([("n = 12", "n = 30", "p = 0.2"), ("4.1", "5.2", "0.3"), ("3.3", "1.2", "0.5")]),
        lambda: sheet().table([("Item", "PAID", "Sum"), ("Rope", "12 May 2031", "4.00"), ("Paint", "", "9.00")]),
    ],
    ids=["shaded", "struck through", "years like a scale", "headers like equations", "a header like a stamp"],
)
def test_a_table_stays_a_table(draw):
    page = read(draw())
    assert not regions_of(page)
    assert [block.label for block in page.blocks].count("Table") == 1


def test_numbered_equations_are_not_a_table():
    drawn = sheet().equation("y", "=", ("a + b", "2c"), number="(1)").equation("E = mc + 4", number="(2)")
    page = read(drawn.equation("p = 3q + r", number="(3)"))
    assert page.status == "ok"
    assert [(block.label, block.text.replace(" ", "")) for block in regions_of(page)] == [
        ("Equation", "y=(a+b)/(2c)(1)"),
        ("Equation", "E=mc+4(2)"),
        ("Equation", "p=3q+r(3)"),
    ]


def test_a_sign_that_the_detector_missed_is_put_back():
    drawn = sheet().equation(("dp", "dt"), "=", ("3k", "2m"), "+", ("4a", "5b"), number="(7)")
    page = read_without(drawn, lambda line: len(line.text) == 1)
    assert [block.text for block in regions_of(page)] == ["(dp)/(dt) = (3k)/(2m) + (4a)/(5b) (7)"]


def test_an_equation_that_lost_its_denominator_is_flagged():
    page = read_without(sheet().equation("y =", ("a + b", "2c"), number="(1)"), lambda line: line.text == "2c")
    assert codes_of(page) == ["lines_unread"]


@pytest.mark.parametrize(
    ("words", "style"),
    [
        (["RECEIVED", "12 MAR 2031"], {"angle": 12, "colour": "black"}),
        (["FILED", "May 4, 2031", "Clerk of Court"], {"colour": "black"}),
        (["APPROVED", "Port Office"], {"shape": "box"}),
        (["HARBOUR", "TRUST"], {"shape": "ring"}),
    ],
    ids=["tilted", "dated", "framed", "round"],
)
def test_a_stamp_is_one_block(words, style):
    page = read(sheet().stamp(*words, **style))
    assert [(block.label, block.text.splitlines()) for block in regions_of(page)] == [("Stamp", words)]


def two_rows():
    drawn = sheet().lines("It is so ordered.", x=700).scrawl()
    drawn.y -= 20
    return drawn.scrawl().lines("Ann Marsh, Judge", x=700)


def beside(label):
    drawn = sheet().scrawl(300)
    drawn.y -= 60
    return drawn.lines(label, "")


@pytest.mark.parametrize(
    ("draw", "printed"),
    [
        (lambda: sheet().lines("Yours sincerely,", x=700).scrawl().lines("Ann Marsh", x=700), "Ann Marsh"),
        (lambda: sheet().scrawl(length=460, colour="black").lines("District Judge", x=700), "District Judge"),
        (lambda: beside("Signed:"), "Signed:"),
    ],
    ids=["letter", "ruling", "form"],
)
def test_a_signature_is_labelled_and_does_not_flag_its_page(draw, printed):
    page = read(draw(), scanned)
    assert page.status == "ok"
    assert [(block.label, block.text.removeprefix(printed)) for block in regions_of(page)] == [("Signature", "")]
    assert printed in page.text


@pytest.mark.parametrize(
    "draw",
    [
        lambda: beside("Amount:"),
        lambda: sheet().scrawl(),
        lambda: sheet().scrawl(200, 850).lines("Ann Marsh, Judge", x=200),
        two_rows,
        lambda: sheet().scrawl(150, 400).lines("It is so ordered.").scrawl().lines("District Judge", x=700),
    ],
    ids=["in a field", "between paragraphs", "longer than a name", "in two rows", "as well as a signature"],
)
def test_other_handwriting_that_cannot_be_read_flags_its_page(draw):
    assert read(draw()).status == "suspect"


@pytest.mark.parametrize(
    ("box", "position"),
    [((0, 60, 200, 80), 2), ((0, 400, 90, 500), 3), ((110, 90, 200, 190), 3), ((0, 600, 200, 700), 4)],
    ids=["under the title", "at the foot of a column", "at the top of the next", "under both columns"],
)
def test_a_region_takes_its_place_in_the_reading_order(box, position):
    layout = [
        ("PageHeader", (0, 0, 200, 10)),
        ("SectionHeader", (0, 20, 200, 50)),
        ("Text", (0, 90, 90, 390)),
        ("Text", (110, 200, 200, 500)),
        ("PageFooter", (0, 800, 200, 810)),
    ]
    blocks = [Block(label=label, bbox=bbox, text="", html="") for label, bbox in layout]
    ordered = with_regions(blocks, [Region("Picture", box)], Image.new("L", (200, 810)))
    assert [block.label for block in ordered].index("Picture") == position
