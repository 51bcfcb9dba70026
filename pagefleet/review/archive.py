"""What the app needs of an archive. A folder of results and a deployment each provide it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pagefleet.documents.sandboxed import SandboxedDocument
from pagefleet.review.queue import Entry
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import Settings
from pagefleet.schemas.reviews import PageView, ReviewRequest

REDO_SECONDS = 3600


@dataclass(frozen=True)
class Choices:
    """The command's flags of the same names."""

    source: Path | None = None
    password: str | None = None
    config: Path | None = None
    server: str | None = None
    by: str | None = None


@dataclass(frozen=True)
class Listed:
    document: str
    """Its id: a result folder's URL, or a job's id."""
    stamp: str
    read: Callable[[], Entry | None]
    """It may be slow, so it is called only if the stamp has changed. None leaves the queue as it is."""


@dataclass(frozen=True)
class Heading:
    name: str
    settings: Settings
    scan: str
    """Differs if the document's scan has been replaced."""


class Archive(Protocol):
    title: str
    identity: str
    """Names the archive's queue on disk, and its drafts in the browser."""
    can_edit: bool
    models: list[str]

    def close(self) -> None: ...

    def documents(self) -> Iterator[Listed]: ...

    def warnings(self) -> list[str]:
        """What has gone wrong in the background."""

    def heading(self, document: str) -> Heading: ...

    def page(self, document: str, number: int) -> PageView: ...

    def review(self, document: str, number: int, request: ReviewRequest) -> PageView: ...

    def redo(self, document: str, options: Options) -> None:
        """Returns when the pages have been read again."""

    def open_scan(self, document: str) -> AbstractContextManager[SandboxedDocument]: ...


def identity_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
