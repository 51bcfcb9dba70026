"""Loading a `document.json` one page at a time. A result of 5,000 pages would take gigabytes as objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from pagefleet.results.spool import PageSpool
from pagefleet.schemas.results import SCHEMA_VERSION, DocumentResult, PageResult
from pagefleet.schemas.validation import describe

_CHUNK_CHARACTERS = 2**20
_SPACE = re.compile(r"\s*")


def load_result(path: Path, pages: PageSpool | None = None) -> DocumentResult:
    """Adds the pages to the spool and returns the document with page summaries. Without a spool it has no pages.

    Raises ValueError if the file is not a result.
    """
    fields: dict[str, Any] = {}
    with path.open(encoding="utf-8-sig") as file:
        stream = _JsonStream(file)
        for _ in stream.members("{", "}"):
            key = stream.value()
            stream.take(":")
            if key != "pages":
                fields[str(key)] = stream.value()
            elif pages is None and "summary" in fields:
                break
            else:
                for _ in stream.members("[", "]"):
                    page = PageResult.model_validate(stream.value())
                    if pages is not None:
                        pages.add(page)
    document = DocumentResult.model_validate(fields | {"pages": pages.summaries if pages else []})
    if document.schema_version > SCHEMA_VERSION:
        raise ValueError(f"its format, version {document.schema_version}, is newer than this pagefleet")
    return document


def load_page(path: Path, number: int) -> PageResult | None:
    """One page, without validating the others. Raises ValueError if the file is not a result."""
    return next((PageResult.model_validate(page) for page in page_fields(path) if page.get("page") == number), None)


def page_fields(path: Path) -> Iterator[dict[str, Any]]:
    """Each page as it is stored, not validated."""
    with path.open(encoding="utf-8-sig") as file:
        stream = _JsonStream(file)
        for _ in stream.members("{", "}"):
            key = stream.value()
            stream.take(":")
            if key != "pages":
                stream.value()
                continue
            for _ in stream.members("[", "]"):
                if isinstance(page := stream.value(), dict):
                    yield page


def why_not_a_result(error: ValueError) -> str:
    return (describe(error) if isinstance(error, ValidationError) else str(error))[:200]


class _JsonStream:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Yields before each member of an object or an array, which the caller then consumes."""
        self.take(opening)
        while self._next_character() != closing:
            yield
            if self._next_character() != closing:
                self.take(",")
        self.take(closing)

    def take(self, character: str) -> None:
        if self._next_character() != character:
            raise ValueError("it is truncated or invalid JSON")
        self._at += 1

    def value(self) -> Any:
        self._next_character()
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._at)
            except (ValueError, RecursionError):
                if self._read_more():
                    continue
                raise ValueError("it is truncated or invalid JSON") from None
            if end < len(self._text) or not self._read_more():  # A number may continue in the next chunk.
                self._at = end
                return value

    def _next_character(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        if more := self._file.read(max(_CHUNK_CHARACTERS, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
