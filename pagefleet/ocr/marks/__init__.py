"""What a line recogniser drops or misreads: tick boxes, comb fields, strikes, lone signs, drop capitals and stamps.

The thresholds in this package were set by inspection, on drawn pages such as those of tests/unit/test_marks.py, and
so that they find nothing on ordinary scans. docs/marks.md has the results.
"""

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.combs import read_combs
from pagefleet.ocr.marks.drop_capitals import read_drop_capitals
from pagefleet.ocr.marks.frames import find_frames
from pagefleet.ocr.marks.overprints import find_overprints
from pagefleet.ocr.marks.page import binarise
from pagefleet.ocr.marks.signs import read_signs
from pagefleet.ocr.marks.strikes import read_strikes
from pagefleet.ocr.marks.tick_boxes import read_tick_boxes
from pagefleet.ocr.ppocr import Pixels
from pagefleet.schemas.base import Box


def read_marks(pixels: Pixels, letter_height: float, lines: list[FoundLine]) -> tuple[list[FoundLine], list[Box]]:
    """The lines with the page's marks written into them, and the marks that could not be read with confidence."""
    page = binarise(pixels, letter_height, lines)
    lines, frames = read_combs(page, lines, find_frames(page))
    lines = read_tick_boxes(page, lines, frames)
    lines = read_drop_capitals(page, lines)
    page.unclear += find_overprints(page, lines)
    # Strikes come after the steps that read a line again, which would lose their notation.
    lines = read_strikes(page, lines)
    return read_signs(page, lines), page.unclear
