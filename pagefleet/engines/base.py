"""What every engine takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from PIL import Image, ImageStat

from pagefleet.documents.images import DAMAGED_IMAGE
from pagefleet.documents.render import check_images_decode, render, turned
from pagefleet.errors import PageError, ServerError
from pagefleet.layout.lines import enclose
from pagefleet.paper.blank import has_faded_lines, has_faint_print, is_blank
from pagefleet.paper.ink import FAINTEST_PRINT, Ink, survey
from pagefleet.paper.orientation import find_rotation
from pagefleet.results import Block, Box, Reason, Settings


@dataclass(frozen=True)
class Sheet:
    """A rendered page without its pixels, which stay in the process that rendered it."""

    width: int
    height: int
    ink: Ink
    damaged: bool
    blank: bool = False
    rotation: int = 0
    """The degrees clockwise that it was turned. The size and the ink are those of the turned page."""


@dataclass
class Reading:
    """An engine's account of one page. The verdict turns it into a status."""

    sheet: Sheet
    blocks: list[Block] = field(default_factory=list)
    doubts: list[Reason] = field(default_factory=list)
    cut_off: Reason | None = None
    failure: Reason | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    evidence: Callable[[], dict[str, Any]] | None = None
    """Gives the bulky diagnostics that only a flagged page keeps."""
    outage: ServerError | None = None
    """The server went away, and the rest is what had been read by then."""


@dataclass(frozen=True)
class ServerTerms:
    """How long a served model's server is waited for, and what else is known of its life."""

    ready_by: float
    """A time by the wall clock, so that loading the engine counts against it too."""
    away_seconds: float
    """How long a server that was ready may be away before pages give up on it."""
    why_dead: Callable[[], str | None] = lambda: None


class Engine(Protocol):
    @property
    def identity(self) -> dict[str, object]:
        """The fields of `Settings` that only a running engine knows. A result is reused only if they are the same."""

    async def read(self, page_file: bytes, settings: Settings) -> Reading: ...


def render_sheet(page_file: bytes, dpi: int, turn: int = 0) -> tuple[Image.Image, Sheet]:
    """The page upright, as every engine is given it. `turn` is what a model asked for beyond that."""
    rendering = render(page_file, dpi)
    image, page = rendering.image, survey(rendering.image)
    if is_faint := is_blank(page):
        for view in _views(image):
            if has_faint_print(faint := survey(view, FAINTEST_PRINT)):
                image, page = view, faint
                break
        else:
            check_images_decode(page_file)
            if rendering.damaged:
                raise PageError("corrupt_file", DAMAGED_IMAGE)
            return image, Sheet(*image.size, page.ink, damaged=False, blank=True)
    if rotation := (find_rotation(page) + turn) % 360:
        image = turned(image, rotation)
        page = survey(image, FAINTEST_PRINT) if is_faint else survey(image)
    if not is_faint and page.has_fainter_ink and has_faded_lines(faint := survey(image, FAINTEST_PRINT)):
        page = faint
    return image, Sheet(*image.size, page.ink, rendering.damaged, rotation=rotation)


def _views(image: Image.Image) -> list[Image.Image]:
    """Red on green can be one shade of grey, so a colour page is also seen in its busiest colour."""
    colours = image.split() if image.mode == "RGB" else ()
    return [image, *sorted(colours, key=lambda colour: -ImageStat.Stat(colour).var[0])[:1]]


def at_places(code: str, message: str, places: list[Box], sheet: Sheet) -> list[Reason]:
    """A reason if there are any places, with `{place}` in its message filled in."""
    if not places:
        return []
    x0, y0, x1, y1 = enclose(places)
    place = f"{y0 / sheet.height:.0%} of the way down (pixels {x0},{y0} to {x1},{y1})"
    return [Reason(code=code, message=message.format(place=place), places=places)]
