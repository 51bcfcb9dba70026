"""Scans as the second reader sees them, with the CPU time that it takes."""

import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.verification.corpus import DPI
from pagefleet.config import Limits
from pagefleet.documents import open_document
from pagefleet.ocr import ppocr
from pagefleet.ocr.image.rendered_page import RenderedPage, render_upright
from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.verify.check import Check, check_fully, check_quickly
from pagefleet.ocr.verify.second_reader import read_every_line
from pagefleet.schemas.results import Block


@dataclass(frozen=True)
class SecondReading:
    page_file: bytes
    page: RenderedPage
    lines: list[FoundLine]
    cpu_seconds: float

    def check(self, mode: str, blocks: list[Block]) -> Check:
        if mode == "quick":
            return check_quickly(self.page_file, DPI, self.page, blocks)
        return check_fully(self.lines, self.page, blocks)


@cache
def second_reading(path: Path) -> SecondReading:
    return read(page_file_of(path))


def page_file_of(path: Path) -> bytes:
    with open_document(path, Limits()) as document:
        return document.page_file(1)


def read(page_file: bytes) -> SecondReading:
    _, page = render_upright(page_file, DPI)
    for model in (ppocr.DETECTOR, ppocr.RECOGNISER):
        ppocr.load(model)  # A process does this once, so it is no part of a page's cost.
    started = time.process_time()
    lines = read_every_line(page_file, DPI, page)
    return SecondReading(page_file, page, lines, time.process_time() - started)
