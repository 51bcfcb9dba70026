"""Where a job's results go in the documents bucket, and writing them there."""

from lambdas.stores.files import Files, Stored
from lambdas.stores.jobs import Job
from pagefleet.deployment import INBOX_RESULTS, JOB_RESULTS
from pagefleet.errors import DocumentError
from pagefleet.exports import RESULT_FILE, export, outdated_files
from pagefleet.results import DocumentResult

# S3 allows 1,024 bytes in a key; the rest is kept for the results' own names.
_LONGEST_NAME_BYTES = 960
_STAMP = "pagefleet-upload"


def check_result_fits(job: Job) -> None:
    if job.from_inbox and not _name_fits(job):
        message = f"The key is too long to have results: keep it to {_LONGEST_NAME_BYTES} bytes after inbox/."
        raise DocumentError("key_too_long", message)


def publish(files: Files, job: Job, document: DocumentResult) -> str:
    """Returns the prefix that the files were written under."""
    prefix = f"{INBOX_RESULTS}{job.name}/"
    if job.from_inbox and _name_fits(job):
        # Looked up before the check, so that a newer job that writes in between makes our write fail.
        earlier = files.look_up(files.documents_bucket, prefix + RESULT_FILE)
        if not _has_newer_upload(files, job, earlier):
            for name in outdated_files(document) if earlier else ():
                files.delete_result(prefix + name)
            condition = {"IfMatch": earlier.etag} if earlier else {"IfNoneMatch": "*"}
            _write(files, prefix, document, {**condition, "Metadata": {_STAMP: _stamp(job)}})
            return prefix
    prefix = f"{JOB_RESULTS}{job.id}/"
    _write(files, prefix, document, {})
    return prefix


def result_was_replaced(files: Files, job: Job) -> bool:
    """A finished job's files under results/ are its own only until its key is put again."""
    if not (job.result_prefix or "").startswith(INBOX_RESULTS):
        return False
    standing = files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
    return standing is None or standing.metadata.get(_STAMP) != _stamp(job)


def _stamp(job: Job) -> str:
    """Sorts by the time of the upload, and names the job."""
    assert job.file
    return f"{job.file.modified} {job.position}"


def _name_fits(job: Job) -> bool:
    return len(job.name.encode()) <= _LONGEST_NAME_BYTES


def _has_newer_upload(files: Files, job: Job, standing_result: Stored | None) -> bool:
    assert job.file
    current = files.look_up(job.file.bucket, job.file.key)
    if current:
        return (current.etag, current.modified) != (job.file.etag, job.file.modified)
    # With the key deleted, only a newer upload's result can tell of it.
    return standing_result is not None and standing_result.metadata.get(_STAMP, "") > _stamp(job)


def _write(files: Files, prefix: str, document: DocumentResult, for_result: dict[str, object]) -> None:
    for spec, content in export(document):
        options = for_result if spec.file_name == RESULT_FILE else {}
        files.put_result(prefix + spec.file_name, content, spec.content_type, **options)
