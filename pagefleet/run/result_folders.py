"""Result folders: choosing, locking, opening and writing them. No result overwrites another file's."""

import errno
import fcntl
import itertools
import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pagefleet.documents import file_sha256
from pagefleet.errors import UsageError
from pagefleet.exports.inputs import SourceOpener
from pagefleet.exports.writing import write_exports
from pagefleet.results.load import load_result, why_not_a_result
from pagefleet.results.reviews import formats_to_write
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.inputs import InputFile
from pagefleet.run.review_files import stored_reviews
from pagefleet.run.s3 import refuse_s3
from pagefleet.schemas.formats import FILE_NAMES, FOLDERS, RESULT_FILE, SINGLE_FILES, is_in_a_folder
from pagefleet.schemas.results import DocumentResult

DRAFT = ".draft"


class ResultFolders:
    def __init__(self, out: Path) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError("invalid_options", f"Cannot make the folder {out}: {error.strerror}.") from None
        self.out = out
        self._claimed: set[str] = set()

    def claim(self, file: InputFile, sha256: str | None) -> tuple[Path, DocumentResult | None]:
        """The file's folder (`scan.pdf`, else `scan.pdf~2` and so on), and any earlier result, without its pages."""
        for number in itertools.count(1):
            folder = self.out / f"{file.relative}{f'~{number}' if number > 1 else ''}"
            # Some file systems ignore differences of case and of Unicode normalisation in names.
            key = unicodedata.normalize("NFC", str(folder)).casefold()
            if key in self._claimed or folder.is_file():
                continue
            try:
                earlier = load_result(folder / RESULT_FILE)
            except FileNotFoundError:
                earlier = None
            except ValueError:
                continue  # Some other program wrote this document.json, so it must not be replaced.
            if earlier is None or earlier.source == file.source or (sha256 and earlier.sha256 == sha256):
                self._claimed.add(key)
                return folder, earlier
        raise AssertionError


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
    earlier = load_result(folder / RESULT_FILE).files if (folder / RESULT_FILE).exists() else []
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
    for name in set(earlier) - set(document.files):
        (folder / name).unlink(missing_ok=True)
    for name in FOLDERS:
        with suppress(OSError):
            (folder / name).rmdir()


def find_results(paths: list[Path]) -> list[Path]:
    folders: list[Path] = []
    for path in paths:
        refuse_s3(path)
        found = [path.parent] if path.name == RESULT_FILE and path.is_file() else []
        for folder, children, files in os.walk(path):
            children[:] = sorted(child for child in children if child != DRAFT)
            found += [Path(folder)] * (RESULT_FILE in files)
        if not found:
            raise UsageError(
                "no_such_file", f"There is no {RESULT_FILE} at {path}. Name a result, or a folder of them."
            )
        folders += found
    return list(dict.fromkeys(folders))
