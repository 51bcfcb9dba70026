"""Finding the scan that a stored result was read from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pagefleet.config import Limits
from pagefleet.documents import file_sha256
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import DocumentError
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.results import DocumentResult


def scan_path(document: DocumentResult, given: Path | None) -> Path:
    """`given` is the file, or a folder that holds it under its name."""
    recorded = urlsplit(document.source or "")
    if given:
        path = given / document.name if given.is_dir() else given
    elif recorded.scheme == "file":
        path = Path(unquote(recorded.path, errors="surrogateescape"))
    else:
        raise DocumentError("source_unreadable", "The scan is not on this machine. Name a copy with --source.")
    if not path.is_file():
        raise DocumentError("source_unreadable", f"The scan is not at {path}. Name it with --source.")
    if file_sha256(path) != document.sha256:
        raise DocumentError("source_changed", f"{path} is not the file that was read. Name that one with --source.")
    return path


@contextmanager
def open_scan(
    folder: Path, document: DocumentResult, given: Path | None, limits: Limits, password: str | None
) -> Iterator[SandboxedDocument]:
    """For the exports. If the scan is gone or locked, the result's searchable PDF shows the same pages."""
    searchable = folder / FILE_NAMES["pdf"]
    with ExitStack() as stack:
        try:
            scan = stack.enter_context(open_sandboxed(scan_path(document, given), limits, password))
        except DocumentError:
            if given or password or not searchable.is_file():
                raise
            scan = stack.enter_context(open_sandboxed(searchable, limits, None))
        yield scan
