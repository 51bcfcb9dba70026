"""The first step of every engine: render a page, check whether it is blank, and rotate it upright."""

from dataclasses import dataclass, replace

from PIL import Image, ImageStat

from pagefleet.documents.images import DAMAGED_IMAGE
from pagefleet.documents.render import check_images_decode, render, rotated
from pagefleet.errors import PageError
from pagefleet.ocr.image.blank import has_faded_lines, has_faint_print, is_blank
from pagefleet.ocr.image.ink import FAINT_PRINT_THRESHOLD, Ink, InkAnalysis, analyse_ink
from pagefleet.ocr.image.orientation import find_rotation
from pagefleet.ocr.image.small_print import SmallPrint, find_small_print
from pagefleet.schemas.base import Box
from pagefleet.schemas.reasons import Reason
from pagefleet.text.layout.lines import enclose


@dataclass(frozen=True)
class RenderedPage:
    """A rendered page without its pixels, which stay in the process that rendered it."""

    width: int
    height: int
    ink: Ink
    damaged: bool
    blank: bool = False
    rotation: int = 0
    """The degrees clockwise by which it was rotated. The size and the ink are those of the rotated page."""
    zoom: float = 1.0
    """How much larger than usual it was rendered, for its small print."""


def render_upright(page_file: bytes, dpi: int, extra_rotation: int = 0) -> tuple[Image.Image, RenderedPage]:
    """`extra_rotation` is what a model has asked for, in addition to the rotation that we detect."""
    rendering, zoom = render(page_file, dpi), 1.0
    image, page = rendering.image, analyse_ink(rendering.image)
    if small := find_small_print(page, rendering.max_zoom):
        if (zoom := small.zoom) > 1:
            del rendering, image, page  # A large sheet takes much memory.
            rendering = render(page_file, dpi, zoom)
        image, page = rendering.image, _analyse(rendering.image, small)
    if is_faint := is_blank(page):
        for view in _views(image):
            if has_faint_print(faint := _analyse(view, small, faint=True)):
                image, page = view, faint
                break
        else:
            check_images_decode(page_file)
            if rendering.damaged:
                raise PageError("corrupt_file", DAMAGED_IMAGE)
            return image, RenderedPage(*image.size, page.ink, damaged=False, blank=True, zoom=zoom)
    if rotation := (find_rotation(page) + extra_rotation) % 360:
        image = rotated(image, rotation)
        del page
        page = _analyse(image, small, faint=is_faint)
    if not is_faint and page.has_fainter_ink and has_faded_lines(faint := _analyse(image, small, faint=True)):
        page = faint
    ink = page.ink.with_large_print(analyse_ink(image).ink) if small else page.ink
    return image, RenderedPage(*image.size, ink, rendering.damaged, rotation=rotation, zoom=zoom)


def render_again(page_file: bytes, dpi: int, page: RenderedPage) -> Image.Image:
    """The pixels that the page's boxes refer to."""
    return rotated(render(page_file, dpi, page.zoom).image, page.rotation)


def _analyse(image: Image.Image, small: SmallPrint | None, *, faint: bool = False) -> InkAnalysis:
    scale = small.working_scale if small else 0.0
    page = analyse_ink(image, FAINT_PRINT_THRESHOLD, scale) if faint else analyse_ink(image, min_scale=scale)
    if small and small.is_plentiful:
        return replace(page, ink=replace(page.ink, max_letter_height=small.max_letter_height))
    return page


def _views(image: Image.Image) -> list[Image.Image]:
    """Red on green can be a single grey level, so a colour page is also checked in its most varied channel."""
    channels = image.split() if image.mode == "RGB" else ()
    return [image, *sorted(channels, key=lambda channel: -ImageStat.Stat(channel).var[0])[:1]]


def reasons_at(code: str, message: str, boxes: list[Box], page: RenderedPage) -> list[Reason]:
    """One reason that points at the boxes, with `{where}` in its message filled in, if there are any boxes."""
    if not boxes:
        return []
    x0, y0, x1, y1 = enclose(boxes)
    where = f"{y0 / page.height:.0%} of the way down (pixels {x0},{y0} to {x1},{y1})"
    return [Reason(code=code, message=message.format(where=where), places=boxes)]
