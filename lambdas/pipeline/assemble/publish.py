"""Where a job's results go in the documents bucket, writing them there, and removing them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from lambdas.model.objects import S3Object
from lambdas.pipeline.common.threads import in_threads
from lambdas.services import Services
from lambdas.stores.files import Files
from pagefleet.cloud.names import INBOX_RESULTS, JOB_RESULTS, TIMEOUT_SECONDS
from pagefleet.errors import DocumentError
from pagefleet.results.assembly import CANCELLED
from pagefleet.schemas.formats import FOLDERS, RESULT_FILE, SINGLE_FILES, content_type, is_in_a_folder
from pagefleet.schemas.jobs import RESULT_REPLACED

# S3 allows 1,024 bytes in a key; the rest is kept for the results' own names.
_LONGEST_NAME_BYTES = 960
_STAMP, _REVISED_BY = "pagefleet-upload", "pagefleet-redo"
_UPLOADS_AT_ONCE = 8


def check_prefix_fits(prefix: str | None) -> None:
    if not _fits(prefix or ""):
        message = f"The key is too long to have results: keep it to {_LONGEST_NAME_BYTES} bytes after inbox/."
        raise DocumentError("key_too_long", message)


def publish(services: Services, job: Job, folder: Path, names: list[str]) -> str:
    """Returns the prefix that the folder's files were written under."""
    files, prefix = services.files, _shared_prefix(job)
    if _shares_a_prefix(job):
        with _prefix_lock(services, job):
            existing = files.look_up(files.documents_bucket, prefix + RESULT_FILE)
            if not (_has_newer_upload(files, job, existing) or _must_not_replace(existing, job)):
                # document.json is deleted first and written last, so that it is never beside another upload's files.
                files.delete_result(prefix + RESULT_FILE)
                _remove_all_but(files, prefix, names)
                _write(files, prefix, folder, names, {_STAMP: _stamp(job)}, IfNoneMatch="*")
                return prefix
            _remove_own_files(files, job, existing)
    _write(files, _own_prefix(job), folder, names, {})
    return _own_prefix(job)


@contextmanager
def revising(services: Services, job: Job) -> Iterator[S3Object]:
    """The job's document.json, which no newer upload replaces meanwhile. Raises DocumentError if it is gone."""
    is_shared = job.result_prefix == job.shared_prefix is not None
    with _prefix_lock(services, job) if is_shared else nullcontext():
        existing = services.files.look_up(services.files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
        if existing is None or (is_shared and not _is_own(existing, job)):
            raise DocumentError(*RESULT_REPLACED)
        yield existing


def revise(files: Files, existing: S3Object, child_id: str, folder: Path, names: list[str]) -> None:
    """Nothing is removed first, so a crash at any point leaves a whole result."""
    prefix, metadata = existing.key.removesuffix(RESULT_FILE), existing.metadata | {_REVISED_BY: child_id}
    _write(files, prefix, folder, names, metadata, IfMatch=existing.etag)


def was_revised_by(existing: S3Object, child_id: str) -> bool:
    return existing.metadata.get(_REVISED_BY) == child_id


def remove_outdated(files: Files, existing: S3Object, kept: list[str]) -> None:
    _remove_all_but(files, existing.key.removesuffix(RESULT_FILE), kept)


def unpublish(services: Services, job: Job) -> None:
    _remove_all_but(services.files, _own_prefix(job), [])
    if _shares_a_prefix(job):
        with _prefix_lock(services, job):
            _remove_own_files(services.files, job, None)


def result_was_replaced(files: Files, job: Job) -> bool:
    """A finished job's files under results/ are its own only until its key is put again."""
    if job.result_prefix is None or job.result_prefix != job.shared_prefix:
        return False
    return not _is_own(files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}"), job)


def job_that_wrote(file: S3Object | None) -> str | None:
    """None for a file that is no result under a shared prefix."""
    return file.metadata.get(_STAMP, "").rpartition("#")[2] or None if file else None


def _must_not_replace(existing: S3Object | None, job: Job) -> bool:
    """A batch's run that is cancelled, or cannot read the same file again, must not replace an earlier run's result."""
    if not (job.batch_id and job.file and existing) or _is_own(existing, job):
        return False
    is_same_file = existing.metadata.get(_STAMP, "").startswith(job.file.modified)
    return job.stop_reason == CANCELLED or (is_same_file and bool(job.error or job.stop_reason))


def _prefix_lock(services: Services, job: Job) -> AbstractContextManager[object]:
    return services.leases.hold(f"results#{derived_id(_shared_prefix(job))}", TIMEOUT_SECONDS["assemble"])


def _remove_own_files(files: Files, job: Job, whole_result: S3Object | None) -> None:
    """What a crashed attempt may have left. A whole result stays until the newer upload's replaces it."""
    if not _is_own(whole_result, job):
        for key in (_shared_prefix(job) + name for name in _possible_names(files, _shared_prefix(job))):
            if _is_own(files.look_up(files.documents_bucket, key), job):
                files.delete_result(key)


def _remove_all_but(files: Files, prefix: str, kept: list[str]) -> None:
    for name in _possible_names(files, prefix):
        if name not in kept:
            files.delete_result(prefix + name)


def _possible_names(files: Files, prefix: str) -> list[str]:
    """document.json is the first. Another key's results may lie under the same prefix."""
    below = (key.removeprefix(prefix) for folder in FOLDERS for key in files.list_results(f"{prefix}{folder}page-"))
    return [*reversed(SINGLE_FILES), *filter(is_in_a_folder, below)]


def _own_prefix(job: Job) -> str:
    return f"{JOB_RESULTS}{job.id}/"


def _fits(prefix: str) -> bool:
    return len(prefix.encode()) <= len(f"{INBOX_RESULTS}/") + _LONGEST_NAME_BYTES


def _shared_prefix(job: Job) -> str:
    return job.shared_prefix or ""


def _shares_a_prefix(job: Job) -> bool:
    return job.shared_prefix is not None and _fits(job.shared_prefix)


def _stamp(job: Job) -> str:
    """Sorts by the time of the upload, and names the job."""
    assert job.file
    return f"{job.file.modified} {job.position}"


def _is_own(file: S3Object | None, job: Job) -> bool:
    return file is not None and file.metadata.get(_STAMP) == _stamp(job)


def _has_newer_upload(files: Files, job: Job, existing_result: S3Object | None) -> bool:
    assert job.file
    current = files.look_up(job.file.bucket, job.file.key)
    if current:
        return not current.is_same_version(job.file)
    # With the key deleted, only a newer upload's result can tell of it.
    return existing_result is not None and existing_result.metadata.get(_STAMP, "") > _stamp(job)


def _write(
    files: Files, prefix: str, folder: Path, names: list[str], metadata: dict[str, str], **condition: str
) -> None:
    """The condition is on document.json, which is written once all the others are there."""

    def put(name: str, **options: str) -> None:
        with (folder / name).open("rb") as content:
            files.put_result(prefix + name, content, content_type(name), Metadata=metadata, **options)

    in_threads(put, (name for name in names if name != RESULT_FILE), _UPLOADS_AT_ONCE)
    put(RESULT_FILE, **condition)
