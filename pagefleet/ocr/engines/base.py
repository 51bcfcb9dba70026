"""What every engine takes and gives."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from pagefleet.errors import ServerError
from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block, Settings


@dataclass
class Reading:
    """An engine's account of one page. The verdict turns it into a status."""

    sheet: RenderedPage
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
class ServerTimeouts:
    """How long a served model's server is waited for, and what else is known of its life."""

    ready_by: float
    """A time by the wall clock, so that loading the engine counts against it too."""
    away_seconds: float
    """How long a server that was ready may be away before pages give up on it."""
    why_dead: Callable[[], str | None] = lambda: None
    explain_dead_engine: Callable[[], Awaitable[str]] | None = None
    """For a server that we started, whose log we have."""


class Engine(Protocol):
    @property
    def identity(self) -> dict[str, object]:
        """The fields of `Settings` that only a running engine knows. A result is reused only if they are the same."""

    async def read(self, page_file: bytes, settings: Settings) -> Reading: ...
