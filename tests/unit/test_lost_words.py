"""Words that are blurred away, blotted out or in another script flag the page."""

from pathlib import Path

import matplotlib
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from devstack.samples.files import encode, full_page, grainy
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.verdict import judge

PAGE = full_page().crop((100, 150, 900, 470))
FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"


def reasons(image):
    return {reason.code: reason.places for reason in judge(1, "paddle", read_page(encode(image, "BMP"))).reasons}


@pytest.mark.parametrize(
    ("box", "radius"), [((300, 138, 400, 176), 4), ((100, 138, 800, 176), 7), ((250, 138, 650, 220), 5)], ids=str
)
def test_blurred_words_are_flagged_where_they_are(box, radius):
    image = PAGE.copy()
    image.paste(PAGE.filter(ImageFilter.GaussianBlur(radius)).crop(box), box[:2])
    x0, y0, x1, y1 = reasons(grainy(image, 4))["smudged"][0]
    assert box[0] < (x0 + x1) / 2 < box[2]
    assert box[1] < (y0 + y1) / 2 < box[3]


def test_a_blot_on_one_word_is_flagged():
    image = PAGE.copy()
    ImageDraw.Draw(image).ellipse((330, 138, 420, 176), 20)
    assert "smudged" in reasons(image)


def test_highlighting_a_shaded_blank_and_show_through_are_not_flagged():
    image = Image.blend(PAGE, PAGE.transpose(Image.Transpose.ROTATE_180).filter(ImageFilter.GaussianBlur(3)), 0.15)
    image.paste(image.crop((200, 94, 500, 130)).point(lambda level: 0.75 * level), (200, 94))
    ImageDraw.Draw(image).rectangle((300, 184, 480, 214), 200)
    assert "smudged" not in reasons(image)


def letter(*lines, font="DejaVuSerif"):
    image = Image.new("L", (1100, 360), 255)
    around = "The timber was delivered to the eastern quay in March", "Payment is due within thirty days of delivery"
    for row, line in enumerate((around[0], *lines, around[1])):
        ImageDraw.Draw(image).text((50, 40 + 50 * row), line, 0, ImageFont.truetype(FONTS / f"{font}.ttf", 28))
    return image


@pytest.mark.parametrize(
    ("name", "font"), [("Людмила Жукова", "DejaVuSerif"), ("Владивосток", "DejaVuSans"), ("محمد علي", "DejaVuSans")]
)
def test_a_name_in_another_script_is_flagged_on_its_line(name, font):
    places = reasons(letter(f"and was signed for by {name} on the second day", font=font))["letters_unread"]
    assert all(90 < (y0 + y1) / 2 < 130 for _, y0, _, y1 in places)


def test_accents_odd_capitals_and_greek_letters_in_maths_are_not_flagged():
    lines = (
        "Señor Müller met Zoë at the café in Łódź with an iPhone",
        "where the angle θ and the ratio λ depend on α, β and Δt",
        "so that y = sin(ωt + φ) holds for 5 μm of TNFα",
    )
    assert "letters_unread" not in reasons(letter(*lines))
