"""The text of one line, with the place and the certainty of each character."""

import re
import statistics
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pagefleet.ocr import ppocr
from pagefleet.ocr.ppocr import Pixels

_MODEL = "PP-OCRv6_rec_small.onnx"
_HEIGHT, _NARROWEST, _WIDEST = 48, 32, 6400
# The cost lies in the width, so wide print is squeezed. With fewer pixels a character, double letters become one.
_PIXELS_A_CHARACTER, _LEAST_PIXELS_A_CHARACTER = 14.5, 12
_TIGHTEST_SQUEEZE, _SHORTEST_SQUEEZED = 0.7, 4
_SURE = 0.9
_LEAST_SPACE = 0.25
_FULL_CONTRAST = 128
_EAST_ASIAN = re.compile(r"[\u3040-\u9fff]")
_NARROW_FORMS = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Recognised:
    text: str
    scores: list[float]
    places: list[float]
    """The middle of each character, as a share of the line's length."""

    @property
    def score(self) -> float:
        return sum(self.scores) / len(self.scores) if self.scores else 0.0

    def word_spans(self) -> list[tuple[float, float]]:
        """Where each word of `text.split()` begins and ends, as shares of the line's length."""
        steps = np.diff(self.places)
        half = 0.6 * float(np.median(steps)) if len(steps) else 0.5
        words = (word.span() for word in re.finditer(r"\S+", self.text))
        return [(max(0.0, self.places[a] - half), min(1.0, self.places[b - 1] + half)) for a, b in words]


class LineReader:
    """For the lines of one page, whose print it gets to know."""

    def __init__(self) -> None:
        self._pitches: list[float] = []

    def read(self, line: Pixels) -> Recognised:
        width = _HEIGHT * line.shape[1] / line.shape[0]
        if width < _SHORTEST_SQUEEZED * _HEIGHT:
            return recognise(line)
        pitch = statistics.median(self._pitches[-5:] or [_PIXELS_A_CHARACTER])
        squeeze = min(1.0, max(_TIGHTEST_SQUEEZE, _PIXELS_A_CHARACTER / pitch))
        read = recognise(line, squeeze)
        if squeeze < 0.95 and (read.score < _SURE or squeeze * width < _LEAST_PIXELS_A_CHARACTER * len(read.text)):
            read = max(recognise(line), read, key=lambda candidate: sum(candidate.scores))
        self._pitches.append(width / len(read.text) if read.score >= _SURE else _PIXELS_A_CHARACTER)
        return read


def recognise(line: Pixels, squeeze: float = 1.0) -> Recognised:
    height, width = line.shape[:2]
    size = min(_WIDEST, max(_NARROWEST, round(squeeze * _HEIGHT * width / height))), _HEIGHT
    scaled = cv2.resize(line, size, interpolation=cv2.INTER_AREA if height > _HEIGHT else cv2.INTER_LINEAR)
    odds = ppocr.run(_MODEL, with_full_contrast(scaled))
    alphabet, best = _alphabet(), odds.argmax(axis=1)
    # A narrow gap often loses to "nothing here" in every frame, though it is the runner-up.
    best[(best == 0) & (odds[:, -1] >= _LEAST_SPACE)] = len(alphabet) - 1
    frames: list[int] = []
    for frame in np.flatnonzero((best > 0) & (best != np.r_[0, best[:-1]])).tolist():
        if not alphabet[best[frame]].isspace() or (frames and not alphabet[best[frames[-1]]].isspace()):
            frames.append(frame)
    text = "".join(alphabet[index] for index in best[frames]).rstrip()
    text, frames = (text if _EAST_ASIAN.search(text) else text.translate(_NARROW_FORMS)), frames[: len(text)]
    scores = [1.0 if letter == " " else float(odds[frame].max()) for letter, frame in zip(text, frames, strict=True)]
    return Recognised(text, scores, [(frame + 0.5) / len(best) for frame in frames])


def with_full_contrast(pixels: Pixels) -> Pixels:
    darkest, lightest = int(pixels.min()), int(pixels.max())
    if not 0 < lightest - darkest < _FULL_CONTRAST:
        return pixels
    return cv2.convertScaleAbs(pixels - darkest, alpha=255 / (lightest - darkest))


@cache
def _alphabet() -> list[str]:
    """The first stands for no character."""
    return ["", *ppocr.load(_MODEL).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
