"""A black stamp or a scrawl across prose. It cannot be lifted, and spoils too few words to lower the page's score."""

import cv2
import numpy as np

from pagefleet.ocr.image.text_lines import FoundLine
from pagefleet.ocr.marks.page import Page, overlap, padded, scored_words
from pagefleet.schemas.base import Box
from pagefleet.text.layout.lines import box_around, enclose

_MIN_SIDE = 4  # Of the component, in letter heights.
_MIN_WORDS_IN_PROSE, _MIN_SPOILED_LINES = 5, 2
_SURE_CHARACTER = 0.7


def find_overprints(page: Page, lines: list[FoundLine]) -> list[Box]:
    """Where one large component runs through doubtful words in several lines."""
    doubtful = [
        (row, padded(box, -(box[3] - box[1]) / 4))
        for row, line in enumerate(lines)
        if len(line.words) >= _MIN_WORDS_IN_PROSE
        for quad, scores in scored_words(line)
        if min(scores) < _SURE_CHARACTER and (box := box_around(quad))
    ]
    found = []
    is_large = (page.boxes[:, 2:] - page.boxes[:, :2]).min(axis=1) >= _MIN_SIDE * page.letter_height
    for index in np.flatnonzero(is_large).tolist():
        around = tuple(page.boxes[index].tolist())
        spoiled = [(row, box) for row, box in doubtful if overlap(box, around) and _crosses(page, index, box)]
        if len({row for row, _ in spoiled}) >= _MIN_SPOILED_LINES:
            found.append(enclose([box for _, box in spoiled]))
    return found


def _crosses(page: Page, index: int, box: Box) -> bool:
    x0, y0, x1, y1 = box
    canvas = np.zeros((max(1, y1 - y0), max(1, x1 - x0)), np.uint8)
    return bool(cv2.drawContours(canvas, [page.outlines[index]], 0, (1,), offset=(-x0, -y0)).any())
