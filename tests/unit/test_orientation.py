import itertools

import pytest
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import encode, full_page, text_page
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.image import orientation
from pagefleet.ocr.image.ink import analyse_ink
from pagefleet.ocr.verdict import judge

LINES = [
    "The court has heard both of the parties",
    "and finds that the appeal is well founded.",
    "Costs follow the event.",
]


def scanned_at(image, degrees):
    return image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 4, 351, 97, 205])
def test_a_page_is_read_upright_and_reports_its_rotation(degrees):
    image = scanned_at(text_page(*LINES), degrees)
    page = judge(1, "paddle", read_page(encode(image)))
    assert (page.status, page.text.split()) == ("ok", " ".join(LINES).split())
    assert abs(page.rotation - degrees) <= (degrees % 90 > 0)
    assert (page.width, page.height) == scanned_at(image, -page.rotation).size


def test_an_upright_page_takes_only_a_few_probes(monkeypatch):
    probes, read_probe = [], orientation.read_probe
    monkeypatch.setattr(orientation, "read_probe", lambda *how: probes.append(how) or read_probe(*how))
    assert orientation.find_rotation(analyse_ink(scanned_at(full_page(), 0.7))) == 0
    assert len(probes) <= 3


def test_the_body_decides_and_not_a_fax_machines_header():
    image = scanned_at(full_page(), 90)
    ImageDraw.Draw(image).text((200, 20), "FROM the registry, 12 May, page 1 of 3", 0, ImageFont.load_default(28))
    assert orientation.find_rotation(analyse_ink(image)) == 90


@pytest.mark.parametrize("text", ["6", "9", "69", "I"])
def test_too_little_print_to_judge_is_left_as_it_is(text):
    assert orientation.find_rotation(analyse_ink(text_page(text))) == 0


def grid(cell):
    image = text_page(size=(700, 900))
    for row, column in itertools.product(range(14), range(4)):
        ImageDraw.Draw(image).text(
            (100 + 130 * column, 80 + 48 * row), cell(4 * row + column), 0, ImageFont.load_default(28)
        )
    return image


def test_columns_of_single_letters_are_not_taken_for_lines():
    assert orientation.find_rotation(analyse_ink(grid(lambda index: "ABCDEFG"[index * index % 7]))) == 0


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_table_of_short_numbers_is_rotated(degrees):
    assert (
        orientation.find_rotation(analyse_ink(scanned_at(grid(lambda index: str(23 + index * 37 % 55)), degrees)))
        == degrees
    )


def test_a_vertical_signature_in_the_margin_does_not_rotate_a_sparse_page():
    image = text_page("Read, approved and signed.", "Rome, 3 May 2021", "The Registrar", size=(900, 1200))
    note = text_page("Digitally signed by the registry, issued by the national authority", size=(1200, 60))
    image.paste(note.rotate(90, expand=True), (820, 0))
    assert orientation.find_rotation(analyse_ink(image)) == 0
