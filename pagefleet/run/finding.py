"""Finding the results under a folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pagefleet.errors import UsageError
from pagefleet.run.result_folders import DOWNLOADS, DRAFT
from pagefleet.run.review_files import REVIEWS
from pagefleet.run.s3 import refuse_s3
from pagefleet.schemas.formats import RESULT_FILE


def find_results(paths: list[Path]) -> list[Path]:
    """Their folders, each once. Raises UsageError for a path that has none."""
    folders: list[Path] = []
    for path in paths:
        refuse_s3(path)
        if not (found := sorted(results_at(path))):
            raise no_results_error(path)
        folders += found
    return list(dict.fromkeys(folders))


def results_at(path: Path, *, skip_unreadable: bool = True) -> Iterator[Path]:
    """Their folders, in no order."""
    return (file.parent for file in files_at(path, lambda name: name == RESULT_FILE, skip_unreadable=skip_unreadable))


def files_at(path: Path, is_wanted: Callable[[str], bool], *, skip_unreadable: bool = True) -> Iterator[Path]:
    """`path` is a folder or a document.json. `os.walk` would hold all of a folder's names at once."""

    def walk(folder: str | Path) -> Iterator[Path]:
        # A run may remove a folder at any moment.
        with suppress(OSError if skip_unreadable else FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if is_wanted(entry.name) and entry.is_file():
                    yield Path(entry.path)
                elif entry.name not in (DRAFT, DOWNLOADS, REVIEWS) and entry.is_dir(follow_symlinks=False):
                    yield from walk(entry.path)

    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        yield from walk(path)
    elif path.name == RESULT_FILE and path.is_file():
        yield path


def no_results_error(location: str | Path) -> UsageError:
    return UsageError("no_such_file", f"There is no {RESULT_FILE} at {location}. Name a result, or a folder of them.")
