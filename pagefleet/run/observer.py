"""Progress callbacks for a run."""

from pathlib import Path

from pagefleet.schemas.results import DocumentResult


class Observer:
    """Ignores every event. The command line's `Terminal` overrides the methods to show progress."""

    def say(self, message: str) -> None: ...

    def pages_found(self, count: int) -> None: ...

    def pages_read(self, count: int) -> None: ...

    def file_done(self, document: DocumentResult, folder: Path, *, reused: bool = False) -> None:
        """`document` holds page summaries at most, and not the pages' text."""
