"""The scans that are open. Opening one may mean downloading it and checking its hash, so the latest few are kept."""

import threading
from contextlib import ExitStack

from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.review.archive import Archive
from pagefleet.review.rendering import page_image

_MAX_OPEN = 8


class Scans:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._open: dict[tuple[str, str], tuple[SandboxedDocument, ExitStack]] = {}
        self._lock = threading.Lock()

    def image(self, document: str, scan: str, number: int, rotation: int, *, sharp: bool) -> bytes:
        """`scan` is from the document's heading."""
        with self._lock:
            key = document, scan
            source, _ = self._open[key] = self._open.pop(key) if key in self._open else self._opened(document)
            if len(self._open) > _MAX_OPEN:
                self._open.pop(next(iter(self._open)))[1].close()
            return source.export("The page's image", page_image, number, rotation, sharp)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def _opened(self, document: str) -> tuple[SandboxedDocument, ExitStack]:
        stack = ExitStack()
        return stack.enter_context(self._archive.open_scan(document)), stack
