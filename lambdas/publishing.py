"""Where a job's results go in the documents bucket, writing them there, and taking them away."""

import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from lambdas.environment import Services
from lambdas.stores.files import Files, Stored
from lambdas.stores.jobs import Job, derived_job_id
from pagefleet.deployment import INBOX_RESULTS, JOB_RESULTS, TIMEOUT_SECONDS
from pagefleet.errors import DocumentError
from pagefleet.exports import FILE_NAMES, RESULT_FILE, formats_of, outdated_files
from pagefleet.results import DocumentResult, PageResult

# S3 allows 1,024 bytes in a key; the rest is kept for the results' own names.
_LONGEST_NAME_BYTES = 960
_STAMP = "pagefleet-upload"
Pages = Callable[[], Iterable[PageResult]]


def check_result_fits(job: Job) -> None:
    if job.from_inbox and not _shares_a_prefix(job):
        message = f"The key is too long to have results: keep it to {_LONGEST_NAME_BYTES} bytes after inbox/."
        raise DocumentError("key_too_long", message)


def publish(services: Services, job: Job, document: DocumentResult, pages: Pages) -> str:
    """Returns the prefix that the files were written under."""
    files, prefix = services.files, _inbox_prefix(job)
    if _shares_a_prefix(job):
        with _one_upload_at_a_time(services, job):
            standing = files.look_up(files.documents_bucket, prefix + RESULT_FILE)
            if not _has_newer_upload(files, job, standing):
                # document.json goes first and comes last, so that it never stands beside another upload's files.
                for name in (RESULT_FILE, *outdated_files(document)):
                    files.delete_result(prefix + name)
                _write(files, prefix, document, pages, {_STAMP: _stamp(job)})
                return prefix
            _remove_own_files(files, job, standing)
    _write(files, _own_prefix(job), document, pages, None)
    return _own_prefix(job)


def unpublish(services: Services, job: Job) -> None:
    files = services.files
    for name in reversed(FILE_NAMES.values()):
        files.delete_result(_own_prefix(job) + name)
    if _shares_a_prefix(job):
        with _one_upload_at_a_time(services, job):
            _remove_own_files(files, job, None)


def result_was_replaced(files: Files, job: Job) -> bool:
    """A finished job's files under results/ are its own only until its key is put again."""
    if not (job.result_prefix or "").startswith(INBOX_RESULTS):
        return False
    return not _is_own(files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}"), job)


def _one_upload_at_a_time(services: Services, job: Job) -> AbstractContextManager[object]:
    return services.leases.hold(f"results#{derived_job_id(job.name)}", TIMEOUT_SECONDS["assemble"])


def _remove_own_files(files: Files, job: Job, whole_result: Stored | None) -> None:
    """What a try that died may have left. A whole result stands until the newer upload's takes its place."""
    if not _is_own(whole_result, job):
        for key in (_inbox_prefix(job) + name for name in reversed(FILE_NAMES.values())):
            if _is_own(files.look_up(files.documents_bucket, key), job):
                files.delete_result(key)


def _own_prefix(job: Job) -> str:
    return f"{JOB_RESULTS}{job.id}/"


def _inbox_prefix(job: Job) -> str:
    return f"{INBOX_RESULTS}{job.name}/"


def _shares_a_prefix(job: Job) -> bool:
    return job.from_inbox and len(job.name.encode()) <= _LONGEST_NAME_BYTES


def _stamp(job: Job) -> str:
    """Sorts by the time of the upload, and names the job."""
    assert job.file
    return f"{job.file.modified} {job.position}"


def _is_own(file: Stored | None, job: Job) -> bool:
    return file is not None and file.metadata.get(_STAMP) == _stamp(job)


def _has_newer_upload(files: Files, job: Job, standing_result: Stored | None) -> bool:
    assert job.file
    current = files.look_up(job.file.bucket, job.file.key)
    if current:
        return not current.is_same_version(job.file)
    # With the key deleted, only a newer upload's result can tell of it.
    return standing_result is not None and standing_result.metadata.get(_STAMP, "") > _stamp(job)


def _write(files: Files, prefix: str, document: DocumentResult, pages: Pages, stamp: dict[str, str] | None) -> None:
    for spec in formats_of(document):
        options: dict[str, object] = {"Metadata": stamp} if stamp else {}
        if stamp and spec.file_name == RESULT_FILE:
            options["IfNoneMatch"] = "*"
        with tempfile.TemporaryFile() as content:
            content.writelines(part.encode() for part in spec.write(document, pages()))
            content.seek(0)
            files.put_result(prefix + spec.file_name, content, spec.content_type, **options)
