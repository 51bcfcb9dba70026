"""`pagefleet report`: the same report as a batch's, for a folder of results or for jobs at a deployment."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path

from pagefleet.client import Client
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import UsageError
from pagefleet.exports.report import REPORT_FILES, Report
from pagefleet.exports.report.records import FileRecord, FlaggedPage, Totals, outcome_of
from pagefleet.run.folder_records import folder_records, s3_records
from pagefleet.run.s3 import s3_address
from pagefleet.schemas.jobs import JobView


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
    records = s3_records(results) if s3_address(results) else folder_records(Path(results))
    return (record for record, when in records if wanted.matches(record.name, when))


def _jobs(client: Client, wanted: FileFilter) -> Iterator[FileRecord]:
    listed = takewhile(lambda job: not wanted.is_before(job.created_at), client.jobs())
    for job in _one_for_each_file(job for job in listed if wanted.matches(job.name, job.created_at)):
        outcome, reason = outcome_of(job.status, job.error)
        yield FileRecord(
            name=job.name,
            outcome=outcome,
            reason=reason,
            pages=job.pages.by_status,
            flags=job.flags,
            risks=job.risks,
            job_id=job.id,
            metadata=job.metadata,
            result=job.result,
        )


def _one_for_each_file(newest_first: Iterable[JobView]) -> Iterator[JobView]:
    """Of the jobs that share a result folder, the newest that has written there or still may. Else the newest."""
    listed: set[str] = set()
    passed_over: dict[str, JobView] = {}
    for job in newest_first:
        if job.out is None:
            yield job
        elif job.out not in listed and job.finished and job.result != job.out:
            passed_over.setdefault(job.out, job)
        elif job.out not in listed:
            listed.add(job.out)
            passed_over.pop(job.out, None)
            yield job
    yield from passed_over.values()


def _write(title: str, records: Iterator[FileRecord], out: Path) -> Totals:
    report = Report(title=readable_name(title), folder=out.resolve().as_uri())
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
