"""Progress callbacks for a run."""

from pathlib import Path

from pagefleet.schemas.results import DocumentResult, PageResult


class Observer:
    """Ignores every event. The command line's `Terminal` overrides the methods to show progress."""

    def say(self, message: str) -> None: ...

    def pages_found(self, count: int) -> None: ...

    def pages_read(self, count: int) -> None: ...

    def pages_not_replaced(self, name: str, failures: list[PageResult]) -> None:
        """This run could not read these pages, so the file's result keeps their earlier readings."""

    def file_done(self, document: DocumentResult, folder: Path, *, reused: bool = False) -> None:
        """`document` holds page summaries at most, and not the pages' text."""
