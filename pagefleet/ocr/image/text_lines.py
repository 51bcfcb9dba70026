"""Detecting and recognising a page's lines with PP-OCR. It is the paddle engine, and a served model's second reader."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pagefleet.ocr.image.ink import Ink
from pagefleet.ocr.ppocr import Pixels
from pagefleet.ocr.ppocr.detection import find_lines
from pagefleet.ocr.ppocr.recognition import LineReader, recognise
from pagefleet.ocr.ppocr.rotated_box import RotatedBox
from pagefleet.text.layout.lines import Quad, box_around

_MAX_MISSED_BOXES = 20
_HIGH_SCORE, _POOR_SCORE = 0.95, 0.85


@dataclass(frozen=True)
class FoundLine:
    text: str
    scores: list[float]
    """The confidence of each character."""
    quad: Quad
    words: Sequence[Quad]

    @property
    def score(self) -> float:
        return sum(self.scores) / len(self.scores) if self.scores else 0.0


def read_lines(pixels: Pixels, ink: Ink) -> list[FoundLine]:
    reader = LineReader()
    lines = [read_line(reader, pixels, box) for box in find_lines(pixels, ink.extent, ink.letter_height)]
    return lines + missed_by_detector(pixels, ink, lines)


def read_line(reader: LineReader, pixels: Pixels, box: RotatedBox) -> FoundLine:
    read = reader.read(box.crop(pixels))
    # A vertical line may run upwards instead of downwards, and a stamp may be upside down.
    if read.score < (_HIGH_SCORE if box.angle > 45 else _POOR_SCORE):
        flipped = replace(box, angle=box.angle - 180)
        other = recognise(flipped.crop(pixels))
        if other.score > max(read.score, _POOR_SCORE) and len(other.text) > max(2, len(read.text) - 1):
            read, box = other, flipped
    return FoundLine(read.text, read.scores, box.corners(), [box.corners(*span) for span in read.word_spans()])


def missed_by_detector(pixels: Pixels, ink: Ink, found: list[FoundLine]) -> list[FoundLine]:
    """The detector's scale suits the page's typical print, so it can miss small print and a lone digit."""
    boxes = ink.words_outside([box_around(line.quad) for line in found])
    lines = []
    for x0, y0, x1, y1 in sorted(boxes, key=lambda box: box[0] - box[2])[:_MAX_MISSED_BOXES]:
        pad = 0.4 * (y1 - y0)
        box = RotatedBox((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0 + 2 * pad, y1 - y0 + pad)
        line = read_line(LineReader(), pixels, box)
        # A speck or a piece of a picture is easily taken for one letter.
        plausible = sum(map(str.isalnum, line.text)) > 2 or (line.text.isdigit() and y1 - y0 >= ink.letter_height)
        if plausible and line.score >= _HIGH_SCORE:
            lines.append(line)
    return lines
