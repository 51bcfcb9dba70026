"""Locking, opening and writing a result's folder."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pagefleet.documents import file_sha256
from pagefleet.errors import UsageError
from pagefleet.exports.inputs import SourceOpener
from pagefleet.exports.writing import write_exports
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.results.reviews import formats_to_write
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.review_files import stored_reviews
from pagefleet.run.s3 import refuse_s3
from pagefleet.schemas.formats import FILE_NAMES, FOLDERS, RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult

DRAFT, DOWNLOADS = ".draft", ".download"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """An exclusive lock on a result folder. Raises OSError if another run holds it."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some network file systems have no locks.
            if isinstance(error, BlockingIOError):
                raise OSError(error.errno, "Another run is writing this result", str(folder)) from None
        yield
    finally:
        os.close(handle)


@contextmanager
def open_result(path: Path) -> Iterator[tuple[DocumentResult, PageSpool]]:
    """`path` is a `document.json` or its folder. Raises UsageError for anything else."""
    refuse_s3(path)
    path = path / RESULT_FILE if path.is_dir() else path
    with temporary_spool() as pages:
        try:
            document = load_result(path, pages)
        except OSError as error:
            raise UsageError("no_such_file", f"Cannot read {path}: {error.strerror}.") from None
        except ValueError as error:
            raise UsageError("not_a_result", f"{path} is not a {RESULT_FILE}: {why_not_a_result(error)}") from None
        yield document, pages


def write_result(
    folder: Path, document: DocumentResult, pages: PageSpool, open_source: SourceOpener, only: list[str] | None = None
) -> None:
    """Files are written to a draft folder first, so that a crash leaves the earlier result intact."""
    only = formats_to_write(document, pages, stored_reviews(folder, document.sha256), only)
    draft, scan = folder / DRAFT, folder / FILE_NAMES["pdf"]
    stored = _stored_result(folder)
    earlier = [*stored.files, *_failed_exports(folder, stored)] if stored else []
    earlier = [name for name in earlier if name in SINGLE_FILES or is_in_a_folder(name)]
    if scan.is_file() and file_sha256(scan) == document.sha256:
        if "pdf" in (document.settings.formats if only is None else only):
            raise OSError(
                errno.EEXIST, "The searchable PDF would overwrite the input file. Move the input file", str(scan)
            )
        earlier = [name for name in earlier if name != scan.name]
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        for name in write_exports(document, pages, open_source, draft, only):
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for name in set(earlier) - set(document.files) - _outdated_exports(folder, document, stored):
        (folder / name).unlink(missing_ok=True)
    for name in FOLDERS:
        with suppress(OSError):
            (folder / name).rmdir()


def _outdated_exports(folder: Path, document: DocumentResult, stored: DocumentResult | None) -> set[str]:
    """An export of the same bytes that could not be written again stays in the folder, though not in `files`."""
    return _failed_exports(folder, document) if stored and stored.sha256 == document.sha256 else set()


def _failed_exports(folder: Path, document: DocumentResult) -> set[str]:
    paths = [folder / FILE_NAMES[name] for name in document.export_errors if name in FILE_NAMES]
    return {file.relative_to(folder).as_posix() for path in paths for file in (path, *path.glob("*"))}


def _stored_result(folder: Path) -> DocumentResult | None:
    return load_result(folder / RESULT_FILE) if (folder / RESULT_FILE).exists() else None


def missing_formats(folder: Path, document: DocumentResult, wanted: Iterable[str]) -> list[str]:
    """The formats, of those wanted and those that the result has, that were never written or have lost a file."""
    if document.error:
        return []
    lost = [name for name in document.files if not (folder / name).exists()]
    made = set(document.settings.formats) - set(document.export_errors)
    return [
        name
        for name, file in FILE_NAMES.items()
        if name in (*wanted, *document.settings.formats)
        and (name not in made or any(one.startswith(file) for one in lost))
    ]


class Ready(NamedTuple):
    """Exports that are already in the folder and up to date."""

    files: list[str]
    notes: dict[str, Reason | None]
    """It has an entry for each of their formats."""


def update_result(
    folder: Path,
    document: DocumentResult,
    pages: PageSpool,
    open_source: SourceOpener,
    wanted: list[str],
    *,
    changed: bool,
    ready: Ready | None = None,
) -> bool:
    """Writes a merged result with the wanted formats and all that it had. Returns False if there was nothing to write.

    Unless its pages have `changed`, only missing exports are written.
    """
    stored, ready = _stored_result(folder), ready or Ready([], {})
    if stored is None or stored.sha256 != document.sha256:
        stored, changed = document, True
    # A format that failed before it had a file, and is not asked for again, would make every later run fail too.
    dropped = {name for name in stored.export_errors if not (folder / FILE_NAMES.get(name, name)).exists()} - {*wanted}
    missing = missing_formats(folder, stored, wanted)
    missing += ["chunks"] * (stored.metadata != document.metadata and "chunks" in document.settings.formats)
    if not (changed or missing or stored.metadata != document.metadata):
        return False
    formats = [name for name in FILE_NAMES if name in {*wanted, *document.settings.formats, *ready.notes} - dropped]
    document.settings = document.settings.model_copy(update={"formats": formats})
    missing += ["md"] * ("figures" in missing)  # It links to them.
    only = [name for name in formats if (changed or name in missing) and name not in ready.notes]
    kept = [] if changed else [name for name in document.files if (folder / name).exists()]
    document.files, document.export_errors = [*kept, *ready.files], {}
    notes = {} if changed else document.export_notes
    document.export_notes = {name: note for name, note in {**notes, **ready.notes}.items() if note}
    write_result(folder, document, pages, open_source, only)
    return True
