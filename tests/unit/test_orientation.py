import pytest
from PIL import Image, ImageDraw, ImageFont

from pagefleet.engines.paddle import read_page
from pagefleet.paper import orientation
from pagefleet.paper.ink import survey
from pagefleet.verdict import judge
from tests.support.files import encode, full_page, sheet

LINES = [
    "The court has heard both of the parties",
    "and finds that the appeal is well founded.",
    "Costs follow the event.",
]


def fed(image, degrees):
    return image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 4, 351, 97, 205])
def test_a_page_is_read_upright_and_says_how_far_it_was_turned(degrees):
    image = fed(sheet(*LINES), degrees)
    page = judge(1, "paddle", read_page(encode(image)))
    assert (page.status, page.text.split()) == ("ok", " ".join(LINES).split())
    assert abs(page.rotation - degrees) <= (degrees % 90 > 0)
    assert (page.width, page.height) == fed(image, -page.rotation).size


def test_an_upright_page_costs_a_few_letters(monkeypatch):
    looks, look = [], orientation.letters_read
    monkeypatch.setattr(orientation, "letters_read", lambda *how: looks.append(how) or look(*how))
    assert orientation.find_rotation(survey(fed(full_page(), 0.7))) == 0
    assert len(looks) <= 3


def test_the_body_decides_and_not_a_fax_machines_header():
    image = fed(full_page(), 90)
    ImageDraw.Draw(image).text((200, 20), "FROM the registry, 12 May, page 1 of 3", 0, ImageFont.load_default(28))
    assert orientation.find_rotation(survey(image)) == 90


@pytest.mark.parametrize("text", ["6", "9", "69", "I"])
def test_too_little_print_to_judge_is_left_as_it_is(text):
    assert orientation.find_rotation(survey(sheet(text))) == 0
