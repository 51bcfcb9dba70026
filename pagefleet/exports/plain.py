"""The writers of document.txt, document.md and document.json."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pagefleet.exports.inputs import ExportInput
from pagefleet.exports.markdown import page_markdown
from pagefleet.schemas.formats import files_of
from pagefleet.schemas.results import PageResult

# A JSON string cannot hold a raw line break, so this matches only real arrays.
_ARRAY_OF_NUMBERS = re.compile(r"\[\n[\d\s,.-]*\]")


def write_text(export: ExportInput, path: Path) -> None:
    _write(path, text_parts(export.pages))


def write_markdown(export: ExportInput, path: Path) -> None:
    _write(path, markdown_parts(export.pages, export.document.files))


def text_parts(pages: Iterable[PageResult]) -> Iterator[str]:
    return _joined("\f", (page.text.replace("\f", "\n") + "\n" if page.text else "" for page in pages))


def markdown_parts(pages: Iterable[PageResult], files: list[str]) -> Iterator[str]:
    figures = set(files_of("figures", files))
    return _joined("\n", (page_markdown(page, figures) + "\n" for page in pages))


def write_json(export: ExportInput, path: Path) -> None:
    _write(path, _json(export))


def _json(export: ExportInput) -> Iterator[str]:
    yield export.document.model_dump_json(indent=1, exclude={"pages"}).removesuffix("\n}") + ',\n "pages": ['
    pages = (_ARRAY_OF_NUMBERS.sub(_on_one_line, page.model_dump_json(indent=1)) for page in export.pages)
    yield from _joined(",", (f"\n{page}".replace("\n", "\n  ") for page in pages))
    yield "\n ]\n}\n"


def _on_one_line(array: re.Match[str]) -> str:
    return "".join(array[0].split())


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(parts)


def _joined(separator: str, parts: Iterable[str]) -> Iterator[str]:
    for index, part in enumerate(parts):
        yield separator + part if index else part
