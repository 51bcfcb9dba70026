"""Finding print that is too small for the usual working size, as on a newspaper page or a very long receipt.

A page's size in pixels or in inches does not tell: an A4 scan at 600 dpi has as many pixels as an A1 sheet at 200 dpi.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pagefleet.ocr.image.ink import Components, InkAnalysis, heights_of, lines_among, widths_of
from pagefleet.ocr.ppocr import Pixels

# These thresholds were set by inspection, on the drawn sheets of devstack/samples/sheets.py.

_MAX_SCALE = 0.6  # Of the working size to the page's full size. A larger one hides nothing that is legible.
# Heights of letters, in pixels.
_MIN_VISIBLE_HEIGHT, _WORKING_HEIGHT = 5, 8.5  # At the working size: below the first, the ink analysis misses lines.
_MIN_HEIGHT, _MIN_READABLE_HEIGHT, _LEGIBLE_HEIGHT = 3, 4, 13  # As rendered.
_NEIGHBOURHOOD, _MIN_CONTRAST = 15, 25  # Ink is this many grey levels from the mean of a square of that side.
_MAX_WORD_ASPECT = 12
_MIN_PITCH_SPREAD = 0.2  # Of the steps between a line's components. The dots of a leader or a tint are evenly spaced.
_CLEARANCE, _MIN_STROKES = 1.3, 0.6  # For each letter height: how far to look for clear paper, and strokes in a line.
_MAX_GAP_VARIATION = 0.3  # Of the grey levels along a line's middle.
_PLENTY_OF_LINES = 12  # Fewer can be read one by one, after the rest of the page.
_MIN_ZOOM = 1.1


@dataclass(frozen=True)
class SmallPrint:
    zoom: float
    """How much larger the page must be rendered."""
    height: float
    """Of its letters, in pixels at that zoom."""
    is_plentiful: bool

    @property
    def working_scale(self) -> float:
        return _WORKING_HEIGHT / self.height

    @property
    def max_letter_height(self) -> float:
        """The ink analysis measures blurred words, which are higher than single letters."""
        return 1.5 * self.height


def find_small_print(page: InkAnalysis, max_zoom: float) -> SmallPrint | None:
    if page.ink.scale / max_zoom > _MAX_SCALE:
        return None
    limit = _MIN_VISIBLE_HEIGHT / page.ink.scale
    if max_zoom >= _MIN_ZOOM:
        limit = max(limit, 2 / 3 * _LEGIBLE_HEIGHT)
    grey = page.grey if page.background_level >= 128 else 255 - page.grey
    inked = cv2.adaptiveThreshold(
        grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, _NEIGHBOURHOOD, _MIN_CONTRAST
    )
    stats = np.asarray(cv2.connectedComponentsWithStats(inked)[2][1:], np.int32)
    components = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
    # The page is not yet upright.
    across, down = _line_heights(grey, components, limit), _line_heights(grey.T, components[:, [1, 0, 3, 2]], limit)
    heights = max(across, down, key=len)
    if not heights:
        return None
    height = float(np.median(heights))
    zoom = min(max_zoom, _LEGIBLE_HEIGHT / height)
    zoom = zoom if zoom >= _MIN_ZOOM else 1.0
    return SmallPrint(zoom, zoom * height, len(heights) >= _PLENTY_OF_LINES and zoom * height >= _MIN_READABLE_HEIGHT)


def _line_heights(grey: Pixels, components: Components, limit: float) -> list[float]:
    """The typical letter height of each line in which that is under the limit."""
    heights, widths = heights_of(components), widths_of(components)
    is_small = (heights >= _MIN_HEIGHT) & (heights < 1.6 * limit) & (widths <= _MAX_WORD_ASPECT * heights)
    lines = lines_among(components[is_small], round(limit))
    measured = ((line, float(np.median(heights_of(line)))) for line in lines)
    return [height for line, height in measured if height < limit and _is_text(grey, line, height)]


def _is_text(grey: Pixels, line: Components, height: float) -> bool:
    """Grain, a halftone and the serifs of larger print also line up, but have no clear paper above and below them."""
    xs, ys = (line[:, 0] + line[:, 2]) / 2, (line[:, 1] + line[:, 3]) / 2
    along = np.arange(line[:, 0].min(), line[:, 2].max())
    reach = round(_CLEARANCE * height)
    rows = np.polyval(np.polyfit(xs, ys, 1), along).astype(np.intp) + np.arange(-reach, reach + 1)[:, None]
    strip = grey[rows.clip(0, len(grey) - 1), along].astype(np.float32)
    variation = strip.std(axis=1)
    is_clear = max(variation[:reach].min(), variation[-reach:].min()) < _MAX_GAP_VARIATION * variation[reach]
    # Dashes and a broken rule have fewer strokes than letters.
    is_dark = strip[reach] < strip[reach].mean()
    has_strokes = np.count_nonzero(is_dark[1:] > is_dark[:-1]) * height >= _MIN_STROKES * len(along)
    steps = np.diff(np.sort(xs))
    return bool(is_clear and has_strokes and steps.std() > _MIN_PITCH_SPREAD * steps.mean())
