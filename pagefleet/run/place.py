"""Where files are read: on this machine, or by a deployment."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from pagefleet.documents.guarded import GuardedDocument
from pagefleet.results.assembly import DocumentFacts
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.results import DocumentResult, Settings


class Place(Protocol):
    files_at_once: int
    can_reuse: bool
    """Whether `settings` says all about a reading, so that an earlier one with the same can stand."""

    @property
    def settings(self) -> Settings: ...

    async def read(self, path: Path, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        """Adds the pages that are not there yet. Raises PagefleetError for a file that gets no page results."""

    def open_source(self, path: Path) -> AbstractContextManager[GuardedDocument]: ...
