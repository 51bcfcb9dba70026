"""`pagefleet report`: the same report as a batch's, for a folder of results or for jobs at a deployment."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pagefleet.client import Client
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import UsageError
from pagefleet.exports.report import REPORT_FILES, Report
from pagefleet.exports.report.records import FileRecord, FlaggedPage, Totals, flags_of, outcome_of, risks_of
from pagefleet.run.result_folders import open_result
from pagefleet.run.stored import stored_results


@dataclass(frozen=True)
class FileFilter:
    prefix: str
    since: datetime | None
    until: datetime | None
    """Both days are in UTC, and are included."""

    def is_before(self, when: datetime) -> bool:
        return self.since is not None and when < self.since.replace(tzinfo=UTC)

    def matches(self, name: str, when: datetime) -> bool:
        is_after = self.until is not None and when >= self.until.replace(tzinfo=UTC) + timedelta(days=1)
        return name.startswith(self.prefix) and not (self.is_before(when) or is_after)


def report_on_folder(results: str, wanted: FileFilter, out: Path) -> Totals:
    return _write(results, _stored(results, wanted), out)


def report_on_jobs(client: Client, wanted: FileFilter, out: Path) -> Totals:
    return _write(f"Jobs named {wanted.prefix}*", _jobs(client, wanted), out)


def _stored(results: str, wanted: FileFilter) -> Iterator[FileRecord]:
    for stored in stored_results(results):
        try:
            with open_result(stored.path) as (document, _):
                outcome, reason = outcome_of(document.status, document.error)
                record = FileRecord(
                    name=document.name,
                    outcome=outcome,
                    reason=reason,
                    pages=document.summary.pages,
                    flags=flags_of(document.pages),
                    risks=risks_of(document.pages),
                )
        except UsageError as error:
            record = FileRecord(name=ascii(stored.name)[1:-1], outcome="failed", reason=error.reason)
        if wanted.matches(record.name, stored.modified):
            yield record.model_copy(update={"result": stored.address})


def _jobs(client: Client, wanted: FileFilter) -> Iterator[FileRecord]:
    for job in client.jobs():
        if wanted.is_before(job.created_at):
            return
        if wanted.matches(job.name, job.created_at):
            outcome, reason = outcome_of(job.status, job.error)
            yield FileRecord(
                name=job.name,
                outcome=outcome,
                reason=reason,
                pages=job.pages.by_status,
                flags=job.flags,
                risks=job.risks,
                job_id=job.id,
            )


def _write(title: str, records: Iterator[FileRecord], out: Path) -> Totals:
    report = Report(title=readable_name(title))
    try:
        with ExitStack() as stack:
            spool = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            spool.writelines(record.model_dump_json() + "\n" for record in records)
            out.mkdir(parents=True, exist_ok=True)
            files = {
                name: stack.enter_context((out / name).open("w", encoding="utf-8", newline="")) for name in REPORT_FILES
            }
            spool.seek(0)
            for texts in _parts(report, map(FileRecord.model_validate_json, spool)):
                for name, text in texts.items():
                    files[name].write(text)
    except OSError as error:
        raise UsageError("write_failed", f"The report cannot be written to {out}: {error.strerror}.") from None
    except sqlite3.OperationalError as error:
        raise UsageError("write_failed", f"The report cannot be sorted in the temporary folder: {error}.") from None
    return report.totals


def _parts(report: Report, records: Iterable[FileRecord]) -> Iterator[dict[str, str]]:
    yield report.header()
    # A database without a name is a temporary file, so millions of pages are sorted in little memory.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE pages (rank, name, json)")
        for record in records:
            flagged = record.flagged_pages()
            yield report.add_file(record, flagged)
            rows = ((page.rank, page.name, page.model_dump_json()) for page in flagged)
            database.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)
        for (page,) in database.execute("SELECT json FROM pages ORDER BY rank, name, rowid"):
            yield report.add_page(FlaggedPage.model_validate_json(page))
    yield report.footer()
