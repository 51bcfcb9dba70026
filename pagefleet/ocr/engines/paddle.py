"""The embedded engine: PaddleOCR's models, as RapidOCR's wheel ships them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np

from pagefleet.config import ModelConfig
from pagefleet.ocr.engines.base import Engine, Reading, ServerTimeouts
from pagefleet.ocr.engines.embedded import EmbeddedEngine
from pagefleet.ocr.engines.line_reading import FoundLine, reading_from_lines
from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.image.rendered_page import render_sheet
from pagefleet.ocr.pool import ProcessPool
from pagefleet.ocr.ppocr import Pixels, device
from pagefleet.ocr.ppocr.detection import find_lines
from pagefleet.ocr.ppocr.recognition import LineReader, recognise, with_full_contrast
from pagefleet.ocr.ppocr.strips import Strip
from pagefleet.text.layout.lines import box_around

_DPI = 200
_MOST_SECOND_LOOKS = 20
_SURE, _POOR = 0.95, 0.85


@asynccontextmanager
async def open_engine(model: ModelConfig, pool: ProcessPool, timeouts: ServerTimeouts) -> AsyncIterator[Engine]:
    yield EmbeddedEngine(read_page, "PP-OCRv6 small", pool, model.page_seconds)


def read_page(page_file: bytes) -> Reading:
    image, sheet = render_sheet(page_file, _DPI)
    if sheet.blank:
        return Reading(sheet)
    pixels = with_full_contrast(np.asarray(image))
    reader = LineReader()
    lines = [_read(reader, pixels, strip) for strip in find_lines(pixels, sheet.ink.extent, sheet.ink.letter_height)]
    return reading_from_lines(image, sheet, lines + _passed_over(pixels, sheet.ink, lines), device=device())


def _read(reader: LineReader, pixels: Pixels, strip: Strip) -> FoundLine:
    read = reader.read(strip.cut_from(pixels))
    # It may run up the page and not down, or be a stamp that was put on upside down.
    if read.score < (_SURE if strip.angle > 45 else _POOR):
        reversed_strip = replace(strip, angle=strip.angle - 180)
        other = recognise(reversed_strip.cut_from(pixels))
        if other.score > max(read.score, _POOR) and len(other.text) > max(2, len(read.text) - 1):
            read, strip = other, reversed_strip
    return FoundLine(read.text, read.scores, strip.corners(), [strip.corners(*span) for span in read.word_spans()])


def _passed_over(pixels: Pixels, ink: Ink, found: list[FoundLine]) -> list[FoundLine]:
    """The detector's scale suits the usual print, so it can miss small print and a digit that stands alone."""
    boxes = ink.words_outside([box_around(line.quad) for line in found])
    lines = []
    for x0, y0, x1, y1 in sorted(boxes, key=lambda box: box[0] - box[2])[:_MOST_SECOND_LOOKS]:
        room = 0.4 * (y1 - y0)
        line = _read(LineReader(), pixels, Strip((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0 + 2 * room, y1 - y0 + room))
        # A speck or a piece of a picture is easily taken for one letter.
        plausible = sum(map(str.isalnum, line.text)) > 2 or (line.text.isdigit() and y1 - y0 >= ink.letter_height)
        if plausible and line.score >= _SURE:
            lines.append(line)
    return lines
