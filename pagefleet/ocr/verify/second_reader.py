"""The second reader's work on one page. It runs in a pool process."""

import numpy as np

from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.image.rendered_page import RenderedPage, render_again
from pagefleet.ocr.image.text_lines import FoundLine, read_lines
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.recognition import with_full_contrast
from pagefleet.text.layout.lines import box_around

_MIN_UNREAD_ASPECT = 2  # Width over height. Shorter ink is a speck, or too little to matter.


def read_every_line(page_file: bytes, dpi: int, page: RenderedPage) -> list[FoundLine]:
    lines = read_lines(pixels_of(page_file, dpi, page), page.ink)
    return lines + unread_print(lines, page.ink)


def pixels_of(page_file: bytes, dpi: int, page: RenderedPage) -> Pixels:
    return with_full_contrast(np.asarray(render_again(page_file, dpi, page)))


def unread_print(lines: list[FoundLine], ink: Ink) -> list[FoundLine]:
    """An empty line for print that the detector missed, so that the model's reading of it is not disputed."""
    return [
        FoundLine("", [], [(x0, y0), (x1, y0), (x1, y1), (x0, y1)], [])
        for x0, y0, x1, y1 in ink.words_outside([box_around(line.quad) for line in lines])
        if x1 - x0 >= _MIN_UNREAD_ASPECT * (y1 - y0)
    ]
