import time
from contextlib import asynccontextmanager

import pytest

from devstack.samples.files import encode, text_page
from devstack.simulation.vllm import FakeVllm
from pagefleet.config import parse_config
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.reader import open_reader
from pagefleet.schemas.options import Options

LINE = "The appeal is upheld and the order set aside"
PAGE = encode(text_page(LINE, LINE))
# Scripted replies are seldom what the page says.
UNVERIFIED = {"verify": "off"}


@pytest.fixture
def server():
    with FakeVllm() as server:
        yield server


@pytest.fixture(scope="module")
async def pool():
    async with ProcessPool(2) as pool:
        yield pool


@pytest.fixture
def attached(server, pool):
    """Attaches the real surya engine to the scripted server, and gives a function that reads a page."""

    @asynccontextmanager
    async def attached(outage_seconds=30, **model):
        config = parse_config({"models": {"surya": {"engine": "surya", "server": server.url, **UNVERIFIED, **model}}})
        async with open_reader(
            config.model_named("surya"), pool, ServerTimeouts(time.time() + 60, outage_seconds)
        ) as reader:
            yield lambda page=PAGE, **options: reader.read(page, 1, config.settings_for(Options(**options)))

    return attached


@pytest.fixture
def read(attached):
    async def read(page=PAGE, model=None, **options):
        async with attached(**(model or {})) as read_page:
            return await read_page(page, **options)

    return read


def codes(page):
    return [reason.code for reason in page.reasons]


def attempts(page, key):
    return [attempt.get(key) for attempt in page.diagnostics["model_attempts"]]
