import time
from contextlib import asynccontextmanager

import pytest
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import encode
from devstack.samples.replies import div
from pagefleet.config import parse_config
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.reader import open_reader
from pagefleet.schemas.options import Options
from tests.served.conftest import pool, server  # noqa: F401
from tests.support.replies import model_table

LINES = (
    "The tenant appealed against the order of the county",
    "court, which had found that notice was not given in",
    "time. Her landlord claims arrears of 4,250 pounds and",
    "interest from the date of the first written demand.",
    "We have heard both parties and read every statement",
    "that was filed. For the reasons below, this appeal",
    "succeeds and the matter goes back for a new hearing.",
)
TRUE = " ".join(LINES)
SIZE, LEFT, TOP, PITCH = (1000, 800), 100, 200, 44


def line_box(row):
    return LEFT, TOP + row * PITCH, SIZE[0] - LEFT, TOP + (row + 1) * PITCH


def printed_page():
    image = Image.new("L", SIZE, 255)
    for row, line in enumerate(LINES):
        ImageDraw.Draw(image).text(line_box(row)[:2], line, 0, ImageFont.load_default(28))
    return image


PAGE = encode(printed_page())


def surya_reply(text):
    return div(f"<p>{text}</p>", "90 240 900 640")


def row_of(place):
    return int(((place[1] + place[3]) / 2 - TOP) // PITCH)


@pytest.fixture
def attached(server, pool):  # noqa: F811
    @asynccontextmanager
    async def attached(engine="surya", **model):
        config = parse_config({"models": {"m": {**model_table(engine), "server": server.url, **model}}})
        async with open_reader(config.model_named("m"), pool, ServerTimeouts(time.time() + 60, 30)) as reader:
            yield lambda page=PAGE, **options: reader.read(page, 1, config.settings_for(Options(**options)))

    return attached


@pytest.fixture
def read(attached):
    async def read(engine="surya", verify="full", **options):
        async with attached(engine) as read_page:
            return await read_page(verify=verify, **options)

    return read
