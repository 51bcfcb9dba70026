"""Expanding the given files and folders into a list of input files."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pagefleet.documents.file_types import is_junk, readable_name
from pagefleet.errors import UsageError
from pagefleet.schemas.formats import FILE_LIST_PREFIX, FOLDERS, JOURNAL_FILE, RESULT_FILE, SINGLE_FILES


@dataclass(frozen=True, eq=False)
class InputFile:
    path: Path
    relative: Path
    """Its path under the input folder. Its result gets the same path under the output folder."""
    copy_sha256: str | None = None
    """Set if `path` is a temporary copy of bytes or of an open file, which have no address to know them by."""

    @property
    def name(self) -> str:
        return readable_name(self.relative)

    @property
    def source(self) -> str | None:
        return None if self.copy_sha256 else (self.path.parent.resolve() / self.path.name).as_uri()


def path_of(source: str | None) -> Path | None:
    """The reverse of `InputFile.source`. None for a source that is not on this machine."""
    address = urlsplit(source or "")
    return Path(unquote(address.path, errors="surrogateescape")) if address.scheme == "file" else None


def find_inputs(paths: list[Path], out: Path | None) -> list[InputFile]:
    found: dict[str | None, InputFile] = {}
    for path in paths:
        try:
            if path.is_dir():
                files = list(_walk(path, out and out.resolve()))
            elif path.is_file():
                files = [InputFile(path, Path(path.name))]
            else:
                problem = "is not a file or a folder" if path.exists() else "does not exist"
                raise UsageError("no_such_file", f"{path} {problem}.")
        except OSError as error:
            raise UsageError("no_such_file", f"Cannot list {error.filename}: {error.strerror}.") from None
        for file in files:
            found.setdefault(file.source, file)
    if not found:
        raise UsageError("no_such_file", f"There are no files in {', '.join(map(str, paths))}.")
    return list(found.values())


def _walk(root: Path, out: Path | None) -> Iterator[InputFile]:
    def stop(error: OSError) -> None:
        raise error

    seen = {out}
    for name, folders, files in os.walk(root, onerror=stop, followlinks=True):
        folder = Path(name)
        seen.add(folder.resolve())
        folders[:] = sorted(child for child in folders if (folder / child).resolve() not in seen and child[0] != ".")
        result_files = SINGLE_FILES if RESULT_FILE in files and _is_result(folder / RESULT_FILE) else []
        folders[:] = [child for child in folders if not (result_files and f"{child}/" in FOLDERS)]
        files[:] = [file for file in files if not file.startswith(FILE_LIST_PREFIX)]
        for path in (
            folder / file for file in sorted(files) if not is_junk(file) and file not in (*result_files, JOURNAL_FILE)
        ):
            if path.is_file() or not path.exists():  # A broken link is reported; a named pipe would block forever.
                yield InputFile(path, path.relative_to(root))


def _is_result(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return b'"schema_version"' in file.read(100)
    return False
