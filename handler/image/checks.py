"""Checks at build time, where a fault does not cost a cold start on a GPU."""

import asyncio
import io
import json
import os
import re
import subprocess
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from pagefleet.config import ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.errors import UsageError
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.accents import PROBE_TEXT
from pagefleet.ocr.engines.served.images import render_page_image
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.reader import open_reader
from pagefleet.schemas.results import Settings
from pagefleet.serving.command import serve_arguments

_CHECK_SECONDS = 600
_WORDS = "Built and checked"


def check_handler(model: ModelConfig) -> None:
    """The handler's own environment can load the engine, and take a page as far as it can without a GPU."""
    page, png = Image.new("L", (600, 200), "white"), io.BytesIO()
    ImageDraw.Draw(page).text((40, 70), _WORDS, font=ImageFont.load_default(40))
    page.save(png, "PNG")
    asyncio.run(_try_page(model, png.getvalue()))


async def _try_page(model: ModelConfig, page_file: bytes) -> None:
    spec = ENGINES[model.engine]
    async with ProcessPool(1) as pool:
        if spec.served:
            adapter = spec.load().adapter()
            await pool.run(render_page_image, page_file, adapter.dpi, adapter.fit, seconds=_CHECK_SECONDS)
            return
        async with open_reader(model, pool, ServerTimeouts(time.time(), 0)) as reader:
            result = await reader.read(page_file, 1, Settings(model=spec.name, engine=spec.name, formats=[]))
    if result.text != _WORDS:
        raise UsageError("engine_error", f"{spec.name} did not read a test page: {result.model_dump_json()}")


def check_vllm(model: ModelConfig, weights: Path, python: str) -> None:
    """vLLM's environment takes our flags, and its tokenizer keeps accents."""
    arguments = serve_arguments(model.with_weights_in(weights), 8000)
    _check_draft_head(model, weights, arguments)
    probe = PROBE_TEXT if ENGINES[model.engine].load().adapter().find_vocabulary else ""
    done = subprocess.run(
        [python, "-P", Path(__file__).with_name("inside_vllm.py"), probe, *arguments],
        env={**os.environ, "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"},
        capture_output=True,
        text=True,
        timeout=_CHECK_SECONDS,
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise UsageError("vllm_unusable", f"vLLM's environment failed its check: {last_line}")


def _check_draft_head(model: ModelConfig, weights: Path, arguments: list[str]) -> None:
    """vLLM's parser accepts this flag for any weights, and only the boot would fail."""
    config_file = weights / "config.json"
    if not (config_file.exists() and any(re.search(r'"method": *"mtp"', flag) for flag in arguments)):
        return
    config = json.loads(config_file.read_bytes())
    parts = config, config.get("text_config") or {}
    if not any(part.get(key) for part in parts for key in ("mtp_num_hidden_layers", "num_nextn_predict_layers")):
        raise UsageError(
            "vllm_unusable",
            f"{model.weights_source} has no MTP head, so vLLM could not boot with speculative decoding. "
            'Add "--speculative-config=None" to the model\'s vllm_flags.',
        )
