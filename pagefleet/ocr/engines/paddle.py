"""The default engine: PaddleOCR's PP-OCR models, which run in the pool's processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape

import numpy as np
from PIL import Image

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, Reading, ServerTimeouts
from pagefleet.ocr.engines.embedded import EmbeddedEngine
from pagefleet.ocr.engines.line_reading import reading_from_lines
from pagefleet.ocr.image.rendered_page import RenderedPage, reasons_at, render_upright
from pagefleet.ocr.image.text_lines import read_lines
from pagefleet.ocr.marks import read_marks
from pagefleet.ocr.marks.page import overlap
from pagefleet.ocr.marks.stamps import Stamp, lift_stamps
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.ppocr import device
from pagefleet.ocr.ppocr.recognition import with_full_contrast
from pagefleet.schemas.base import Box
from pagefleet.schemas.results import Block, TextLine
from pagefleet.text.layout.lines import box_around
from pagefleet.text.markup import with_deletions

_DPI = 200


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[Engine]:
    yield EmbeddedEngine(read_page, "PP-OCRv6 small", pool, model.page_seconds)


def read_page(page_file: bytes) -> Reading:
    image, rendered = render_upright(page_file, _DPI)
    if rendered.blank:
        return Reading(rendered)
    pixels, stamps = lift_stamps(with_full_contrast(np.asarray(image)), rendered.ink.letter_height)
    lines = read_lines(pixels, rendered.ink)
    lines, unclear = read_marks(pixels, rendered.ink.letter_height, lines)
    reading = reading_from_lines(Image.fromarray(pixels) if stamps else image, rendered, lines, device=device())
    for block in reading.blocks:
        block.html = with_deletions(block.html)
    for stamp in stamps:
        _add_stamp(reading, stamp)
    unclear += [stamp.box for stamp in stamps if stamp.is_unclear(lines)]
    message = (
        "A box, a stroke, a large capital or a stamp could not be read for certain, {where}. Check the scan there."
    )
    reading.warnings += reasons_at("mark_unclear", message, [_on_page(box, rendered) for box in unclear], rendered)
    return reading


def _add_stamp(reading: Reading, stamp: Stamp) -> None:
    """Its block follows those that it lies over, so that its words stay out of their sentences."""
    lines = [
        TextLine(
            text=line.text,
            bbox=_on_page(box_around(line.quad), reading.rendered),
            words=[_on_page(box_around(word), reading.rendered) for word in line.words],
            confidence=round(line.score, 3),
        )
        for line in stamp.lines
    ]
    text, box = " ".join(line.text for line in lines), _on_page(stamp.box, reading.rendered)
    confidence = round(min(line.score for line in stamp.lines), 4)
    html = f"<p>{escape(text, quote=False)}</p>"
    under = [index for index, block in enumerate(reading.blocks) if block.bbox and overlap(block.bbox, box)]
    reading.blocks.insert(
        under[-1] + 1 if under else len(reading.blocks),
        Block(label="Stamp", bbox=box, text=text, html=html, confidence=confidence, lines=lines),
    )


def _on_page(box: Box, page: RenderedPage) -> Box:
    x0, y0, x1, y1 = (min(max(0, edge), side) for edge, side in zip(box, (page.width, page.height) * 2, strict=True))
    return x0, y0, x1, y1
