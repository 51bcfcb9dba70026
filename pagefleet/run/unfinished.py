"""The list, in an output folder, of the files that runs were given and have not written a result for.

`pagefleet report` reads it, since a file that was never begun, or whose result could not be written, has no folder.
Each run appends to a JSON Lines file of its own, and takes over those of runs that have ended.
"""

import fcntl
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from pydantic import Field

from pagefleet.run.inputs import InputFile, path_of
from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.formats import FILE_LIST_PREFIX
from pagefleet.schemas.reasons import Reason


class ListedFile(OpenModel):
    version: int = 1
    name: str
    source: str
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    error: Reason | None = None
    """Why its result could not be written."""
    done: bool = False


class FileList:
    """It is kept as far as the disk allows. A run does not fail for it."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file
        self.open_sources: set[str] = set()

    def add(self, entries: Iterable[ListedFile]) -> None:
        for entry in entries:
            (self.open_sources.discard if entry.done else self.open_sources.add)(entry.source)
            with suppress(OSError):
                if self._file:
                    self._file.write(entry.model_dump_json().encode() + b"\n")

    def end(self, file: InputFile, error: Reason | None) -> None:
        if file.source:
            self.add([ListedFile(name=file.name, source=file.source, error=error, done=error is None)])


@contextmanager
def open_file_list(out: Path, files: Iterable[InputFile]) -> Iterator[FileList]:
    others, path = sorted(out.glob(f"{FILE_LIST_PREFIX}*")), out / f"{FILE_LIST_PREFIX}{uuid.uuid4().hex}.jsonl"
    with ExitStack() as stack:
        listed = FileList(None)
        with suppress(OSError):
            own = stack.enter_context(path.open("xb", buffering=0))
            listed = FileList(own)
            fcntl.flock(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for other in others:
                _take_over(other, listed)
        listed.add(ListedFile(name=file.name, source=file.source) for file in files if file.source)
        try:
            yield listed
        finally:
            if not listed.open_sources:
                with suppress(OSError):
                    path.unlink()


def _take_over(path: Path, listed: FileList) -> None:
    with suppress(OSError), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # A run that is still going holds this.
        listed.add(entry for entry in unfinished_in(path) if (source := path_of(entry.source)) and source.exists())
        path.unlink()


def unfinished_in(path: Path) -> list[ListedFile]:
    entries: dict[str, ListedFile] = {}
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):  # A kill or a full disk may have cut the line short.
                entry = ListedFile.model_validate_json(line)
                if entry.done:
                    entries.pop(entry.source, None)
                elif entry.error or entry.source not in entries:
                    entries[entry.source] = entry
    return list(entries.values())
