"""The interface of an engine."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from pagefleet.errors import ServerError
from pagefleet.ocr.image.rendered_page import RenderedPage
from pagefleet.ocr.verify.check import Check
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block, Settings


@dataclass
class Reading:
    """An engine's output for one page. The verdict turns it into a result with a status."""

    rendered: RenderedPage
    blocks: list[Block] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)
    cut_off: Reason | None = None
    failure: Reason | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    evidence: Callable[[], dict[str, Any]] | None = None
    """Gives the bulky diagnostics that only a flagged page keeps."""
    check: Check | None = None
    """Set if a second reader has verified the blocks."""
    outage: ServerError | None = None
    """Set if the server became unavailable. The other fields hold what had been read by then."""


@dataclass(frozen=True)
class ServerTimeouts:
    """How long to wait for a model server, and how to find out that it has crashed."""

    ready_by: float
    """A Unix time, not a duration, so that loading the engine counts against it too."""
    outage_seconds: float
    """How long a server that was once ready may be unavailable before its pages give up."""
    why_dead: Callable[[], str | None] = lambda: None
    """For a server that we started: why its process exited, or None while it runs."""
    explain_dead_engine: Callable[[], Awaitable[str]] | None = None
    """For a server that we started: the cause of its engine's crash, from its log."""
    cold_start_seconds: float = 0
    """Extends both limits for a server that shows that it is starting, as a serverless endpoint does."""


class Engine(Protocol):
    @property
    def identity(self) -> dict[str, object]:
        """The fields of `Settings` that only a running engine knows. A result is reused only if they are the same."""

    async def read(self, page_file: bytes, settings: Settings) -> Reading: ...
