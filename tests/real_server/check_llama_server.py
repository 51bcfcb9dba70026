"""The shared client against a real model on a real server. Run by `make test-real-server`."""

import subprocess
import textwrap
import time
from contextlib import asynccontextmanager

import pytest
from PIL import Image, ImageDraw, ImageFont

from devstack.harness.commands import free_port
from devstack.samples.files import CHECKOUT, encode
from devstack.samples.prose import prose
from pagefleet.config import parse_config
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.engine import open_served
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.reader import PageReader
from pagefleet.schemas.options import Options
from tests.real_server import granite

pytestmark = pytest.mark.anyio
FOLDER = CHECKOUT / ".devstack/real-server"
LINES = [
    "The archive has moved to a new room.",
    "Visitors may order ten boxes a day.",
    "Scanning begins in the spring.",
    "Each page will be checked twice.",
    "Some volumes were bound in leather.",
    "A list is kept at the front desk.",
    "Copies cost one pound for each sheet.",
    "We are closed on public holidays.",
]


def tile(lines, size, step):
    image = Image.new("RGB", (512, 512), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((30, 30 + step * number), line, "black", ImageFont.load_default(size))
    return encode(image)


CLEAR = tile(LINES, 24, 58)
ILLEGIBLE = tile(textwrap.wrap(prose(5000), 150), 6, 10)  # The model makes up words for this, and repeats them.


@asynccontextmanager
async def llama_server(context_length, tmp_path, adapter):
    port = free_port()
    command = [FOLDER / "llama/bin/llama-server", "-m", FOLDER / "model.gguf", "--mmproj", FOLDER / "projector.gguf"]
    command += f"--host 127.0.0.1 --port {port} -c {context_length} -np 1 -fa off --offline --special".split()
    command += ["--alias", granite.NAME]
    model = {"engine": "surya", "weights": granite.NAME, "server": f"http://127.0.0.1:{port}/v1", "verify": "off"}
    config = parse_config({"models": {"granite": model}})
    with (tmp_path / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:  # noqa: ASYNC220
        try:
            timeouts = ServerTimeouts(time.time() + 120, 30)
            async with (
                ProcessPool(1) as pool,
                open_served(adapter, config.model_named("granite"), pool, timeouts) as engine,
            ):

                async def read(page_file, **options):
                    page = await PageReader(engine).read(page_file, 1, config.settings_for(Options(**options)))
                    attempts = page.diagnostics["model_attempts"]
                    print(
                        options,
                        page.status,
                        [(one["prompt_tokens"], one["tokens"], one["finish_reason"]) for one in attempts],
                    )
                    return page

                yield read
        finally:
            server.kill()


async def test_the_context_length_is_detected_and_a_continued_reply_equals_the_uncut_one(tmp_path):
    async with llama_server(4096, tmp_path, granite.adapter()) as read:
        whole = await read(CLEAR)
        print(whole.blocks[0].html)
        assert (whole.status, whole.diagnostics["context_tokens"]) == ("ok", 4096)
        assert "ten boxes a day" in whole.text
        assert 0.5 < whole.blocks[0].confidence <= 1
        for max_tokens in (7, 23):
            pieces = await read(CLEAR, max_tokens=max_tokens, max_continuations=50)
            assert len(pieces.diagnostics["model_attempts"]) > 3
            assert (pieces.status, pieces.blocks[0].html) == ("ok", whole.blocks[0].html)
        cut = await read(CLEAR, max_tokens=23, max_continuations=0)
        assert (cut.status, cut.diagnostics["limited_by"], cut.diagnostics["tokens"]) == ("truncated", "cap", 23)


async def test_the_context_limit_is_distinguished_from_max_tokens(tmp_path):
    # The estimate is far too low, so the server itself ends the reply, with the same finish reason as at max_tokens.
    async with llama_server(256, tmp_path, granite.adapter(estimated_prompt_tokens=1)) as read:
        page = await read(CLEAR, max_tokens=200)
    first, second, *_ = attempts = page.diagnostics["model_attempts"]
    assert (first["finish_reason"], first["prompt_tokens"] + first["tokens"]) == ("length", 256)
    assert second["kind"] == "smaller_page"  # A reply cut off by max_tokens would be continued, and get a 400.
    assert "rejected" not in [attempt["finish_reason"] for attempt in attempts]


async def test_a_real_loop_is_stopped_and_distinguished_from_max_tokens(tmp_path):
    async with llama_server(4096, tmp_path, granite.adapter()) as read:
        page = await read(ILLEGIBLE, max_tokens=3000)
    (attempt,) = page.diagnostics["model_attempts"]
    assert (page.reasons[0].code, attempt["finish_reason"], page.diagnostics["truncated"]) == ("loop", "loop", False)
    assert attempt["prompt_tokens"] == 149
    print(page.diagnostics["raw_replies"][0])
