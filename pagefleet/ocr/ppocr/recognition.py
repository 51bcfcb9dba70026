"""Text recognition for one line, with the position and the confidence of each character."""

import re
import statistics
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pagefleet.ocr import ppocr
from pagefleet.ocr.ppocr import Pixels

# The height of the model's input, in pixels. It was trained at the full one. The reduced one costs half as much.
_FULL_HEIGHT, _REDUCED_HEIGHT = 48, 32
_TRIMMED_MARGIN = 0.075  # Of a line's height, above and below, so that the letters stay large at the reduced height.

# These thresholds were set by inspection, while developing on the 13 scans of docs/performance.md.
_MIN_WIDTH, _MAX_WIDTH = 32, 6400  # In pixels of the model's input.
# The cost grows with the width, so wide print is squeezed. Below the minimum, double letters are read as one.
_PIXELS_PER_CHARACTER, _MIN_PIXELS_PER_CHARACTER = 14.5, 11
_MIN_STRETCH, _MAX_STRETCH = 0.7, 1.1  # Factors of the line's width.
_MIN_REDUCED_ASPECT = 4  # Width over height. A shorter line costs little, and is always read at the full height.
_RECENT_LINES = 5
_GOOD_CONFIDENCE, _GOOD_ACCENT = 0.95, 0.8  # Of a line, and of one accented letter.
_MIN_SPACE_PROBABILITY = 0.25
_WORD_PADDING = 0.6  # Beyond the centres of a word's first and last characters, in character pitches.
_FULL_CONTRAST = 128  # In grey levels. An image with a smaller range is stretched.

_EAST_ASIAN = re.compile(r"[\u3040-\u9fff]")
_NARROW_FORMS = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class Recognised:
    text: str
    scores: list[float]
    centres: list[float]
    """The centre of each character, as a fraction of the line's length."""

    @property
    def score(self) -> float:
        return sum(self.scores) / len(self.scores) if self.scores else 0.0

    def word_spans(self) -> list[tuple[float, float]]:
        """Where each word of `text.split()` begins and ends, as fractions of the line's length."""
        steps = np.diff(self.centres)
        half = _WORD_PADDING * float(np.median(steps)) if len(steps) else 0.5
        words = (word.span() for word in re.finditer(r"\S+", self.text))
        return [(max(0.0, self.centres[a] - half), min(1.0, self.centres[b - 1] + half)) for a, b in words]


class LineReader:
    """Reads the lines of one page, at the least size that works. It learns their character pitch as it goes."""

    def __init__(self) -> None:
        self._pitches: list[float] = []

    def read(self, line: Pixels) -> Recognised:
        if line.shape[1] < _MIN_REDUCED_ASPECT * line.shape[0]:
            return recognise(line)
        margin = round(_TRIMMED_MARGIN * len(line))
        trimmed = line[margin : len(line) - margin]
        width = _REDUCED_HEIGHT * line.shape[1] / len(trimmed)
        pitch = statistics.median(self._pitches[-_RECENT_LINES:] or [_PIXELS_PER_CHARACTER])
        stretch = min(_MAX_STRETCH, max(_MIN_STRETCH, _PIXELS_PER_CHARACTER / pitch))
        read = recognise(trimmed, stretch, _REDUCED_HEIGHT)
        is_too_tight = stretch * width < _MIN_PIXELS_PER_CHARACTER * len(read.text)
        if read.score < _GOOD_CONFIDENCE or is_too_tight or _has_doubtful_accent(read):
            read = max(recognise(line), read, key=lambda candidate: sum(candidate.scores))
        self._pitches.append(width / len(read.text) if read.score >= _GOOD_CONFIDENCE else _PIXELS_PER_CHARACTER)
        return read


def _has_doubtful_accent(read: Recognised) -> bool:
    """At the reduced height, the foot of a letter in the line above is easily taken for an accent."""
    letters = zip(read.text, read.scores, strict=True)
    return any(letter.isalpha() and not letter.isascii() and score < _GOOD_ACCENT for letter, score in letters)


def recognise(line: Pixels, stretch: float = 1.0, height: int = _FULL_HEIGHT) -> Recognised:
    size = min(_MAX_WIDTH, max(_MIN_WIDTH, round(stretch * height * line.shape[1] / len(line)))), height
    scaled = cv2.resize(line, size, interpolation=cv2.INTER_AREA if len(line) > height else cv2.INTER_LINEAR)
    probs = ppocr.run(ppocr.RECOGNISER, with_full_contrast(scaled))
    alphabet, best = _alphabet(), probs.argmax(axis=1)
    # A narrow space often loses to the CTC blank in every frame, though it is the runner-up.
    best[(best == 0) & (probs[:, -1] >= _MIN_SPACE_PROBABILITY)] = len(alphabet) - 1
    frames: list[int] = []
    for frame in np.flatnonzero((best > 0) & (best != np.r_[0, best[:-1]])).tolist():
        if not alphabet[best[frame]].isspace() or (frames and not alphabet[best[frames[-1]]].isspace()):
            frames.append(frame)
    text = "".join(alphabet[index] for index in best[frames]).rstrip()
    if not _EAST_ASIAN.search(dashed := text.replace("一", "—")) and re.search("[A-Za-z0-9]", text):
        text = dashed  # The ideograph for one looks the same.
    text, frames = (text if _EAST_ASIAN.search(text) else text.translate(_NARROW_FORMS)), frames[: len(text)]
    scores = [1.0 if letter == " " else float(probs[frame].max()) for letter, frame in zip(text, frames, strict=True)]
    return Recognised(text, scores, [(frame + 0.5) / len(best) for frame in frames])


def with_full_contrast(pixels: Pixels) -> Pixels:
    darkest, lightest = int(pixels.min()), int(pixels.max())
    if not 0 < lightest - darkest < _FULL_CONTRAST:
        return pixels
    return cv2.convertScaleAbs(pixels - darkest, alpha=255 / (lightest - darkest))


@cache
def _alphabet() -> list[str]:
    """The first entry is the CTC blank."""
    return ["", *ppocr.load(ppocr.RECOGNISER).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
