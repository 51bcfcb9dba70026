"""Pages whose reading order is hard to find. Each function returns the page and its phrases, in their true order."""

import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.prose import WORDS

Font = ImageFont.FreeTypeFont
Sample = tuple[Image.Image, list[str]]

_PLAIN_WORDS = [word for word in WORDS if word.isascii()]
_MARGIN = 100


def default_font(size: int = 26) -> Font:
    font = ImageFont.load_default(size)
    assert isinstance(font, Font)
    return font


def _page(font: Font, ems: float, rows: float) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("L", (round(2 * _MARGIN + ems * font.size), round(2 * _MARGIN + rows * font.size)), 255)
    return image, ImageDraw.Draw(image)


def _lines(font: Font, width: float, seed: int) -> Iterator[list[str]]:
    words, line = random.Random(seed), list[str]()
    while True:
        if font.getlength(" ".join([*line, word := words.choice(_PLAIN_WORDS)])) > width:
            yield line
            line = []
        line.append(word)


def justified_columns(font: Font, columns: int = 2, rows: int = 14, gutter_ems: float = 1, seed: int = 0) -> Sample:
    width, lines = 19 * font.size, []
    image, draw = _page(font, columns * (19 + gutter_ems), 1.25 * rows)
    for index, words in zip(range(columns * rows), _lines(font, width, seed), strict=False):
        left = _MARGIN + index // rows * (width + gutter_ems * font.size)
        space = (width - sum(map(font.getlength, words))) / (len(words) - 1)
        for word in words:
            draw.text((left, _MARGIN + index % rows * 1.25 * font.size), word, 0, font)
            left += font.getlength(word) + space
        lines.append(" ".join(words))
    return image, lines


def index(font: Font, columns: int = 3, rows: int = 8, seed: int = 0) -> Sample:
    chance = random.Random(seed)
    words = sorted(chance.sample(sorted(set(_PLAIN_WORDS)), columns * rows))
    entries = [f"{word.title()}, {chance.randrange(2, 300)}" for word in words]
    image, draw = _page(font, 12 * columns, 1.4 * rows)
    for number, entry in enumerate(entries):
        draw.text(
            (_MARGIN + number // rows * 12 * font.size, _MARGIN + number % rows * 1.4 * font.size), entry, 0, font
        )
    return image, entries


def pleading(font: Font, divider: str = "", number_gap_ems: float = 1.5, seed: int = 0) -> Sample:
    """Its lines are numbered at double spacing, but its caption is single-spaced."""
    em = font.size
    image, draw = _page(font, 40, 48)
    left = _MARGIN + (1 + number_gap_ems) * em
    for number in range(24):
        draw.text((_MARGIN + em, _MARGIN + 2 * number * em), str(number + 1), 0, font, "ra")
    court = "DISTRICT COURT FOR THE NORTHERN DISTRICT"
    draw.text((left + 18 * em, _MARGIN + 4 * em), court, 0, font, "ma")
    parties = ["MARTA OKONKWO,", "Petitioner,", "vs.", "BRIGHT RAIL COMPANY,", "Respondent."]
    title = ["No. 31-2208", "NOTICE OF APPEAL", "Hearing: 4 June"]
    for row, text in enumerate(parties):
        draw.text((left + (0, 6, 2, 0, 6)[row] * em, _MARGIN + (8 + 1.3 * row) * em), text, 0, font)
        draw.text((left + 18 * em, _MARGIN + (8 + 1.3 * row) * em), divider, 0, font)
    for row, text in enumerate(title):
        draw.text((left + 20 * em, _MARGIN + (8 + 2.6 * row) * em), text, 0, font)
    body = [" ".join(words) for _, words in zip(range(7), _lines(font, 36 * em, seed), strict=False)]
    for row, text in enumerate(body):
        draw.text((left, _MARGIN + (18 + 2 * row) * em), text, 0, font)
    return image, [court, " ".join(parties), " ".join(title), " ".join(body)]


def curled_receipt(font: Font, drop_rows: float = 1, flat_share: float = 0.2, seed: int = 0) -> Sample:
    """Beyond the flat share of its width it curls, until the prices are `drop_rows` too low."""
    chance, pitch = random.Random(seed), 1.4 * font.size
    items = [" ".join(chance.sample(_PLAIN_WORDS, 2)).upper() for _ in range(8)] + ["TOTAL"]
    prices = [f"{chance.uniform(2, 90):.2f}" for _ in items]
    image, draw = _page(font, 22, 18)
    draw.text((image.width / 2, _MARGIN), "CORNER HARDWARE STORE", 0, font, "ma")
    for row, (item, price) in enumerate(zip(items, prices, strict=True), 2):
        draw.text((_MARGIN, _MARGIN + row * pitch), item, 0, font)
        draw.text((image.width - _MARGIN, _MARGIN + row * pitch), price, 0, font, "ra")
    across = (np.arange(image.width) - _MARGIN) / (21 * font.size)
    drops = drop_rows * pitch * (np.clip(across - flat_share, 0, None) / (1 - flat_share)) ** 2
    ys = np.arange(image.height)
    columns = [np.interp(ys - drop, ys, column) for column, drop in zip(np.asarray(image).T, drops, strict=True)]
    curled = Image.fromarray(np.stack(columns, axis=1).astype(np.uint8))
    return curled, [f"{item} {price}" for item, price in zip(items, prices, strict=True)]
