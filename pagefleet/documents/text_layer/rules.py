"""Rules that strike words out or divide cells, found in the rendering of the page without its text."""

from itertools import groupby

from PIL import Image

from pagefleet.documents.glyphs import Area, Glyph
from pagefleet.documents.visibility import Visibility

# In ems above the baseline. An underline lies below this band, and the line above has its own over it.
_BAND_BOTTOM, _BAND_TOP = 0.05, 0.65
_THICKEST_RULE = 0.25  # In ems.
_MIN_CONTRAST = 40  # Of 255.


def is_struck(glyph: Glyph, visibility: Visibility) -> bool:
    left, _, right, _ = glyph.cell
    size, quarter = glyph.run.size, (right - left) / 4
    band = left + quarter, glyph.baseline - _BAND_TOP * size, right - quarter, glyph.baseline - _BAND_BOTTOM * size
    return _has_rule(visibility, band, size, is_vertical=False)


def is_divided(gap: Area, size: float, visibility: Visibility) -> bool:
    """Whether a vertical rule runs through the gap between two words."""
    return _has_rule(visibility, gap, size, is_vertical=True)


def _has_rule(visibility: Visibility, area: Area, size: float, *, is_vertical: bool) -> bool:
    """A rule is a thin stripe that differs from the background on both of its sides."""
    part = visibility.background.crop(visibility.pixels(area)).convert("L")
    if not (part.width and part.height) or part.getcolors(1):
        return False
    shades = part.resize((part.width, 1) if is_vertical else (1, part.height), Image.Resampling.BOX).tobytes()
    background = sorted(shades)[len(shades) // 2]
    stripes = groupby(abs(shade - background) > _MIN_CONTRAST for shade in shades)
    inner = [(differs, len(list(stripe))) for differs, stripe in stripes][1:-1]
    return any(differs and pixels <= _THICKEST_RULE * size * visibility.scale + 1 for differs, pixels in inner)
