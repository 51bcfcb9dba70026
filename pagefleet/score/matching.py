"""Finding which document, and which page of it, each transcription belongs to."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pagefleet.documents.file_types import is_junk
from pagefleet.errors import UsageError
from pagefleet.schemas.formats import FILE_NAMES, RESULT_FILE
from pagefleet.score.runs import Run

# Windows hides the first .txt from whoever types the second, and .gt marks ground truth in most OCR tools.
_ENDINGS = re.compile(r"(\.gt)?(\.txt)+$")
_OF_ONE_PAGE = re.compile(r"(.+?)[ ._-]+p(?:age|\.)?[ _-]?([0-9]{1,6})")
_WORD_PROCESSORS = (".doc", ".docx", ".odt", ".pages", ".rtf")

Transcriptions = dict[Path, dict[int | None, Path]]
"""By a result's folder and the page's number. None stands for the whole document."""


@dataclass(frozen=True)
class _Match:
    folder: Path
    page: int | None
    is_exact: bool
    """Whether the folders above the two files have the same names too."""


def list_transcriptions(truth: Path) -> list[Path]:
    """A word processor's files are listed too, so that they are reported as unused."""
    if not truth.is_dir():
        raise UsageError("no_such_file", f"{truth} is not a folder. Give --truth the folder of the transcriptions.")
    found: list[Path] = []
    for folder, children, files in os.walk(truth):
        children[:] = sorted(child for child in children if not child.startswith("."))
        names = (name for name in sorted(files) if name.lower().endswith((".txt", *_WORD_PROCESSORS)))
        found += (Path(folder, name) for name in names if not is_junk(name))
    return found


def match(run: Run, truth: Path, files: list[Path]) -> Transcriptions:
    index, claims = _Index(run), defaultdict(list)
    for file in files:
        if found := index.find(file, PurePosixPath(_folded(file.relative_to(truth).as_posix()))):
            claims[found.folder].append((found, file))
    matched: Transcriptions = {}
    for folder, claimed in claims.items():
        pages = matched[folder] = {}
        for found, file in [claim for claim in claimed if claim[0].is_exact] or claimed:
            if rivals := [pages[page] for page in pages if page == found.page or None in (page, found.page)]:
                message = f"{rivals[0]} and {file} both transcribe {run.documents[folder].name}. Keep one of them."
                raise UsageError("invalid_transcription", message)
            pages[found.page] = file
    return matched


class _Index:
    def __init__(self, run: Run) -> None:
        self._documents = run.documents
        self._by_name: dict[str, list[tuple[Path, PurePosixPath]]] = defaultdict(list)
        for folder, document in run.documents.items():
            # A transcription that lay among the scans has a failed result of its own.
            if (name := PurePosixPath(_folded(document.name))).suffix not in (".txt", *_WORD_PROCESSORS):
                for known_as in {name.name, name.stem}:
                    self._by_name[known_as].append((folder, name.parent))

    def find(self, file: Path, path: PurePosixPath) -> _Match | None:
        if path.suffix != ".txt":
            return None
        if path.name == FILE_NAMES["txt"]:  # A corrected copy of a result's text, in the results' own layout.
            found = self._named(file, path.parent.parent, path.parent.name, None)
            if found and found.is_exact:
                return found
            if file.with_name(RESULT_FILE).exists():
                return None
        name = _ENDINGS.sub("", path.name).strip()
        page = _OF_ONE_PAGE.fullmatch(name)
        whole = self._named(file, path.parent, name, None)
        return whole or (self._named(file, path.parent, page[1], int(page[2])) if page else None)

    def _named(self, file: Path, parent: PurePosixPath, name: str, page: int | None) -> _Match | None:
        near = [(folder, own) for folder, own in self._by_name.get(name, ()) if _share_an_end(own, parent)]
        exact = [folder for folder, own in near if own == parent]
        folders = exact or [folder for folder, _ in near]
        folders = [folder for folder in folders if self._documents[folder].page_count] or folders
        if len({self._documents[folder].sha256 for folder in folders}) > 1:
            raise UsageError(
                "invalid_transcription",
                f"{file} could transcribe {folders[0]} or {folders[1]}. Give it its scan's whole name and subfolder, "
                f"such as {self._documents[folders[0]].name}.txt, or score only one of the two.",
            )
        return _Match(folders[0], page, bool(exact)) if folders else None


def _share_an_end(one: PurePosixPath, other: PurePosixPath) -> bool:
    return all(ours == theirs for ours, theirs in zip(one.parts[::-1], other.parts[::-1], strict=False))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")).casefold()
