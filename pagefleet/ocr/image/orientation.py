"""Which way is up. The ink gives the direction of the lines, and a few letters read in each direction give the rest."""

import numpy as np
from numpy.typing import NDArray

from pagefleet.ocr.image.ink import Survey
from pagefleet.ocr.image.samples import letters_read, spots

# Every engine reads through less than this, and turning a page blurs it a little.
_LEAST_SKEW, _STEEP = 2, 15
_POINTS, _FEWEST_MARKS, _SHARPER = 8000, 5, 1.7
_FIRST_SPOTS, _ALL_SPOTS = 4, 10
# Sound print gives about ten letters a spot the right way up, and under one any other way.
_LETTERS_A_SPOT, _ENOUGH_LETTERS = 4, 14
_FEWEST_LETTERS, _CLEAR_LEAD = 6, 2
_FIRST_EAST_ASIAN = "\u2e80"


def find_rotation(page: Survey) -> int:
    """The degrees clockwise that make the page upright. In doubt it stays as it is."""
    letters = _letter_sized(page)
    skew, places = _skew(page, letters), spots(page, letters, _ALL_SPOTS)
    # A watermark may have more ink than the text that it crosses.
    if abs(skew) >= _STEEP and _letters([letters_read(page, spot, 0) for spot in places]) >= _ENOUGH_LETTERS:
        return 0
    read = {turn: list[str]() for turn in (0, 90, 180, 270)}
    for count in (_FIRST_SPOTS, _ALL_SPOTS):
        for turn, texts in read.items():
            for spot in places[len(texts) : count]:
                texts.append(letters_read(page, spot, skew - turn))
                settled = len(texts) > 1 and _letters(texts) >= max(_ENOUGH_LETTERS, _LETTERS_A_SPOT * len(texts))
                if settled and turn == 0:
                    return -skew % 360
        winner = _clear_winner(read)
        is_beyond_doubt = _letters(read[winner]) >= 2 * _ENOUGH_LETTERS and _letters(read[0]) < _FEWEST_LETTERS
        if is_beyond_doubt or not any(map(_letters, read.values())):
            break
    return (winner - skew) % 360


def _letters(texts: list[str]) -> int:
    return sum(map(len, texts))


def _clear_winner(read: dict[int, list[str]]) -> int:
    best = max(read, key=lambda turn: _letters(read[turn]))
    # Where whole words stand upright, only a far larger body of print turns the page.
    text, lead = "".join(read[best]), _CLEAR_LEAD * (3 if max(map(len, read[0]), default=0) >= _FEWEST_LETTERS else 1)
    # The recogniser also knows Chinese and Japanese columns on their side, and those are upright as they stand.
    if best == 270 and 2 * sum(letter >= _FIRST_EAST_ASIAN for letter in text) > len(text):
        lead *= 3
    # A note up the margin must not turn a page whose own script the recogniser lacks.
    widespread = 2 * sum(len(letters) > 1 for letters in read[best]) > len(read[best])
    return best if widespread and len(text) >= max(_FEWEST_LETTERS, lead * _letters(read[0])) else 0


def _letter_sized(page: Survey) -> NDArray[np.bool_]:
    ink = page.ink
    thickness = ink.sizes[:, 0] / ink.scale / ink.letter_height
    return np.asarray(ink.printed & (thickness >= 0.6) & (thickness <= 3))


def _skew(page: Survey, letters: NDArray[np.bool_]) -> int:
    """The angle, within 45 degrees of either axis, along which the ink falls into the sharpest rows."""
    if letters.sum() < _FEWEST_MARKS:
        return 0
    inked = np.flatnonzero(np.append(letters, False)[page.owners])
    random = np.random.default_rng(0)
    ys, xs = np.divmod(random.choice(inked, min(_POINTS, len(inked)), replace=False), page.owners.shape[1])
    # Off the pixel grid, whose own rows and diagonals are sharp.
    points = (np.stack([xs, ys]) + random.random((2, len(xs)))) / (page.ink.letter_height * page.ink.scale / 2)
    angles = np.arange(-45, 135, 0.5)
    sharpness = np.array([_sharpness(points, angle) for angle in np.radians(angles)])
    best = int(sharpness.argmax())
    skew = (angles[best] + 45) % 90 - 45
    level = sharpness[np.abs(angles - (angles[best] - skew)) <= 1].max()
    return round(skew) if abs(skew) >= _LEAST_SKEW and sharpness[best] > _SHARPER * level else 0


def _sharpness(points: NDArray[np.float64], angle: float) -> float:
    rows = points[1] * np.cos(angle) - points[0] * np.sin(angle)
    counts = np.pad(np.bincount((rows - rows.min()).astype(np.intp)), 2)
    return float(np.square(counts[2:] - counts[:-2]).sum())
