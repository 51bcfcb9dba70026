"""The interface of what reads the files: this machine (`local`) or a deployment (`remote`)."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.results.assembly import DocumentFacts
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.results import DocumentResult, Settings


class Backend(Protocol):
    files_at_once: int
    can_reuse: bool
    """Whether `settings` is complete, so that an earlier result with the same fingerprint can be reused."""

    @property
    def settings(self) -> Settings: ...

    async def read(self, path: Path, facts: DocumentFacts, pages: PageSpool) -> DocumentResult:
        """Adds the missing pages to `pages`. Raises PagefleetError if the whole file fails."""

    def open_source(self, path: Path) -> AbstractContextManager[SandboxedDocument]: ...
