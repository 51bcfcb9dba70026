"""How much of each glyph a reader can see, from renderings of the page with and without its text.

A glyph is seen where drawing it changes the page. That one test covers text under a box, an image or an annotation,
text in the colour of its background, and text that is transparent, clipped, off the page or in a hidden layer.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import reduce

import pypdfium2 as pdfium
from PIL import Image, ImageChops
from pypdfium2 import raw

from pagefleet.documents.glyphs import Area, Glyph, Run, page_objects
from pagefleet.schemas.base import Box

# A glyph is hidden if less than this share of its ink shows. One rule across a comma or a dash covers most of it.
_MIN_SHARE_OF_LETTER, _MIN_SHARE_OF_SIGN = 0.5, 0.1
_SCALE, _MIN_SIDE, _MAX_PIXELS = 2, 1200, 4_000_000
_SMALLEST_PAGE = 400  # In points. A smaller page may be a full one in other units.
_SMALLEST_SIZE, _SMALLEST_WIDTH = 1.5, 0.5  # Of the em, in points. Smaller print is a grey line.
_MIN_CONTRAST = 16  # Of 255. A watermark in 90% grey has 25.
_MIN_EXTENT = 0.3  # A letter of which less than this share of the height or the width is drawn has been clipped.
_MOST_PASSES = 4
_UNSEEN, _SEEN = 1, 2
_SHAPES = (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING)


class Visibility:
    """Measuring recolours the page's objects, so the page cannot be rendered afterwards."""

    def __init__(self, page: pdfium.PdfPage, runs: list[Run], glyphs: list[Glyph]) -> None:
        self._page, self._runs = page, runs
        self.scale, self._unit = scale_of(page), min(1, max(page.get_size()) / _SMALLEST_PAGE)
        self.shown = rendered(page)
        self.background = self._with_text(())
        """The page without its text."""
        self.overprinted = set[Glyph]()
        """The glyphs that are drawn over an earlier one, be that hidden or not."""
        passes = self._passes(glyphs)
        changes = [self._change_by(group, is_only=len(passes) == 1) for group, _ in passes]
        self._draw_only_black_text()
        self.share_seen, self.ink_pixels = dict[Glyph, float](), dict[Glyph, int]()
        for (group, members), change in zip(passes, changes, strict=True):
            states = _pixel_states(ImageChops.invert(self._with_text(group, annotations=False).convert("L")), change)
            for glyph in members:
                self._measure(glyph, states)

    def is_hidden(self, glyph: Glyph) -> bool:
        return self.share_seen[glyph] < (_MIN_SHARE_OF_LETTER if glyph.text.isalnum() else _MIN_SHARE_OF_SIGN)

    def is_tiny(self, glyph: Glyph) -> bool:
        size = glyph.run.size / self._unit
        return size < _SMALLEST_SIZE or size * glyph.run.narrowing < _SMALLEST_WIDTH

    def pixels(self, area: Area, inset: float = 0) -> Box:
        """The part of the rendering that an area covers, less a share of its width and height on each side."""
        left, top, right, bottom = (edge * self.scale for edge in area)
        across, down = inset * (right - left), inset * (bottom - top)
        x0, x1 = _whole_pixels(left + across, right - across, self.shown.width)
        y0, y1 = _whole_pixels(top + down, bottom - down, self.shown.height)
        return x0, y0, x1, y1

    def _passes(self, glyphs: list[Glyph]) -> list[tuple[set[Run], list[Glyph]]]:
        """Groups of runs that do not overlap. A figure over a patch must not make the one beneath it seem visible."""
        by_run = defaultdict[Run, list[Glyph]](list)
        for glyph in glyphs:
            by_run[glyph.run].append(glyph)
        depths = Image.new("L", self.shown.size)
        passes = [(set[Run](), list[Glyph]()) for _ in range(_MOST_PASSES)]
        for run in self._runs:
            beneath = {
                glyph: max(depths.crop(self.pixels(glyph.ink, inset=0.25)).tobytes(), default=0)
                for glyph in by_run[run]
            }
            self.overprinted.update(glyph for glyph, depth in beneath.items() if depth)
            depth = min(max(beneath.values(), default=0), _MOST_PASSES - 1)
            passes[depth][0].add(run)
            passes[depth][1].extend(beneath)
            for glyph in beneath:
                depths.paste(depth + 1, self.pixels(glyph.ink))
        return [one for one in passes if one[0]]

    def _change_by(self, runs: set[Run], *, is_only: bool) -> Image.Image:
        if is_only:
            return difference(self.shown, self.background)
        # A glyph that is printed twice shows only when it is alone, and a white one only on the glyph beneath it.
        alone = difference(self._with_text(runs), self.background)
        return ImageChops.lighter(alone, difference(self.shown, self._with_text(set(self._runs) - runs)))

    def _with_text(self, runs: Collection[Run], *, annotations: bool = True) -> Image.Image:
        for run in self._runs:
            raw.FPDFPageObj_SetIsActive(run.handle, run in runs)
        return rendered(self._page, annotations=annotations)

    def _draw_only_black_text(self) -> None:
        for shape in (shape for kind in _SHAPES for shape in page_objects(self._page, kind)):
            raw.FPDFPageObj_SetIsActive(shape.raw, False)
        for run in self._runs:
            raw.FPDFPageObj_SetFillColor(run.handle, 0, 0, 0, 255)
            raw.FPDFPageObj_SetStrokeColor(run.handle, 0, 0, 0, 255)
            if raw.FPDFTextObj_GetTextRenderMode(run.handle) != raw.FPDF_TEXTRENDERMODE_STROKE:
                raw.FPDFTextObj_SetTextRenderMode(run.handle, raw.FPDF_TEXTRENDERMODE_FILL)

    def _measure(self, glyph: Glyph, states: Image.Image) -> None:
        left, top, right, bottom = glyph.ink
        # For a font that it substitutes, pdfium may report a narrower glyph than it draws.
        inside = states.crop(self.pixels((left, top, right if glyph.run.angle else max(right, glyph.cell[2]), bottom)))
        values = inside.tobytes()
        seen, ink = values.count(_SEEN), len(values) - values.count(0)
        self.ink_pixels[glyph], self.share_seen[glyph] = ink, seen / ink if ink and not self.is_tiny(glyph) else 0
        if glyph.text.isalnum() and (drawn := inside.getbbox()):
            extents = ((drawn[axis + 2] - drawn[axis], glyph.ink[axis + 2] - glyph.ink[axis]) for axis in (0, 1))
            if any(pixels + 1 < _MIN_EXTENT * points * self.scale for pixels, points in extents):
                self.share_seen[glyph] = 0


