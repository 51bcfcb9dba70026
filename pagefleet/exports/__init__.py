"""The files that a document result is written as."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pagefleet.exports.markdown import to_markdown
from pagefleet.results import DocumentResult

RESULT_FILE = "document.json"
DEFAULT_FORMATS = ("json", "txt", "md")


@dataclass(frozen=True)
class Format:
    file_name: str
    content_type: str
    write: Callable[[DocumentResult], str]


def _to_json(document: DocumentResult) -> str:
    return document.model_dump_json(indent=1) + "\n"


def _to_text(document: DocumentResult) -> str:
    return "\f".join(page.text.replace("\f", "\n") + "\n" if page.text else "" for page in document.pages)


# In the order of writing: document.json comes last, so that its arrival means done.
FORMATS = {
    "txt": Format("document.txt", "text/plain; charset=utf-8", _to_text),
    "md": Format("document.md", "text/markdown; charset=utf-8", to_markdown),
    "json": Format(RESULT_FILE, "application/json", _to_json),
}
FILE_NAMES = {name: spec.file_name for name, spec in FORMATS.items()}


def export(document: DocumentResult) -> Iterator[tuple[Format, bytes]]:
    for spec in FORMATS.values():
        if spec.file_name in document.files:
            yield spec, spec.write(document).encode()


def outdated_files(document: DocumentResult) -> list[str]:
    """The exports that an earlier result in the same place may have left, and that are not this one's."""
    return [name for name in FILE_NAMES.values() if name not in document.files]
