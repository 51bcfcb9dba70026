"""The journal in a result folder: the work of runs that ended before they had written their result.

It is JSON Lines, and is only appended to. Each run writes a header, and then its pages as they are read.
"""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.formats import JOURNAL_FILE
from pagefleet.schemas.results import PageResult, Settings

_VERSION = 2


class SentJob(OpenModel):
    """A job at a deployment, which a later run joins instead of paying for its pages again."""

    api: str
    id: str
    options: dict[str, Any]
    has_nothing: bool = False
    """Set in a later header if the job has ended without a page that is worth fetching."""


class Header(OpenModel):
    version: int = Field(_VERSION, le=_VERSION)
    sha256: str | None
    settings: Settings | str
    """Version 1 stored only the fingerprint, and none of the fields below."""
    name: str | None = None
    source: str | None = None
    page_count: int | None = None
    job: SentJob | None = None


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE

    def exists(self) -> bool:
        return self._path.exists()

    def first_header(self) -> Header | None:
        return next((header for header, _, _ in self._lines()), None)

    def prepare_for(self, sha256: str) -> None:
        """Removes the work on other bytes, and a line that was cut short. The caller holds the folder's lock."""
        end = max((end for header, _, end in self._lines() if header.sha256 == sha256), default=0)
        if end:
            with self._path.open("r+b") as file:
                file.truncate(end)
        else:
            self.remove()

    def runs(self) -> Iterator[tuple[Header, Iterator[PageResult]]]:
        for header, lines in groupby(self._lines(), key=lambda line: line[0]):
            yield header, (page for _, page, _ in lines if page)

    def jobs(self) -> list[SentJob]:
        latest = {header.job.id: header.job for header, _ in self.runs() if header.job}
        return [job for job in latest.values() if not job.has_nothing]

    def holds_work(self) -> bool:
        return bool(self.jobs()) or any(page and page.status != "failed" for _, page, _ in self._lines())

    def append(self, line: Header | PageResult) -> None:
        with self._path.open("ab") as file:
            file.write(line.model_dump_json().encode() + b"\n")

    def remove(self) -> None:
        if self.exists():  # The folder of a finished result may be read-only.
            self._path.unlink()

    def _lines(self) -> Iterator[tuple[Header, PageResult | None, int]]:
        """Each line's run, its page unless it is the header, and its end. The first invalid line ends them."""
        if not self.exists():
            return
        header, end = None, 0
        with self._path.open("rb") as file:
            for line in file:
                try:
                    fields = json.loads(line)
                    page = PageResult.model_validate(fields) if "page" in fields else None
                    header = header if page else Header.model_validate(fields)
                except (ValueError, TypeError):
                    return
                if header is None or not line.endswith(b"\n"):
                    return
                end += len(line)
                yield header, page, end
