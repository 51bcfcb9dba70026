"""Where a job's results go in the documents bucket, and writing them there."""

from lambdas.stores.files import Files
from lambdas.stores.jobs import Job
from pagefleet.deployment import INBOX_RESULTS, JOB_RESULTS
from pagefleet.errors import DocumentError
from pagefleet.exports import RESULT_FILE, export, outdated_files
from pagefleet.results import DocumentResult

# S3 allows 1,024 bytes in a key; the rest is kept for the results' own names.
_LONGEST_NAME_BYTES = 960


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
        if not _was_replaced(files, job):
            for name in outdated_files(document) if earlier else ():
                files.delete_result(prefix + name)
            _write(files, prefix, document, {"IfMatch": earlier.etag} if earlier else {"IfNoneMatch": "*"})
            return prefix
    prefix = f"{JOB_RESULTS}{job.id}/"
    _write(files, prefix, document, {})
    return prefix


def _name_fits(job: Job) -> bool:
    return len(job.name.encode()) <= _LONGEST_NAME_BYTES


def _was_replaced(files: Files, job: Job) -> bool:
    """The key's results then belong to the newer upload."""
    assert job.file
    current = files.look_up(job.file.bucket, job.file.key)
    return current is not None and current != job.file


def _write(files: Files, prefix: str, document: DocumentResult, condition: dict[str, str]) -> None:
    for spec, content in export(document):
        conditions = condition if spec.file_name == RESULT_FILE else {}
        files.put_result(prefix + spec.file_name, content, spec.content_type, **conditions)
