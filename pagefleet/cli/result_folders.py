"""A folder for each file's result, such that no result overwrites another file's."""

import itertools
import os
import unicodedata
from pathlib import Path

from pagefleet.cli.inputs import InputFile
from pagefleet.errors import UsageError
from pagefleet.exports import RESULT_FILE, export, outdated_files
from pagefleet.results import DocumentResult


class ResultFolders:
    def __init__(self, out: Path) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError("invalid_options", f"Cannot make the folder {out}: {error.strerror}.") from None
        self.out = out
        self._claimed: set[str] = set()

    def claim(self, file: InputFile, sha256: str | None) -> tuple[Path, DocumentResult | None]:
        """`scan.pdf`, else `scan.pdf~2` and so on, with the file's earlier result if it has one there."""
        for number in itertools.count(1):
            folder = self.out / f"{file.relative}{f'~{number}' if number > 1 else ''}"
            # Some file systems take two names that differ in case or in accents' encoding for one.
            key = unicodedata.normalize("NFC", str(folder)).casefold()
            if key in self._claimed or folder.is_file():
                continue
            try:
                earlier = DocumentResult.model_validate_json((folder / RESULT_FILE).read_bytes())
            except FileNotFoundError:
                earlier = None
            except ValueError:
                continue  # Not a result of ours, so not ours to replace.
            if earlier is None or earlier.source == file.source or (sha256 and earlier.sha256 == sha256):
                self._claimed.add(key)
                return folder, earlier
        raise AssertionError


def write_result(folder: Path, document: DocumentResult) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / RESULT_FILE).exists():
        for name in outdated_files(document):
            (folder / name).unlink(missing_ok=True)
    for spec, content in export(document):
        draft = folder / f".{spec.file_name}.{os.getpid()}"
        draft.write_bytes(content)
        draft.replace(folder / spec.file_name)
