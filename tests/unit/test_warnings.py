"""What makes the embedded engine flag a page, and what must not."""

import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from devstack.samples.files import encode, full_page
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.verdict import judge

PAGE = full_page().crop((100, 150, 1450, 830))
PATCH = (400, 180, 900, 450)


def read(image):
    return judge(1, "paddle", read_page(encode(image, "BMP")))


def covered_by(patch):
    image = PAGE.copy()
    image.paste(patch.crop(PATCH), PATCH[:2])
    return image


@pytest.mark.parametrize(
    "patch", [PAGE.filter(ImageFilter.GaussianBlur(9)), Image.new("L", PAGE.size, 70)], ids=["smear", "blot"]
)
def test_a_smudge_is_flagged_with_its_bounding_box(patch):
    (reason,) = read(covered_by(patch)).reasons
    assert reason.code == "smudged"
    assert reason.places[0] == pytest.approx(PATCH, abs=45)


def with_a_shaded_box(page):
    """Its two lines are as dark as a smear."""
    image = Image.new("L", (page.width, page.height + 260), 255)
    image.paste(page)
    draw = ImageDraw.Draw(image)
    draw.rectangle((100, page.height + 20, 1200, page.height + 240), 205)
    for row, line in enumerate(["Note: an appeal must be filed", "within thirty days of this ruling"]):
        draw.text((130, page.height + 45 + 50 * row), line, 0, ImageFont.load_default(30))
    return image


def test_a_shaded_box_is_no_smudge_and_hides_none_elsewhere_on_the_page():
    oval = Image.new("L", PAGE.size)
    ImageDraw.Draw(oval).ellipse((300, 100, 1000, 560), 255)
    smeared = Image.composite(PAGE.filter(ImageFilter.GaussianBlur(20)), PAGE, oval)
    assert read(with_a_shaded_box(PAGE)).status == "ok"
    assert "smudged" in [reason.code for reason in read(with_a_shaded_box(smeared)).reasons]


def test_blur_lowers_the_confidence():
    assert "low_confidence" in [reason.code for reason in read(PAGE.filter(ImageFilter.GaussianBlur(4))).reasons]


def test_a_page_faded_past_reading_is_flagged_and_not_blank():
    faded = PAGE.filter(ImageFilter.GaussianBlur(4)).point(lambda shade: 60 + 0.35 * shade)
    assert read(faded).status == "suspect"


def test_a_shadow_and_a_redacted_name_are_not_flagged():
    shadow = Image.linear_gradient("L").rotate(90).resize(PAGE.size).point(lambda level: level // 3)
    image = Image.composite(Image.new("L", PAGE.size), PAGE, shadow)
    ImageDraw.Draw(image).rectangle((500, 228, 760, 256), 0)
    assert read(image).status == "ok"


def test_small_print_under_large_print_is_read_and_each_word_has_its_box():
    image = Image.new("L", (2400, 1600), 255)
    draw, small = ImageDraw.Draw(image), ImageFont.load_default(18)
    for row, line in enumerate(["NOTICE OF SALE", "by public auction", "on the first of May"]):
        draw.text((200, 100 + 300 * row), line, 0, ImageFont.load_default(200))
    draw.text((200, 1400), "Printed for the registry of the court", 0, small)
    line = read(image).blocks[-1].lines[0]
    assert line.text == "Printed for the registry of the court"
    left = 200 + small.getlength("Printed for the ")
    assert line.words[3][::2] == pytest.approx((left, left + small.getlength("registry")), abs=7)
