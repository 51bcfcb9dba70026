"""Going through all the results in a folder or under an S3 prefix, in memory that does not grow with their number."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pagefleet.run.finding import no_results_error, results_at
from pagefleet.run.s3 import download_results, s3_address
from pagefleet.schemas.formats import RESULT_FILE


@dataclass(frozen=True)
class StoredResult:
    address: str
    """The file:// or s3:// address of its folder."""
    path: Path
    """Its document.json. One from S3 is a copy, which is removed when the next result is taken."""
    modified: datetime


def stored_results(location: str) -> Iterator[StoredResult]:
    """In the order of their paths. Raises UsageError if there are none."""
    is_empty = True
    for result in _in_s3(address) if (address := s3_address(location)) else _in_folder(Path(location)):
        is_empty = False
        yield result
    if is_empty:
        raise no_results_error(address or location)


def _in_s3(address: str) -> Iterator[StoredResult]:
    with closing(download_results(address)) as downloads:
        yield from (StoredResult(*download) for download in downloads)


def _in_folder(root: Path) -> Iterator[StoredResult]:
    found = results_at(root, skip_unreadable=False)  # A dataset must not lack results without saying so.
    # A database without a name is a temporary file, so a million paths are sorted in little memory.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE folders (path)")
        database.executemany("INSERT INTO folders VALUES (?)", ((os.fsencode(folder),) for folder in found))
        for (name,) in database.execute("SELECT path FROM folders ORDER BY path"):
            path = Path(os.fsdecode(name), RESULT_FILE)
            yield StoredResult(path.parent.resolve().as_uri(), path, datetime.fromtimestamp(path.stat().st_mtime, UTC))
