"""`pagefleet report`: the same report as a batch's, for a folder of results or for jobs at a deployment."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import TextIO

from pagefleet.client import Client
from pagefleet.documents.file_types import readable_name
from pagefleet.errors import UsageError
from pagefleet.exports.report import PASSES, REPORT_FILES, Report
from pagefleet.exports.report.records import FileRecord, Totals, flags_of, outcome_of
from pagefleet.run.result_folders import find_results, open_result
from pagefleet.schemas.formats import RESULT_FILE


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


def report_on_folder(results: Path, wanted: FileFilter, out: Path) -> Totals:
    return _write(str(results), _stored(results, wanted), out)


def report_on_jobs(client: Client, wanted: FileFilter, out: Path) -> Totals:
    return _write(f"Jobs named {wanted.prefix}*", _jobs(client, wanted), out)


def _stored(results: Path, wanted: FileFilter) -> Iterator[FileRecord]:
    for folder in find_results([results]):
        when, uri = datetime.fromtimestamp((folder / RESULT_FILE).stat().st_mtime, UTC), folder.resolve().as_uri()
        try:
            with open_result(folder) as (document, _):
                outcome, reason = outcome_of(document.status, document.error)
                pages, flags = document.summary.pages, flags_of(document.pages)
                record = FileRecord(name=document.name, outcome=outcome, reason=reason, pages=pages, flags=flags)
        except UsageError as error:
            record = FileRecord(name=ascii(folder.name)[1:-1], outcome="failed", reason=error.reason)
        if wanted.matches(record.name, when):
            yield record.model_copy(update={"result": uri})


def _jobs(client: Client, wanted: FileFilter) -> Iterator[FileRecord]:
    for job in client.jobs():
        if wanted.is_before(job.created_at):
            return
        if wanted.matches(job.name, job.created_at):
            outcome, reason = outcome_of(job.status, job.error)
            pages = job.pages.by_status
            yield FileRecord(name=job.name, outcome=outcome, reason=reason, pages=pages, flags=job.flags, job_id=job.id)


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
            for texts in _parts(report, spool):
                for name, text in texts.items():
                    files[name].write(text)
    except OSError as error:
        raise UsageError("write_failed", f"The report cannot be written to {out}: {error.strerror}.") from None
    return report.totals


def _parts(report: Report, spool: TextIO) -> Iterator[dict[str, str]]:
    yield report.header()
    for one_pass in PASSES:
        spool.seek(0)
        while records := [FileRecord.model_validate_json(line) for line in islice(spool, 1000)]:
            yield report.add(one_pass, records)
    yield report.footer()
