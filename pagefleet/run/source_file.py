"""An input file, and the check that it still holds the bytes that were hashed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pagefleet.config import Limits
from pagefleet.documents import file_sha256
from pagefleet.documents.sandboxed import SandboxedDocument, open_sandboxed
from pagefleet.errors import DocumentError


class SourceChangedError(DocumentError):
    def __init__(self) -> None:
        message = "The file changed while it was being read. Wait until nothing writes to it, and try again."
        super().__init__("source_changed", message)


class SourceFile:
    def __init__(self, path: Path) -> None:
        """Hashes the file. Raises OSError if it cannot be read."""
        self.path = path
        self._version = self._current_version()
        self.sha256 = file_sha256(path)

    def check(self) -> None:
        """Call this after reading from the file, and before using what was read."""
        try:
            is_same = self._current_version() == self._version
        except FileNotFoundError:
            is_same = False
        if not is_same:
            raise SourceChangedError

    @contextmanager
    def checked(self) -> Iterator[None]:
        """A change also explains an error, since a half-written file looks corrupt."""
        try:
            yield
        except Exception:
            self.check()
            raise
        self.check()

    @contextmanager
    def open(self, limits: Limits, password: str | None) -> Iterator[SandboxedDocument]:
        with self.checked(), open_sandboxed(self.path, limits, password) as document:
            yield document

    def _current_version(self) -> tuple[int, int, int]:
        # `cp -p` and rsync restore the time of modification, but no program can set the time of the last change.
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
