"""The first step of every engine: render a page, check whether it is blank, and rotate it upright."""

from dataclasses import dataclass

from PIL import Image, ImageStat

from pagefleet.documents.images import DAMAGED_IMAGE
from pagefleet.documents.render import check_images_decode, render, rotated
from pagefleet.errors import PageError
from pagefleet.ocr.image.blank import has_faded_lines, has_faint_print, is_blank
from pagefleet.ocr.image.ink import FAINT_PRINT_THRESHOLD, Ink, analyse_ink
from pagefleet.ocr.image.orientation import find_rotation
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


def render_upright(page_file: bytes, dpi: int, extra_rotation: int = 0) -> tuple[Image.Image, RenderedPage]:
    """`extra_rotation` is what a model has asked for, in addition to the rotation that we detect."""
    rendering = render(page_file, dpi)
    image, page = rendering.image, analyse_ink(rendering.image)
    if is_faint := is_blank(page):
        for view in _views(image):
            if has_faint_print(faint := analyse_ink(view, FAINT_PRINT_THRESHOLD)):
                image, page = view, faint
                break
        else:
            check_images_decode(page_file)
            if rendering.damaged:
                raise PageError("corrupt_file", DAMAGED_IMAGE)
            return image, RenderedPage(*image.size, page.ink, damaged=False, blank=True)
    if rotation := (find_rotation(page) + extra_rotation) % 360:
        image = rotated(image, rotation)
        page = analyse_ink(image, FAINT_PRINT_THRESHOLD) if is_faint else analyse_ink(image)
    if not is_faint and page.has_fainter_ink and has_faded_lines(faint := analyse_ink(image, FAINT_PRINT_THRESHOLD)):
        page = faint
    return image, RenderedPage(*image.size, page.ink, rendering.damaged, rotation=rotation)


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
