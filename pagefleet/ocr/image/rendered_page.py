"""A page as every engine is given it: rendered, turned upright, or found blank."""

from dataclasses import dataclass

from PIL import Image, ImageStat

from pagefleet.documents.images import DAMAGED_IMAGE
from pagefleet.documents.render import check_images_decode, render, turned
from pagefleet.errors import PageError
from pagefleet.ocr.image.blank import has_faded_lines, has_faint_print, is_blank
from pagefleet.ocr.image.ink import FAINTEST_PRINT, Ink, analyse_ink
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
    """The degrees clockwise that it was turned. The size and the ink are those of the turned page."""


def render_sheet(page_file: bytes, dpi: int, turn: int = 0) -> tuple[Image.Image, RenderedPage]:
    """The page upright, as every engine is given it. `turn` is what a model asked for beyond that."""
    rendering = render(page_file, dpi)
    image, page = rendering.image, analyse_ink(rendering.image)
    if is_faint := is_blank(page):
        for view in _views(image):
            if has_faint_print(faint := analyse_ink(view, FAINTEST_PRINT)):
                image, page = view, faint
                break
        else:
            check_images_decode(page_file)
            if rendering.damaged:
                raise PageError("corrupt_file", DAMAGED_IMAGE)
            return image, RenderedPage(*image.size, page.ink, damaged=False, blank=True)
    if rotation := (find_rotation(page) + turn) % 360:
        image = turned(image, rotation)
        page = analyse_ink(image, FAINTEST_PRINT) if is_faint else analyse_ink(image)
    if not is_faint and page.has_fainter_ink and has_faded_lines(faint := analyse_ink(image, FAINTEST_PRINT)):
        page = faint
    return image, RenderedPage(*image.size, page.ink, rendering.damaged, rotation=rotation)


def _views(image: Image.Image) -> list[Image.Image]:
    """Red on green can be one shade of grey, so a colour page is also seen in its busiest colour."""
    colours = image.split() if image.mode == "RGB" else ()
    return [image, *sorted(colours, key=lambda colour: -ImageStat.Stat(colour).var[0])[:1]]


def at_places(code: str, message: str, places: list[Box], sheet: RenderedPage) -> list[Reason]:
    """A reason if there are any places, with `{place}` in its message filled in."""
    if not places:
        return []
    x0, y0, x1, y1 = enclose(places)
    place = f"{y0 / sheet.height:.0%} of the way down (pixels {x0},{y0} to {x1},{y1})"
    return [Reason(code=code, message=message.format(place=place), places=places)]
