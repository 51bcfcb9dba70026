"""Opening a user's file and copying each page out as a small file of its own.

`sandboxed` is the way in for an untrusted file: it runs `open_document` in a sandbox.
"""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, Protocol

from pagefleet.config import Limits
from pagefleet.documents.unwrap import unwrapped
from pagefleet.errors import DocumentError
from pagefleet.schemas.page_ranges import select_pages

PassedOver = Literal[
    "no_text",
    "too_little_text",
    "large_page",
    "picture",
    "annotation",
    "invisible_text",
    "partly_hidden_text",
    "overprinted_text",
    "tiny_text",
    "rotated_text",
    "garbled_text",
    "unchecked_script",
    "ink_outside_text",
    "unreadable",
]
"""Why a page's text layer was not used. docs/batches.md explains each."""


class Document(Protocol):
    page_count: int

    def page_file(self, number: int) -> bytes:
        """One page as a PDF or an image of its own. Raises PageError for a damaged page."""

    def close(self) -> None: ...


@contextmanager
def open_document(path: Path, limits: Limits, password: str | None = None) -> Iterator[Document]:
    """Raises DocumentError for a file that is refused."""
    # Imported here, so that only the sandbox loads the parsers.
    from pagefleet.documents.images import ImageDocument
    from pagefleet.documents.pdf import PdfDocument

    check_size(path.stat().st_size, limits)
    with ExitStack() as stack:
        path, kind = stack.enter_context(unwrapped(path))
        document: Document = (
            PdfDocument(path, password, limits.max_pixels) if kind == "PDF" else ImageDocument(path, kind, limits)
        )
        stack.callback(document.close)
        if document.page_count > limits.max_pages:
            raise DocumentError(
                "too_large",
                f"The file has more than the limit of {limits.max_pages:,} pages. Split it, or raise limits.max_pages.",
            )
        yield document


def check_size(size: int, limits: Limits) -> None:
    if size == 0:
        raise DocumentError("empty_file", "The file is empty (0 bytes). Copy or upload it again.")
    if size > limits.max_bytes:
        raise DocumentError(
            "too_large",
            f"The file has {size:,} bytes and the limit is {limits.max_bytes:,}. Split it, or raise limits.max_bytes.",
        )


def pages_to_read(document: Document, selection: str | None) -> list[int]:
    numbers = select_pages(selection, document.page_count)
    if not numbers:
        raise DocumentError(
            "pages_out_of_range",
            f"Pages {selection} were asked for, but the file ends at page {document.page_count}. "
            "Ask for pages that it has.",
        )
    return numbers


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
