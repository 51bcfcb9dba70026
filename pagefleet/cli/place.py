"""Where files are read: on this machine, or by a deployment."""

from pathlib import Path
from typing import Protocol

from pagefleet.assembly import DocumentFacts
from pagefleet.results import DocumentResult, Settings


class Place(Protocol):
    settings: Settings
    files_at_once: int
    can_reuse: bool
    """Whether `settings` says all about a reading, so that an earlier one with the same can stand."""

    async def read(self, path: Path, facts: DocumentFacts) -> DocumentResult:
        """Raises PagefleetError for a file that gets no page results."""
