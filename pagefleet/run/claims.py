"""Choosing each file's result folder, so that no result overwrites another file's."""

import asyncio
import itertools
import unicodedata
from pathlib import Path
from weakref import WeakValueDictionary

from pagefleet.errors import UsageError
from pagefleet.results.load import load_result
from pagefleet.run.inputs import InputFile
from pagefleet.run.journal import Journal
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.results import DocumentResult


class ResultFolders:
    def __init__(self, out: Path) -> None:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError("invalid_options", f"Cannot make the folder {out}: {error.strerror}.") from None
        self.out = out
        # Files with the same name get their folders in input order, however long each takes to hash.
        self.in_order = asyncio.Lock()
        self._claimed: set[str] = set()
        self._claim_of: dict[InputFile, str] = {}
        self._turns = WeakValueDictionary[tuple[str, str | None], asyncio.Lock]()

    def turn_of(self, file: InputFile) -> asyncio.Lock:
        """Reads of one file take turns, since a later one would find its folder claimed, and take another."""
        return self._turns.setdefault((_key(file.relative), file.source or file.copy_sha256), asyncio.Lock())

    def claim(self, file: InputFile, sha256: str | None) -> tuple[Path, DocumentResult | None]:
        """The file's folder (`scan.pdf`, else `scan.pdf~2` and so on), and any earlier result, without its pages."""
        for number in itertools.count(1):
            folder = self.out / f"{file.relative}{f'~{number}' if number > 1 else ''}"
            if _key(folder) in self._claimed or folder.is_file():
                continue
            try:
                earlier = load_result(folder / RESULT_FILE)
            except FileNotFoundError:
                earlier = None
            except ValueError:
                continue  # Some other program wrote this document.json, so it must not be replaced.
            begun = None if earlier else Journal(folder).first_header()
            owner = earlier or (begun if begun and begun.name else None)
            if owner is None or (file.source and owner.source == file.source) or (sha256 and owner.sha256 == sha256):
                self._claim_of[file] = _key(folder)
                self._claimed.add(_key(folder))
                return folder, earlier
        raise AssertionError

    def release(self, file: InputFile) -> None:
        self._claimed.discard(self._claim_of.pop(file, ""))


def _key(folder: Path) -> str:
    """Some file systems ignore differences of case and of Unicode normalisation in names."""
    return unicodedata.normalize("NFC", str(folder)).casefold()
