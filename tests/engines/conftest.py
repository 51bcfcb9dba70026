import time
from contextlib import asynccontextmanager

import pytest

from devstack.samples.files import encode, text_page
from pagefleet.config import parse_config
from pagefleet.config.engines import ENGINES
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.reader import open_reader
from pagefleet.schemas.options import Options
from tests.served.conftest import UNVERIFIED, pool, server  # noqa: F401
from tests.support.replies import REPLIES, model_table

LINES = ["The appeal is upheld and the order set aside.", "Costs of 1.250,00 follow the event."]
PAGE = encode(text_page(*LINES))


@pytest.fixture(scope="session")
def untrained_doctr(tmp_path_factory):
    """A folder of checkpoints for docTR's real networks, as they are before any training."""
    if not ENGINES["doctr"].is_installed:
        pytest.skip("docTR has its own environment: make test-doctr")
    import torch
    from doctr import models

    folder = tmp_path_factory.mktemp("doctr")
    torch.manual_seed(0)
    for name, build in [("detection.pt", models.fast_base), ("recognition.pt", models.crnn_vgg16_bn)]:
        torch.save(build(pretrained=False, pretrained_backbone=False).state_dict(), folder / name)
    return str(folder)


@pytest.fixture
def read(request, server, pool, monkeypatch):  # noqa: F811
    monkeypatch.setattr("pagefleet.ocr.engines.served.page._PAUSE_AFTER_ERROR", 0)
    monkeypatch.setattr("pagefleet.ocr.engines.served.generation._PAUSES_AFTER_ERRORS", (0, 0))

    @asynccontextmanager
    async def opened(engine):
        model = model_table(engine) | ({"server": server.url, **UNVERIFIED} if engine in REPLIES else {})
        model |= {"weights": request.getfixturevalue("untrained_doctr")} if engine == "doctr" else {}
        config = parse_config({"models": {"m": model}})
        async with open_reader(config.model_named("m"), pool, ServerTimeouts(time.time() + 60, 30)) as reader:
            yield reader, config

    async def read(engine, page=PAGE, **options):
        async with opened(engine) as (reader, config):
            return await reader.read(page, 1, config.settings_for(Options(**options)))

    return read
