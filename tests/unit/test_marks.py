"""Tick boxes, comb fields, strikes, lone signs, drop capitals and stamps, and what merely looks like them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from devstack.samples.files import encode
from devstack.samples.marks import Sheet
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks import read_marks
from pagefleet.ocr.marks.stamps import lift_stamps
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.ocr.verdict import judge

PROSE = [
    "The board met in March to review the accounts and",
    "agreed that the roof should be mended before winter.",
    "Two members asked for a second quote from the firm",
    "that had repaired the hall some seven years earlier.",
    "A vote was taken and the motion passed by nine to four.",
]


def sheet():
    return Sheet().prose(PROSE[0], "")


def read(image):
    page = judge(1, "paddle", read_page(encode(image, "BMP")))
    for line in (line for block in page.blocks for line in block.lines):
        assert len(line.words) == len(line.text.split())
    return page


def text_of(image):
    page = read(image)
    assert (page.status, page.reasons) == ("ok", [])
    return " ".join(page.text.split()).removeprefix(f"{PROSE[0]} ")


def scanned(image):
    image = image.convert("L").rotate(1.2, Image.Resampling.BICUBIC, fillcolor=255)
    grey = 30 + 0.8 * np.asarray(image.filter(ImageFilter.GaussianBlur(0.6)))
    return Image.fromarray((grey + np.random.default_rng(0).normal(0, 5, grey.shape)).clip(0, 255).astype(np.uint8))


def unclear_places(image):
    (reason,) = (reason for reason in read(image).reasons if reason.code == "mark_unclear")
    return reason.places


@pytest.mark.parametrize(
    ("is_round", "marks"), [(False, ["cross", "tick", "solid"]), (True, ["dot", "cross", "solid"])]
)
def test_boxes_and_buttons_show_which_is_marked(is_round, marks):
    form = sheet()
    for mark in marks:
        form.options("Insured:", "[]", "Yes", f"[{mark}]", "Never", is_round=is_round)
    assert text_of(scanned(form.image())) == " ".join(["Insured: ☐ Yes ☒ Never"] * 3)


def test_a_speck_in_a_box_flags_the_page_at_that_box():
    (place,) = unclear_places(sheet().options("[speck]", "Married").options("[]", "Single").image())
    assert place == pytest.approx((56, 139, 84, 167), abs=3)


def test_a_numbered_box_and_the_letter_o_are_not_options():
    text = text_of(sheet().options("[7]", "Wages paid", side=1.3).prose("O wild west wind", "O happy day").image())
    assert not set(text) & set("☐☒")


@pytest.mark.parametrize("size", [17, 22, 24])
def test_small_closed_letters_are_not_boxes(size):
    names = Sheet(size).prose("NOTICE OF APPEAL", "MARTA OKONKWO, Clerk Of Court", "Exhibit B has 0 pages, and D has 8")
    assert not set(read(names.image()).text) & set("☐☒")


@pytest.mark.parametrize("style", ["joined", "apart", "teeth"])
def test_boxed_characters_are_joined_into_words(style):
    form = sheet().comb("Name", "WILLIAM HILL ", style).comb("Account", "1107413      ", style)
    assert text_of(scanned(form.image())) == "Name WILLIAM HILL Account 1107413"


def test_pale_boxes_are_found_too():
    form = Sheet(rule_colour="#bbbbbb").prose(PROSE[0], "").comb("Surname", "MORGAN   ")
    assert text_of(form.image()) == "Surname MORGAN"


def test_combs_that_share_their_walls_are_joined_into_words():
    assert text_of(sheet().table("MORGAN   ", "4410.93  ", pitch=1.7, has_rules=True).image()) == "MORGAN 4410.93"


def test_a_grid_of_single_digits_is_not_a_comb():
    assert "3857" not in read(sheet().table("3857", "2946", "7352", pitch=1.7, has_rules=True).image()).text


def test_struck_words_are_marked_and_underlined_words_are_not():
    page = sheet().ruled("Tenants may ", "not", " keep a dog.")
    page.ruled("Pay within ", "thirty working days", " a month.", heights=(0.2, 0.34))
    page.ruled("Keep ", "these paying words", " as they are.", heights=(-0.05, -0.05))
    assert text_of(scanned(page.image())) == (
        "Tenants may ~~not~~ keep a dog. Pay within ~~thirty working days~~ a month. "
        "Keep these paying words as they are."
    )


def test_a_strike_is_a_deletion_in_the_html():
    page = read(sheet().ruled("Tenants may ", "never", " keep a dog.").image())
    assert "Tenants may <del>never</del> keep" in page.blocks[-1].html


def test_a_rule_that_runs_through_a_line_and_far_beyond_it_is_flagged_and_is_no_strike():
    image = sheet().prose("Rent paid in full").image()
    ImageDraw.Draw(image).line((0, 155, 900, 155), "black", 2)
    assert unclear_places(image)
    assert "~~" not in read(image).text


@pytest.mark.parametrize("has_rules", [False, True])
def test_cells_with_only_a_sign_are_read(has_rules):
    rows = [["Strain", "Urea", "Malt"], ["Alpha", "-", "+"], ["Beta", "-", "-"], ["Gamma", "+", "12"]]
    page = read(scanned(sheet().table(*rows, has_rules=has_rules).image()))
    assert page.status == "ok"
    assert [row.split("\t") for row in page.blocks[-1].text.splitlines()] == rows


def test_a_dash_in_the_margin_is_not_a_cell():
    image = sheet().prose(*PROSE[1:3]).image()
    ImageDraw.Draw(image).line((980, 155, 988, 155), "black", 3)
    assert text_of(image) == " ".join(PROSE[1:3])


@pytest.mark.parametrize(("other", "expected"), [("Result", "+"), ("检验结果", "十")])
def test_the_ideograph_for_ten_is_a_plus_only_on_a_page_without_ideographs(other, expected):
    quads = RotatedBox(50, 20, 80, 30).corners(), RotatedBox(150, 20, 30, 30).corners()
    lines = [FoundLine(text, [1.0] * len(text), quad, [quad]) for text, quad in zip((other, "十"), quads, strict=True)]
    lines, _ = read_marks(np.full((40, 200), 255, np.uint8), 14, lines)
    assert [line.text for line in lines] == [other, expected]


@pytest.mark.parametrize(
    ("letter", "rest", "depth", "start"),
    [("I", "n June", 3, "In June"), ("W", "hen", 2, "When"), ("A", "second", 4, "A second")],
)
def test_a_drop_capital_begins_its_paragraph(letter, rest, depth, start):
    page = Sheet().drop_capital(letter, f"{rest} boats came home late that year", *PROSE[:4], depth=depth)
    assert text_of(page.image()) == " ".join([start, "boats came home late that year", *PROSE[:4]])


def test_a_bar_beside_a_quotation_is_not_a_drop_capital():
    image = Sheet().prose(*PROSE[1:4]).image()
    ImageDraw.Draw(image).rectangle((38, 62, 43, 165), "black")
    assert text_of(image).startswith("agreed that")


@pytest.mark.parametrize(("colour", "degrees"), [("#c02030", 14), ("#3040b0", -20)])
def test_a_stamp_and_the_print_under_it_are_both_read(colour, degrees):
    page = read(Sheet().prose(*PROSE).stamp("PAID", "14 JUN 2029", colour=colour, degrees=degrees).image())
    *printed, stamp = page.blocks
    assert (page.status, stamp.label, stamp.text) == ("ok", "Stamp", "PAID 14 JUN 2029")
    assert " ".join(block.text for block in printed) == " ".join(PROSE)


def test_a_stamp_that_cannot_be_read_flags_the_page():
    assert unclear_places(Sheet().prose(*PROSE).stamp("Xq#k;lIl|j", "w~rn,m'!i", size=0.55).image())


def test_a_black_stamp_over_prose_flags_the_page():
    assert unclear_places(Sheet().prose(*PROSE).stamp("RECEIVED", "3 MAY 2030", colour="#303030").image())


def test_a_coloured_signature_and_a_highlighter_are_not_stamps():
    image = Sheet().prose(*PROSE).image()
    highlighted = np.array(image)
    highlighted[60:170, 50:300, 2] = 0
    image = Image.fromarray(highlighted)
    turns = np.linspace(0, 30, 300)
    ImageDraw.Draw(image).line(
        [*zip(450 + 8 * turns + 20 * np.cos(turns), 265 + 25 * np.sin(turns), strict=True)], "blue", 2
    )
    assert lift_stamps(np.asarray(image), letter_height=15)[1] == []


def test_a_bowl_of_four_pixels_is_no_frame():
    pixels = np.full((40, 40), 255, np.uint8)
    pixels[10:14, 10:14], pixels[11:13, 11:13] = 0, 255
    assert read_marks(pixels, 3, []) == ([], [])
