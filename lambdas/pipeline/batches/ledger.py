"""A batch's ledger: each file's outcome, and whether a later run can skip the file."""

from lambdas.model.batch import Batch, Entry
from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.model.objects import S3Object
from lambdas.pipeline.assemble.publish import job_that_wrote
from lambdas.services import Services
from pagefleet.exports.report.records import FileRecord, outcome_of
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Settings

_REDO_FAILED = "redo_failed"
# Reading the same bytes again would fail in the same way.
_PERMANENT_FAILURES = {"corrupt_file", "empty_file", "unsupported_format", _REDO_FAILED}


def file_fingerprint(file: S3Object, settings: Settings) -> str:
    """The fingerprint of a file's content and of all that is asked of it, which its ledger entry stores."""
    return _combined(file, settings, fingerprint(settings))


def _combined(file: S3Object, settings: Settings, settings_fingerprint: str) -> str:
    return derived_id(file.etag, str(file.size), settings.pages or "", settings_fingerprint, *settings.formats)


def reusable_entry(services: Services, batch: Batch, name: str, file: S3Object, settings: Settings) -> Entry | None:
    """The file's entry, unless the file is new, changed or unfinished, or its result is gone or replaced."""
    entry = services.batches.entry(batch, name) if batch.options.reuse is not False else None
    if entry is None or entry.record.result is None:
        return None
    accepted = [_combined(file, settings, one) for one in services.reusable.accepted_fingerprints(settings)]
    # With other metadata the file gets a new job, which stores that and reads no page.
    if entry.fingerprint not in accepted or (batch.options.metadata or entry.record.metadata) != entry.record.metadata:
        return None
    # Since the entry was written, the job may have had a redo or a review of its own.
    job = services.jobs.get(entry.record.job_id or "") if entry.record.outcome != "complete" else None
    if job and (now := record_of(services, job)).flags != entry.record.flags:
        entry = entry.model_copy(update={"record": now})
    record = entry.record
    if not _failure_codes(record) <= _PERMANENT_FAILURES:
        return None
    result = services.files.look_up(services.files.documents_bucket, batch.result_prefix(name) + RESULT_FILE)
    return entry if job_that_wrote(result) == record.job_id else None


def _failure_codes(record: FileRecord) -> set[str]:
    """Why the file, or any page of it, was not read. A page without a reason gives an empty code."""
    unread = [kind.split()[1:2] for kind in record.flags if kind.split()[0] in ("failed", "not_read")]
    return {code for codes in unread for code in codes or [""]} | set(filter(None, record.why[:1]))


def with_failed_redo(entry: Entry, cause: Reason) -> Entry:
    reason = Reason(code=_REDO_FAILED, message=f"{cause.code}: {cause.message}")
    return entry.model_copy(update={"record": entry.record.model_copy(update={"reason": reason})})


def record_of(services: Services, job: Job) -> FileRecord:
    outcome, reason = outcome_of("cancelled" if job.deleted_at else job.status, job.error)
    if outcome == "complete" and job.export_errors:
        outcome, reason = "needs_review", next(iter(job.export_errors.values()))
    return FileRecord(
        name=job.name,
        outcome=outcome,
        reason=reason,
        pages=job.counts,
        flags=job.flags,
        risks=job.risks,
        job_id=job.id,
        metadata=job.metadata,
        result=job.result_prefix and services.files.result_uri(job.result_prefix),
    )
