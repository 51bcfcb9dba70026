"""What every engine takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from PIL import Image

from pagefleet.documents.images import DAMAGED_IMAGE
from pagefleet.documents.render import check_images_decode, render
from pagefleet.errors import PageError, ServerError
from pagefleet.ink import Ink, measure_ink
from pagefleet.results import Block, Reason, Settings


@dataclass(frozen=True)
class Sheet:
    """A rendered page without its pixels, which stay in the process that rendered it."""

    width: int
    height: int
    ink: Ink
    damaged: bool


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
    async def read(self, page_file: bytes, settings: Settings) -> Reading: ...


def render_sheet(page_file: bytes, dpi: int) -> tuple[Image.Image, Sheet]:
    rendering = render(page_file, dpi)
    ink = measure_ink(rendering.image)
    if ink.blank:
        check_images_decode(page_file)
        if rendering.damaged:
            raise PageError("corrupt_file", DAMAGED_IMAGE)
    return rendering.image, Sheet(*rendering.image.size, ink, rendering.damaged)
