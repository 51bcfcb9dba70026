"""A report on many files: a row for each file, and one list of their flagged pages, worst first.

It is written in parts from a state that can be stored, so that no step's cost grows with the number of files.
The caller adds every file, and then the flagged pages in the order of their `rank`, file and number.
"""

import csv
import io
import json
from collections.abc import Sequence

from pydantic import BaseModel
from pydantic_core import to_json

from pagefleet.exports.report.page import report_page
from pagefleet.exports.report.records import FAILED_FILE_RISK, OUTCOMES, FileRecord, FlaggedPage, Totals
from pagefleet.exports.spreadsheets import as_text

JSON, FILES_CSV, FLAGGED_CSV, PAGE = REPORT_FILES = ("report.json", "files.csv", "flagged.csv", "report.html")
_MAX_SHOWN = 100


class Report(BaseModel):
    title: str
    folder: str = ""
    """Its own URL. With a batch's `formats`, it is for the links to the results."""
    formats: list[str] = []
    spent_usd: float | None = None
    totals: Totals = Totals()
    worst: list[FlaggedPage] = []
    unread: list[FileRecord] = []
    flagged_begun: bool = False

    def header(self) -> dict[str, str]:
        """This and the methods below return the text to append to each file."""
        return {
            JSON: f'{{"schema_version": 1, "title": {json.dumps(self.title)},\n"files": [',
            FILES_CSV: "\ufeff"
            + _row("file", "outcome", "pages", "flagged_pages", "code", "message", "result", "risk", "metadata"),
            FLAGGED_CSV: "\ufeff" + _row("file", "page", "status", "reasons", "result", "risk"),
        }

    def add_file(self, record: FileRecord, flagged: Sequence[FlaggedPage]) -> dict[str, str]:
        """`flagged` are the record's own pages."""
        has_failed = record.outcome == "failed"
        risk = FAILED_FILE_RISK if has_failed else max((page.risk for page in flagged), default=None)
        fields = record.model_dump(mode="json", exclude={"flags", "risks"})
        line = _member(to_json(fields | {"risk": risk}).decode(), is_first=not self.totals.listed)
        self.totals.add(record, flagged)
        if has_failed and len(self.unread) < _MAX_SHOWN:
            self.unread.append(FileRecord(name=record.name, outcome=record.outcome, reason=record.reason))
        counts = sum(record.pages.values()), len(flagged)
        metadata = to_json(record.metadata).decode() if record.metadata else None
        row = _row(record.name, record.outcome, *counts, *record.why, record.result, risk, metadata)
        return {JSON: line, FILES_CSV: row}

    def add_page(self, page: FlaggedPage) -> dict[str, str]:
        line = self._begin_flagged() + _member(page.model_dump_json(), is_first=not self.worst)
        if len(self.worst) < _MAX_SHOWN:
            self.worst.append(page)
        row = _row(page.name, page.page, page.status, " ".join(page.reasons), page.result, page.risk)
        return {JSON: line, FLAGGED_CSV: row}

    def footer(self) -> dict[str, str]:
        totals = self.totals.model_dump() | {"files": dict.fromkeys(OUTCOMES, 0) | self.totals.files}
        rest = json.dumps({"totals": totals, "estimated_gpu_usd": self.spent_usd})[1:]
        page = report_page(self.title, self.totals, self.spent_usd, self.worst, self.unread, self.folder, self.formats)
        return {JSON: f"{self._begin_flagged()}\n],\n{rest}\n", PAGE: page}

    def _begin_flagged(self) -> str:
        text, self.flagged_begun = "" if self.flagged_begun else '\n],\n"flagged_pages": [', True
        return text


def _member(text: str, *, is_first: bool) -> str:
    return f"{'' if is_first else ','}\n{text}"


def _row(*cells: str | float | None) -> str:
    output = io.StringIO()
    safe = [cell if isinstance(cell, int | float) else as_text(cell or "") for cell in cells]
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerow(safe)
    return output.getvalue()
