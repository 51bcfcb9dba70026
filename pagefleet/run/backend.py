"""The interface of what reads the files: this machine (`local`) or a deployment (`remote`)."""

from contextlib import AbstractContextManager
from typing import Protocol

from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.run.resuming import GrowingResult
from pagefleet.run.source_file import SourceFile
from pagefleet.schemas.results import DocumentResult, Settings


class Backend(Protocol):
    files_at_once: int
    keeps_results: bool
    """Whether a redo may have improved a result there since it was written here."""

    @property
    def settings(self) -> Settings: ...

    @property
    def accepted(self) -> list[str]:
        """The fingerprints under which a page counts as read."""

    async def read(self, source: SourceFile, result: GrowingResult) -> DocumentResult | None:
        """Adds the pages that `result` lacks. If the whole file fails, it returns that or raises PagefleetError."""

    def open_source(self, source: SourceFile) -> AbstractContextManager[SandboxedDocument]: ...
