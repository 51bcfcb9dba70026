"""A report on many files: a row for each file, and one list of their flagged pages, worst first.

It is written in parts from a state that can be stored, so that no step's cost grows with the number of files.
"""

import csv
import io
import json
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from pagefleet.exports.report.page import report_page
from pagefleet.exports.report.records import OUTCOMES, FileRecord, FlaggedPage, Totals
from pagefleet.exports.spreadsheets import as_text
from pagefleet.schemas.results import WORST_FIRST

JSON, FILES_CSV, FLAGGED_CSV, PAGE = REPORT_FILES = ("report.json", "files.csv", "flagged.csv", "report.html")
PASSES = ("files", *WORST_FIRST[: WORST_FIRST.index("ok")])
"""The records are iterated once for each of these, which sorts the pages by status without holding them in memory."""
_MAX_SHOWN = 100


class Report(BaseModel):
    title: str
    spent_usd: float | None = None
    totals: Totals = Totals()
    worst: list[FlaggedPage] = []
    unread: list[FileRecord] = []
    flagged_begun: bool = False

    def header(self) -> dict[str, str]:
        """This and the methods below return the text to append to each file."""
        return {
            JSON: f'{{"schema_version": 1, "title": {json.dumps(self.title)},\n"files": [',
            FILES_CSV: "\ufeff" + _rows([("file", "outcome", "pages", "flagged_pages", "code", "message", "result")]),
            FLAGGED_CSV: "\ufeff" + _rows([("file", "page", "status", "reasons", "result")]),
        }

    def add(self, one_pass: str, records: Sequence[FileRecord]) -> dict[str, str]:
        return self._add_files(records) if one_pass == PASSES[0] else self._add_pages(one_pass, records)

    def footer(self) -> dict[str, str]:
        totals = self.totals.model_dump() | {"files": dict.fromkeys(OUTCOMES, 0) | self.totals.files}
        rest = json.dumps({"totals": totals, "estimated_gpu_usd": self.spent_usd})[1:]
        page = report_page(self.title, self.totals, self.spent_usd, self.worst, self.unread)
        return {JSON: f"{self._begin_flagged()}\n],\n{rest}\n", PAGE: page}

    def _add_files(self, records: Sequence[FileRecord]) -> dict[str, str]:
        lines = _members((record.model_dump_json(exclude={"flags"}) for record in records), self.totals.listed)
        for record in records:
            self.totals.add(record)
        unread = (record for record in records if record.outcome == "failed")
        self.unread = [*self.unread, *unread][:_MAX_SHOWN]
        rows = (
            (one.name, one.outcome, sum(one.pages.values()), len(one.flagged_pages()), *one.why, one.result or "")
            for one in records
        )
        return {JSON: lines, FILES_CSV: _rows(rows)}

    def _add_pages(self, status: str, records: Sequence[FileRecord]) -> dict[str, str]:
        pages = [page for record in records for page in record.flagged_pages() if page.status == status]
        lines = self._begin_flagged() + _members((page.model_dump_json() for page in pages), len(self.worst))
        self.worst = [*self.worst, *pages[:_MAX_SHOWN]][:_MAX_SHOWN]
        rows = ((page.name, page.page, page.status, " ".join(page.reasons), page.result or "") for page in pages)
        return {JSON: lines, FLAGGED_CSV: _rows(rows)}

    def _begin_flagged(self) -> str:
        text, self.flagged_begun = "" if self.flagged_begun else '\n],\n"flagged_pages": [', True
        return text


def _members(members: Iterable[str], before: int) -> str:
    return "".join(f"{',' if index else ''}\n{member}" for index, member in enumerate(members, before))


def _rows(rows: Iterable[Sequence[str | int]]) -> str:
    output = io.StringIO()
    safe = ([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(output, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return output.getvalue()
