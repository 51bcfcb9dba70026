import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from devstack.samples.files import A4, encode, full_page, grainy, text_page
from pagefleet.ocr.engines.paddle import read_page
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.ocr.verdict import judge

LINE = "The appeal is upheld and the order is set aside"


def is_blank(image):
    return render_upright(encode(image, "BMP"), 200)[1].blank


def drawn(draw, image=None):
    image = image or text_page(size=A4, background=240)
    draw(ImageDraw.Draw(image))
    return image


def ragged_border(draw):
    widths = np.random.default_rng(0).integers(50, 70, 240)
    draw.polygon([(0, 0), *((int(width), 10 * row) for row, width in enumerate(widths)), (0, 2400)], 15)


def dust(draw):
    for x, y, size in np.random.default_rng(0).integers((0, 0, 1), (*A4, 6), (60, 3)).tolist():
        draw.ellipse((x - size, y - size, x + size, y + size), 30)


def salted(image):
    return Image.fromarray(np.where(np.random.default_rng(0).random(A4[::-1]) < 0.003, 0, image).astype(np.uint8))


def show_through(strength, blur):
    back = ImageOps.mirror(full_page()).filter(ImageFilter.GaussianBlur(blur))
    return back.point(lambda shade: round(240 - strength * (255 - shade)))


def noted(image, text=LINE, ink=170):
    return drawn(lambda draw: draw.text((300, 2200), text, ink, ImageFont.load_default(28)), image)


EMPTY = {
    "white": lambda: text_page(size=A4),
    "grey and grainy": lambda: grainy(text_page(size=A4, background=120), 12),
    "salt": lambda: salted(text_page(size=A4)),
    "dust": lambda: drawn(dust),
    "thin border": lambda: drawn(lambda draw: draw.rectangle((0, 0, *A4), None, 0, 12)),
    "wide border": lambda: grainy(drawn(lambda draw: draw.rectangle((0, 0, *A4), None, 20, 90)), 5),
    "frame": lambda: drawn(lambda draw: draw.rectangle((60, 60, 1590, 2280), None, 0, 4)),
    "ragged border": lambda: drawn(ragged_border),
    "streak": lambda: drawn(lambda draw: draw.line((700, 0, 712, 2339), 90, 2)),
    "punched": lambda: drawn(lambda draw: [draw.ellipse((70, y, 115, y + 45), 10) for y in (850, 1480)]),
    "soft show-through": lambda: grainy(show_through(0.3, 2.5), 3),
    "sharp show-through": lambda: show_through(0.16, 0),
}
PRINTED = {
    "7": lambda: text_page("7", size=A4),
    "8": lambda: noted(drawn(dust), "8", 0),
    "12": lambda: noted(drawn(ragged_border), "12", 0),
    "41": lambda: noted(text_page(size=A4), "41", 200),
    f"{LINE} faintly": lambda: text_page(f"{LINE} faintly", size=A4, ink=205),
    f"{LINE} barely": lambda: text_page(f"{LINE} barely", size=A4, ink=236),
    f"{LINE} in white": lambda: text_page(f"{LINE} in white", size=A4, background=0, ink=255),
    f"{LINE} on grain": lambda: grainy(text_page(f"{LINE} on grain", size=A4, ink=150), 12),
    "56": lambda: noted(text_page(size=A4), "56", 215).filter(ImageFilter.GaussianBlur(1)),
    "17": lambda: drawn(lambda draw: draw.text((800, 2308), "17", 0, ImageFont.load_default(24))),
    "24": lambda: noted(drawn(lambda draw: draw.rectangle((285, 2190, 345, 2245), 0)), "24", 255),
    "On a dark band": lambda: noted(
        drawn(lambda draw: draw.rectangle((0, 2192, 1654, 2242), 0)), "On a dark band", 255
    ),
    "Total 9.50": lambda: text_page("Total 9.50", size=(576, 14_000)),
    "Red on green": lambda: ImageOps.colorize(text_page("Red on green", size=A4), (255, 0, 0), (0, 130, 0)),
    f"{LINE} beside black": lambda: noted(text_page(f"{LINE} beside black", size=A4, ink=230), "RECEIVED", 0),
    LINE: lambda: noted(show_through(0.2, 2), ink=180),
}


@pytest.mark.parametrize("name", EMPTY)
def test_empty_paper_is_blank(name):
    assert is_blank(EMPTY[name]())


def test_a_frame_is_not_sampled_at_its_own_size(monkeypatch):
    crop, boxes = RotatedBox.crop, []
    monkeypatch.setattr(RotatedBox, "crop", lambda one, pixels: boxes.append(one) or crop(one, pixels))
    assert is_blank(EMPTY["frame"]())
    assert 0 < max(one.length * one.height for one in boxes) < A4[0] * A4[1]


def test_a_faint_word_in_huge_letters_is_print():
    assert not is_blank(drawn(lambda draw: draw.text((200, 900), "annulled", 228, ImageFont.load_default(240))))


@pytest.mark.parametrize("text", PRINTED)
def test_sparse_or_faint_print_is_read(text):
    assert text in judge(1, "paddle", read_page(encode(PRINTED[text](), "BMP"))).text


@pytest.mark.parametrize(
    "image",
    [
        text_page(background=0),
        drawn(lambda draw: draw.rectangle((400, 800, 1200, 1100), 0)),
        drawn(lambda draw: draw.line([(900 + 25 * step, 2000 + 40 * (step % 2)) for step in range(12)], 200, 3)),
    ],
    ids=["a black page", "a redaction", "a faint signature"],
)
def test_a_page_with_ink_but_no_text_is_not_blank(image):
    assert not is_blank(image)
