"""What became of each file in an output folder, including those that have no result."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from pagefleet.documents.file_types import readable_name
from pagefleet.errors import UsageError
from pagefleet.exports.report.records import FileRecord, flags_of, outcome_of, risks_of
from pagefleet.run.finding import files_at, no_results_error
from pagefleet.run.journal import Journal
from pagefleet.run.result_folders import open_result
from pagefleet.run.stored import stored_results
from pagefleet.run.unfinished import ListedFile, unfinished_in
from pagefleet.schemas.formats import FILE_LIST_PREFIX, JOURNAL_FILE, RESULT_FILE
from pagefleet.schemas.reasons import Reason

_RESULT_FILES = RESULT_FILE, JOURNAL_FILE
_INTERRUPTED = Reason(code="unfinished", message="A run has not finished this file. If it has ended, run it again.")
_NOT_BEGUN = Reason(code="unfinished", message="A run has not reached this file. If it has ended, run it again.")


def folder_records(results: Path) -> Iterator[tuple[FileRecord, datetime]]:
    """Each file once, with the time of its latest change. Raises UsageError if there is none."""
    folders, listed = _find(results)
    if not (folders or listed):
        raise no_results_error(results)
    for folder in folders:
        record, source, when = _record_of(folder)
        entry = listed.pop(source or "", None)
        if entry and entry.error and entry.at >= when:
            record.outcome, record.reason, when = "failed", entry.error, entry.at
        elif entry and entry.at >= when and record.outcome in ("complete", "needs_review"):
            record.outcome, record.reason = "skipped", _NOT_BEGUN  # The run may have wanted other pages or bytes.
        yield record, when
    for entry in listed.values():
        outcome = "failed" if entry.error else "skipped"
        yield FileRecord(name=entry.name, outcome=outcome, reason=entry.error or _NOT_BEGUN), entry.at


def s3_records(address: str) -> Iterator[tuple[FileRecord, datetime]]:
    for stored in stored_results(address):
        record, _ = _record_of_result(stored.path, stored.address.rpartition("/")[2])
        yield record.model_copy(update={"result": stored.address}), stored.modified


def _find(results: Path) -> tuple[list[Path], dict[str, ListedFile]]:
    files = sorted(files_at(results, lambda name: name in _RESULT_FILES or name.startswith(FILE_LIST_PREFIX)))
    folders = sorted({file.parent for file in files if file.name in _RESULT_FILES})
    entries = [entry for file in files if file.name not in _RESULT_FILES for entry in unfinished_in(file)]
    return folders, {entry.source: entry for entry in sorted(entries, key=lambda one: (bool(one.error), one.at))}


def _record_of(folder: Path) -> tuple[FileRecord, str | None, datetime]:
    """Also returns the file's source, and the time."""
    journal, has_result = Journal(folder), (folder / RESULT_FILE).exists()
    when = datetime.fromtimestamp((folder / (RESULT_FILE if has_result else JOURNAL_FILE)).stat().st_mtime, UTC)
    if not has_result:
        header = journal.first_header()
        statuses = {page.page: str(page.status) for _, pages in journal.runs() for page in pages}
        name = (header and header.name) or readable_name(folder.name)
        record = FileRecord(name=name, outcome="skipped", reason=_INTERRUPTED, pages=Counter(statuses.values()))
        return record, header.source if header else None, when
    record, source = _record_of_result(folder, folder.name)
    if journal.exists() and record.outcome != "failed":
        record.outcome, record.reason = "skipped", _INTERRUPTED
    return record.model_copy(update={"result": folder.resolve().as_uri()}), source, when


def _record_of_result(path: Path, name: str) -> tuple[FileRecord, str | None]:
    try:
        with open_result(path) as (document, _):
            outcome, reason = outcome_of(document.status, document.error)
            record = FileRecord(name=document.name, outcome=outcome, reason=reason, pages=document.summary.pages)
            record.flags, record.risks = flags_of(document.pages), risks_of(document.pages)
            record.metadata = document.metadata
            return record, document.source
    except UsageError as error:
        return FileRecord(name=ascii(name)[1:-1], outcome="failed", reason=error.reason), None
