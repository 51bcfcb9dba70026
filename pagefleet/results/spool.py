"""A document's pages in a file, so that only the page summaries are held in memory."""

import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from pagefleet.results.assembly import page_summary
from pagefleet.schemas.results import PageResult


class PageSpool:
    """JSON Lines, with one page on each line. A later line for the same page replaces the earlier one."""

    def __init__(self, file: IO[bytes]) -> None:
        """Indexes the pages after the file's current position, and truncates the file at the first incomplete line."""
        self._file = file
        self._stop_at = math.inf
        self._offsets: dict[int, int] = {}
        self._summaries: dict[int, PageResult] = {}
        offset = file.tell()
        while (line := file.readline()).endswith(b"\n"):
            try:
                self._index(PageResult.model_validate_json(line), offset)
            except ValueError:
                break
            offset += len(line)
        file.truncate(offset)

    def add(self, page: PageResult) -> None:
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(page.model_dump_json().encode() + b"\n")
        self._file.flush()
        self._index(page, offset)

    def keep_only(self, numbers: set[int]) -> None:
        for number in set(self._offsets) - numbers:
            del self._offsets[number], self._summaries[number]

    @contextmanager
    def until(self, stop_at: float) -> Iterator[None]:
        """After this `time.monotonic` deadline, reading a page raises TimeoutError, which ends any loop over them."""
        self._stop_at = stop_at
        try:
            yield
        finally:
            self._stop_at = math.inf

    @property
    def numbers(self) -> list[int]:
        return sorted(self._offsets)

    @property
    def summaries(self) -> list[PageResult]:
        return [self._summaries[number] for number in self.numbers]

    def __contains__(self, number: int) -> bool:
        return number in self._offsets

    def __getitem__(self, number: int) -> PageResult:
        if time.monotonic() > self._stop_at:
            raise TimeoutError
        self._file.seek(self._offsets[number])
        return PageResult.model_validate_json(self._file.readline())

    def get(self, number: int) -> PageResult | None:
        return self[number] if number in self._offsets else None

    def __iter__(self) -> Iterator[PageResult]:
        return map(self.__getitem__, self.numbers)

    def _index(self, page: PageResult, offset: int) -> None:
        self._offsets[page.page], self._summaries[page.page] = offset, page_summary(page)


@contextmanager
def temporary_spool() -> Iterator[PageSpool]:
    with tempfile.TemporaryFile() as file:
        yield PageSpool(file)
