"""Writing a result's files. Each is made a page at a time, so length costs no memory, and each fails alone."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from pagefleet.documents.allowance import Allowance
from pagefleet.errors import PagefleetError
from pagefleet.exports.alto import write_alto
from pagefleet.exports.hocr import write_hocr
from pagefleet.exports.markdown import page_markdown
from pagefleet.exports.material import Material, SourceOpener
from pagefleet.exports.review import write_review
from pagefleet.exports.searchable import write_searchable
from pagefleet.exports.tables import write_tables
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.formats import FILE_NAMES, RESULT_FILE
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import DocumentResult

Writer = Callable[[Material, Path], Reason | None]
"""Writes to a path, and may say what the export lacks."""

# A string holds no bare line break, so this finds only real arrays.
_ARRAY_OF_NUMBERS = re.compile(r"\[\n[\d\s,.-]*\]")


def write_exports(
    document: DocumentResult,
    pages: PageSpool,
    open_source: SourceOpener,
    folder: Path,
    only: list[str] | None = None,
    allowance: Allowance | None = None,
) -> list[str]:
    """Into an empty folder. The document is told which files it has and which it lacks. Returns those written.

    `only` is for a result whose text is unchanged: it names formats to add, and the files that it has stay its own.
    When an allowance's time is up, the exports that are left fail, but the text and document.json are still written.
    """
    if only is None:
        document.files, document.export_errors, document.export_notes = [], {}, {}
    document.settings.formats = [name for name in FILE_NAMES if name in (*document.settings.formats, *(only or ()))]
    # An empty text file beside a failed document would pass for a success.
    wanted = (document.settings.formats if only is None else only) if document.pages and not document.error else []
    with ExitStack() as stack:
        material = Material(document, pages, cache(lambda: stack.enter_context(open_source())), allowance)
        written = [file for name in _WRITERS if name in wanted for file in _export(name, material, folder)]
    document.files = [*dict.fromkeys(file for file in document.files + written if file != RESULT_FILE), RESULT_FILE]
    _write(folder / RESULT_FILE, _json(material))
    return [*written, RESULT_FILE]


def _export(name: str, material: Material, folder: Path) -> list[str]:
    document, path = material.document, folder / FILE_NAMES[name]
    try:
        with material.pages.until(material.allowance.stop_at if material.allowance and name != "txt" else math.inf):
            note = _WRITERS[name](material, path)
    except Exception as error:  # noqa: BLE001 - the text must reach document.json whatever an export does
        if path.is_file():
            path.unlink()  # It may have filled the disk.
        if FILE_NAMES[name] not in document.files:
            document.export_errors[name] = _why(name, error, material.allowance)
        return []
    document.export_errors.pop(name, None)
    document.export_notes.pop(name, None)
    document.export_notes |= {name: note} if note else {}
    return [file.relative_to(folder).as_posix() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]


def _why(name: str, error: Exception, allowance: Allowance | None) -> Reason:
    if isinstance(error, PagefleetError):
        return error.reason
    if allowance and isinstance(error, TimeoutError):
        return Reason(code="export_failed", message=f"The {name} file {allowance.out_of_time} The text is all kept.")
    cause = error.strerror if isinstance(error, OSError) else type(error).__name__
    return Reason(code="export_failed", message=f"The {name} file could not be made ({cause}). The text is all kept.")


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(parts)


def _joined(separator: str, parts: Iterable[str]) -> Iterator[str]:
    for index, part in enumerate(parts):
        yield separator + part if index else part


def _json(material: Material) -> Iterator[str]:
    yield material.document.model_dump_json(indent=1, exclude={"pages"}).removesuffix("\n}") + ',\n "pages": ['
    pages = (_ARRAY_OF_NUMBERS.sub(_on_one_line, page.model_dump_json(indent=1)) for page in material.pages)
    yield from _joined(",", (f"\n{page}".replace("\n", "\n  ") for page in pages))
    yield "\n ]\n}\n"


def _on_one_line(array: re.Match[str]) -> str:
    return "".join(array[0].split())


def _write_text(material: Material, path: Path) -> None:
    _write(path, _joined("\f", (page.text.replace("\f", "\n") + "\n" if page.text else "" for page in material.pages)))


def _write_markdown(material: Material, path: Path) -> None:
    _write(path, _joined("\n", (page_markdown(page) + "\n" for page in material.pages)))


_WRITERS: dict[str, Writer] = {
    "txt": _write_text,
    "md": _write_markdown,
    "csv": write_tables,
    "hocr": write_hocr,
    "alto": write_alto,
    "pdf": write_searchable,
    "html": write_review,
}
