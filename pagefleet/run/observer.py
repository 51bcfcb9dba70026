"""What a run tells as it goes."""

from pathlib import Path

from pagefleet.schemas.results import DocumentResult


class Observer:
    """Takes no notice. The terminal does."""

    def say(self, message: str) -> None: ...

    def pages_found(self, count: int) -> None: ...

    def pages_read(self, count: int) -> None: ...

    def file_done(self, document: DocumentResult, folder: Path, *, reused: bool = False) -> None:
        """`document` holds at most its pages' summaries."""
