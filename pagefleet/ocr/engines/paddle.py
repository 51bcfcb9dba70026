"""The default engine: PaddleOCR's PP-OCR models, which run in the pool's processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, Reading, ServerTimeouts
from pagefleet.ocr.engines.embedded import EmbeddedEngine
from pagefleet.ocr.engines.line_reading import FoundLine, reading_from_lines
from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.image.rendered_page import render_upright
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.ppocr import Pixels, device
from pagefleet.ocr.ppocr.detection import find_lines
from pagefleet.ocr.ppocr.recognition import LineReader, recognise, with_full_contrast
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.text.layout.lines import box_around

_DPI = 200
_MAX_MISSED_BOXES = 20
_HIGH_SCORE, _POOR_SCORE = 0.95, 0.85


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[Engine]:
    yield EmbeddedEngine(read_page, "PP-OCRv6 small", pool, model.page_seconds)


def read_page(page_file: bytes) -> Reading:
    image, rendered = render_upright(page_file, _DPI)
    if rendered.blank:
        return Reading(rendered)
    pixels = with_full_contrast(np.asarray(image))
    reader = LineReader()
    lines = [_read(reader, pixels, box) for box in find_lines(pixels, rendered.ink.extent, rendered.ink.letter_height)]
    return reading_from_lines(
        image, rendered, lines + _missed_by_detector(pixels, rendered.ink, lines), device=device()
    )


def _read(reader: LineReader, pixels: Pixels, box: RotatedBox) -> FoundLine:
    read = reader.read(box.crop(pixels))
    # A vertical line may run upwards instead of downwards, and a stamp may be upside down.
    if read.score < (_HIGH_SCORE if box.angle > 45 else _POOR_SCORE):
        flipped = replace(box, angle=box.angle - 180)
        other = recognise(flipped.crop(pixels))
        if other.score > max(read.score, _POOR_SCORE) and len(other.text) > max(2, len(read.text) - 1):
            read, box = other, flipped
    return FoundLine(read.text, read.scores, box.corners(), [box.corners(*span) for span in read.word_spans()])


def _missed_by_detector(pixels: Pixels, ink: Ink, found: list[FoundLine]) -> list[FoundLine]:
    """The detector's scale suits the page's typical print, so it can miss small print and a lone digit."""
    boxes = ink.words_outside([box_around(line.quad) for line in found])
    lines = []
    for x0, y0, x1, y1 in sorted(boxes, key=lambda box: box[0] - box[2])[:_MAX_MISSED_BOXES]:
        pad = 0.4 * (y1 - y0)
        line = _read(LineReader(), pixels, RotatedBox((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0 + 2 * pad, y1 - y0 + pad))
        # A speck or a piece of a picture is easily taken for one letter.
        plausible = sum(map(str.isalnum, line.text)) > 2 or (line.text.isdigit() and y1 - y0 >= ink.letter_height)
        if plausible and line.score >= _HIGH_SCORE:
            lines.append(line)
    return lines
