"""The files that a document result is written as. Each is written a page at a time, so length costs no memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pagefleet.exports.markdown import page_markdown
from pagefleet.results import DocumentResult, PageResult

RESULT_FILE = "document.json"
DEFAULT_FORMATS = ("json", "txt", "md")


@dataclass(frozen=True)
class Format:
    file_name: str
    content_type: str
    write: Callable[[DocumentResult, Iterable[PageResult]], Iterator[str]]
    """The pages are given apart from the document, whose own are not looked at."""


def _joined(separator: str, parts: Iterable[str]) -> Iterator[str]:
    for index, part in enumerate(parts):
        yield separator + part if index else part


def _to_json(document: DocumentResult, pages: Iterable[PageResult]) -> Iterator[str]:
    yield document.model_dump_json(indent=1, exclude={"pages"}).removesuffix("\n}") + ',\n "pages": ['
    yield from _joined(",", (f"\n{page.model_dump_json(indent=1)}".replace("\n", "\n  ") for page in pages))
    yield "\n ]\n}\n"


def _to_text(_: DocumentResult, pages: Iterable[PageResult]) -> Iterator[str]:
    return _joined("\f", (page.text.replace("\f", "\n") + "\n" if page.text else "" for page in pages))


def _to_markdown(_: DocumentResult, pages: Iterable[PageResult]) -> Iterator[str]:
    yield from _joined("\n\n", map(page_markdown, pages))
    yield "\n"


# In the order of writing: document.json comes last, so that its arrival means done.
FORMATS = {
    "txt": Format("document.txt", "text/plain; charset=utf-8", _to_text),
    "md": Format("document.md", "text/markdown; charset=utf-8", _to_markdown),
    "json": Format(RESULT_FILE, "application/json", _to_json),
}
FILE_NAMES = {name: spec.file_name for name, spec in FORMATS.items()}


def formats_of(document: DocumentResult) -> list[Format]:
    return [spec for spec in FORMATS.values() if spec.file_name in document.files]


def export(document: DocumentResult) -> Iterator[tuple[Format, bytes]]:
    """For a document that holds its pages."""
    for spec in formats_of(document):
        yield spec, "".join(spec.write(document, document.pages)).encode()


def outdated_files(document: DocumentResult) -> list[str]:
    """The exports that an earlier result in the same place may have left, and that are not this one's."""
    return [name for name in FILE_NAMES.values() if name not in document.files]
