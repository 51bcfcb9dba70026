"""Finding the scan that a stored result was read from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pagefleet.config import Limits
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import DocumentError
from pagefleet.run.inputs import path_of
from pagefleet.run.source_file import SourceFile
from pagefleet.schemas.formats import SEARCHABLE_FILES
from pagefleet.schemas.results import DocumentResult


def scan_path(document: DocumentResult, given: Path | None) -> Path:
    return scan_file(document, given).path


def scan_file(document: DocumentResult, given: Path | None) -> SourceFile:
    """`given` is the file, or a folder that holds it under its name."""
    path = given / document.name if given and given.is_dir() else given or path_of(document.source)
    if path is None:
        raise DocumentError("source_unreadable", "The scan is not on this machine. Name a copy with --source.")
    if not path.is_file():
        raise DocumentError("source_unreadable", f"The scan is not at {path}. Name it with --source.")
    if (source := SourceFile(path)).sha256 != document.sha256:
        raise DocumentError("source_changed", f"{path} is not the file that was read. Name that one with --source.")
    return source


@contextmanager
def open_scan(
    folder: Path, document: DocumentResult, given: Path | None, limits: Limits, password: str | None
) -> Iterator[SandboxedDocument]:
    """For the exports. If the scan is gone or locked, the result's searchable PDF shows the same pages."""
    searchable = next((folder / name for name in SEARCHABLE_FILES if (folder / name).is_file()), None)
    with ExitStack() as stack:
        try:
            scan = stack.enter_context(scan_file(document, given).open(limits, password))
        except DocumentError:
            if given or password or searchable is None:
                raise
            scan = stack.enter_context(open_sandboxed(searchable, limits, None))
        yield scan
