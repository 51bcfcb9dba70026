"""A page's lines, measured but not recognised."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import cv2
import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.detection import find_lines
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.schemas.results import Block

_SQUEEZE = 0.5  # Of the page's width. It halves the detector's time, but closes the gaps between columns.
_LETTER_GAP = 0.12  # In line heights. A wider gap is a space.


@dataclass(frozen=True)
class InkLine:
    box: RotatedBox
    in_word: NDArray[np.bool_]
    """For each pixel of the box's length."""

    def length_after(self, start: float) -> int:
        """The length of its words from that fraction on, without the spaces, which justified text stretches."""
        return int(self.in_word[round(start * len(self.in_word)) :].sum())


def ink_lines(pixels: Pixels, ink: Ink, blocks: Sequence[Block]) -> list[InkLine]:
    boxes = find_lines(pixels, ink.extent, ink.letter_height, _SQUEEZE if _is_one_column(blocks) else 1)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return [InkLine(box, _in_word(box.crop(grey))) for box in boxes]


def _is_one_column(blocks: Sequence[Block]) -> bool:
    boxes = [block.bbox for block in blocks if block.bbox and block.label != "Table"]
    return len(boxes) == len(blocks) and not any(
        one[2] <= other[0] and min(one[3], other[3]) - max(one[1], other[1]) > (one[3] - one[1]) / 2
        for one, other in permutations(boxes, 2)
    )


def _in_word(line: Pixels) -> NDArray[np.bool_]:
    middle = line[len(line) // 4 : len(line) - len(line) // 4]
    inked = cv2.threshold(middle, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1].max(axis=0, keepdims=True)
    kernel = np.ones((1, 1 + round(_LETTER_GAP * len(line))), np.uint8)
    return np.asarray(cv2.morphologyEx(inked, cv2.MORPH_CLOSE, kernel)[0] > 0)
