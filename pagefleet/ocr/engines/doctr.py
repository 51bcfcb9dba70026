"""docTR. Its predictor detects and recognises words, and our layout analysis orders them into blocks."""

import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.documents import file_sha256
from pagefleet.errors import PageError, UsageError
from pagefleet.ocr.engines.base import Engine, Reading, ServerTimeouts
from pagefleet.ocr.engines.embedded import EmbeddedEngine
from pagefleet.ocr.engines.line_reading import reading_from_lines
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.image.tiles import plan_tiles, split_text_warning
from pagefleet.ocr.pool import ProcessPool
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import Quad

_DPI = 200
_LOADING_SECONDS, _DOWNLOAD_TIMEOUT_SECONDS = 900, 60
_CHECKPOINTS = ("detection.pt", "recognition.pt")
_MAX_WORD_GAP = 1.2  # In line heights. A wider gap separates two columns or two cells.


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[Engine]:
    try:  # Load in one process first, so that the weights are downloaded once and missing weights fail no page.
        revision = await pool.run(_load, model.weights, seconds=_LOADING_SECONDS)
    except PageError as error:
        raise UsageError("weights_unavailable", f"docTR's models did not load: {error.message}") from None
    yield EmbeddedEngine(partial(read_page, model.weights), revision, pool, model.page_seconds)


def _load(weights: str | None) -> str:
    predictor(weights)
    hashes = [file_sha256(Path(weights, name))[:12] for name in _CHECKPOINTS] if weights else []
    return " ".join([f"docTR {version('python-doctr')}", *hashes])


@cache
def predictor(weights: str | None) -> Any:
    """`weights` is a folder of checkpoints for docTR's default networks. Without one, it fetches its own."""
    os.environ["DOCTR_MULTIPROCESSING_DISABLE"] = "TRUE"
    try:
        import torch
        from doctr import models
        from doctr.models.detection.fast import reparameterize
    except (ImportError, RuntimeError) as error:
        raise UsageError("engine_not_installed", f"docTR is installed, but cannot be imported: {error}") from None
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builders = models.fast_base, models.crnn_vgg16_bn
            networks = [build(pretrained=weights is None, pretrained_backbone=False) for build in builders]
        for network, name in zip(networks, _CHECKPOINTS if weights else (), strict=False):
            network.load_state_dict(torch.load(Path(weights or "", name), map_location="cpu", weights_only=True))
    except Exception as error:  # noqa: BLE001 - a download or a checkpoint can fail in any way
        cause = str(error).strip().partition("\n")[0]
        message = (
            f"docTR's weights did not load ({cause}). Set `weights` to a folder with {' and '.join(_CHECKPOINTS)}."
        )
        raise UsageError("weights_unavailable", message) from None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return models.ocr_predictor(reparameterize(networks[0].eval()), networks[1]).to(device)


def read_page(weights: str | None, page_file: bytes) -> Reading:
    image, rendered = render_upright(page_file, _DPI)
    if rendered.blank:
        return Reading(rendered)
    model = predictor(weights)
    # The predictor scales whatever it is given to 1,024 pixels.
    tiles = plan_tiles(rendered)
    pieces = ((tile.crop(image), tile.box) for tile in tiles) if tiles else [(image, (0, 0, *image.size))]
    lines = [line for piece, box in pieces for line in _read(model, piece, box)]
    reading = reading_from_lines(image, rendered, lines, device=next(model.parameters()).device.type)
    reading.warnings += split_text_warning(tiles, rendered)
    return reading


def _read(model: Any, image: Image.Image, box: Box) -> list[FoundLine]:
    """`box` is where the image lies on the page."""
    (page,) = model([np.asarray(image.convert("RGB"))]).pages
    rows = ([word for word in line.words if word.value.strip()] for block in page.blocks for line in block.lines)
    return [line for words in rows if words for line in _lines(words, box)]


def _lines(words: Sequence[Any], box: Box) -> Iterator[FoundLine]:
    """docTR's own lines may run across a narrow gutter."""
    located = sorted(((_quad(word.geometry, box), word) for word in words), key=lambda pair: pair[0][0][0])
    max_gap = _MAX_WORD_GAP * median(quad[3][1] - quad[0][1] for quad, _ in located)
    parts = [[located[0]]]
    for quad, word in located[1:]:
        if quad[0][0] - parts[-1][-1][0][1][0] > max_gap:
            parts.append([])
        parts[-1].append((quad, word))
    for part in parts:
        quads, texts = [quad for quad, _ in part], ["".join(word.value.split()) for _, word in part]
        # docTR gives one confidence for a word, that of its worst letter. The warnings need one for each letter.
        per_letter = [word.confidence ** (1 / len(text)) for (_, word), text in zip(part, texts, strict=True)]
        scores = [score for text, one in zip(texts, per_letter, strict=True) for score in [1.0, *[one] * len(text)]][1:]
        yield FoundLine(" ".join(texts), scores, [quads[0][0], quads[-1][1], quads[-1][2], quads[0][3]], quads)


def _quad(geometry: Sequence[Sequence[float]], box: Box) -> Quad:
    x0, y0, x1, y1 = box
    (left, top), (right, bottom) = ((x0 + float(x) * (x1 - x0), y0 + float(y) * (y1 - y0)) for x, y in geometry)
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