def scale_of(page: pdfium.PdfPage) -> float:
    width, height = page.get_size()
    return float(min(max(_SCALE, _MIN_SIDE / max(width, height)), math.sqrt(_MAX_PIXELS / (width * height))))


def rendered(page: pdfium.PdfPage, *, annotations: bool = True) -> Image.Image:
    bitmap = page.render(scale=scale_of(page), draw_annots=annotations, may_draw_forms=annotations)
    image: Image.Image = bitmap.to_pil()
    return image


def difference(one: Image.Image, other: Image.Image) -> Image.Image:
    """The largest difference in any channel, since two colours can be equally light."""
    return reduce(ImageChops.lighter, ImageChops.difference(one, other).split())


def noticeable(change: Image.Image) -> Image.Image:
    """255 where a difference can be seen, and 0 elsewhere."""
    return change.point(lambda shade: 255 * (shade >= _MIN_CONTRAST))


def _pixel_states(coverage: Image.Image, change: Image.Image) -> Image.Image:
    """Marks each pixel of ink as seen or unseen. The edge of a glyph need only change in proportion to its coverage."""
    shortfall = ImageChops.subtract(coverage.point(lambda shade: math.ceil(shade * _MIN_CONTRAST / 255)), change)
    states = shortfall.point(lambda shade: _UNSEEN if shade else _SEEN)
    return ImageChops.darker(states, noticeable(ImageChops.lighter(coverage, change)))


def _whole_pixels(start: float, end: float, limit: int) -> tuple[int, int]:
    """Rounds outwards for a thin stroke, which the renderer may shift by a pixel."""
    first, last = (round(start), round(end)) if end - start >= 4 else (math.floor(start - 0.5), math.ceil(end + 0.5))
    return min(max(first, 0), limit), min(max(last, 0), limit)
