"""The default engine: PaddleOCR's PP-OCR models, which run in the pool's processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, Reading, ServerTimeouts
from pagefleet.ocr.engines.embedded import EmbeddedEngine
from pagefleet.ocr.engines.line_reading import reading_from_lines
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.image.text_lines import read_lines
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.ppocr import device
from pagefleet.ocr.ppocr.recognition import with_full_contrast

_DPI = 200


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[Engine]:
    yield EmbeddedEngine(read_page, "PP-OCRv6 small", pool, model.page_seconds)


def read_page(page_file: bytes) -> Reading:
    image, rendered = render_upright(page_file, _DPI)
    if rendered.blank:
        return Reading(rendered)
    lines = read_lines(with_full_contrast(np.asarray(image)), rendered.ink)
    return reading_from_lines(image, rendered, lines, device=device())
