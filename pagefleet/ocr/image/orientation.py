"""Orientation and skew. A projection profile gives the lines' angle, and probes in four directions tell which is up."""

import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import InkAnalysis
from pagefleet.ocr.image.probes import choose_probes, read_probe

# These thresholds were set by inspection, not measured. The synthetic pages in tests/unit/test_orientation.py are the
# cases that they must get right.

# In degrees. Every engine copes with less than the minimum, and rotating a page blurs it a little.
_MIN_SKEW, _STEEP_SKEW = 2, 15
_SAMPLED_PIXELS, _MIN_COMPONENTS = 8000, 5
_MIN_THICKNESS, _MAX_THICKNESS = 0.6, 3  # Of a letter-sized component, in letter heights.
_MIN_SHARPNESS_GAIN = 1.7  # Of the projection profile, over that of the page as it is.
_FIRST_PROBES, _ALL_PROBES = 4, 10
# In letters recognised. Clean print gives about ten a probe when upright, and under one at any other rotation.
_LETTERS_PER_PROBE, _ENOUGH_LETTERS, _MIN_LETTERS = 4, 14, 6
# A rotation must give this many times the letters of the page as it is. Each reason for caution multiplies that.
_MIN_LEAD, _CAUTION = 2, 3
_FIRST_EAST_ASIAN = "\u2e80"


def find_rotation(page: InkAnalysis) -> int:
    """The degrees clockwise that make the page upright. Without clear evidence, the page stays as it is."""
    letters = _letter_sized(page)
    skew, probes = _skew(page, letters), choose_probes(page, letters, _ALL_PROBES)
    # A diagonal watermark may have more ink than the text that it crosses.
    if abs(skew) >= _STEEP_SKEW and _letters([read_probe(page, probe, 0) for probe in probes]) >= _ENOUGH_LETTERS:
        return 0
    read = {rotation: list[str]() for rotation in (0, 90, 180, 270)}
    for count in (_FIRST_PROBES, _ALL_PROBES):
        for rotation, texts in read.items():
            for probe in probes[len(texts) : count]:
                texts.append(read_probe(page, probe, skew - rotation))
                reads_well = len(texts) > 1 and _letters(texts) >= max(_ENOUGH_LETTERS, _LETTERS_PER_PROBE * len(texts))
                if reads_well and rotation == 0:
                    return -skew % 360
        winner = _clear_winner(read)
        is_certain = _letters(read[winner]) >= 2 * _ENOUGH_LETTERS and _letters(read[0]) < _MIN_LETTERS
        if is_certain or not any(map(_letters, read.values())):
            break
    return (winner - skew) % 360


def _letters(texts: list[str]) -> int:
    return sum(map(len, texts))


def _clear_winner(read: dict[int, list[str]]) -> int:
    """The rotation whose probes gave clearly the most letters, or else 0."""
    best = max(read, key=lambda rotation: _letters(read[rotation]))
    text = "".join(read[best])
    has_upright_words = max(map(len, read[0]), default=0) >= _MIN_LETTERS
    # The recogniser also reads vertical Chinese and Japanese on its side, though such a page is already upright.
    may_be_vertical_script = best == 270 and 2 * sum(letter >= _FIRST_EAST_ASIAN for letter in text) > len(text)
    lead = _MIN_LEAD * _CAUTION ** (has_upright_words + may_be_vertical_script)
    # A note up the margin must not rotate a page whose own script the recogniser lacks.
    widespread = 2 * sum(len(letters) > 1 for letters in read[best]) > len(read[best])
    return best if widespread and len(text) >= max(_MIN_LETTERS, lead * _letters(read[0])) else 0


def _letter_sized(page: InkAnalysis) -> NDArray[np.bool_]:
    ink = page.ink
    thickness = ink.sizes[:, 0] / ink.scale / ink.letter_height
    return np.asarray(ink.is_print & (thickness >= _MIN_THICKNESS) & (thickness <= _MAX_THICKNESS))


def _skew(page: InkAnalysis, letters: NDArray[np.bool_]) -> int:
    """The angle, within 45 degrees of either axis, at which the ink's projection profile is sharpest."""
    if letters.sum() < _MIN_COMPONENTS:
        return 0
    inked = np.flatnonzero(np.append(letters, False)[page.labels])
    random = np.random.default_rng(0)
    ys, xs = np.divmod(random.choice(inked, min(_SAMPLED_PIXELS, len(inked)), replace=False), page.labels.shape[1])
    # Jitter takes the points off the pixel grid, whose own rows and diagonals would look sharp.
    points = (np.stack([xs, ys]) + random.random((2, len(xs)))) / (page.ink.letter_height * page.ink.scale / 2)
    angles = np.arange(-45, 135, 0.5)
    sharpness = np.array([_sharpness(points, angle) for angle in np.radians(angles)])
    best = int(sharpness.argmax())
    skew = (angles[best] + 45) % 90 - 45
    uncorrected = sharpness[np.abs(angles - (angles[best] - skew)) <= 1].max()
    return round(skew) if abs(skew) >= _MIN_SKEW and sharpness[best] > _MIN_SHARPNESS_GAIN * uncorrected else 0


def _sharpness(points: NDArray[np.float64], angle: float) -> float:
    rows = points[1] * np.cos(angle) - points[0] * np.sin(angle)
    counts = np.pad(np.bincount((rows - rows.min()).astype(np.intp)), 2)
    return float(np.square(counts[2:] - counts[:-2]).sum())
