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
from pagefleet.cloud.names import BATCH_RESULTS, INBOX_RESULTS, JOB_RESULTS, TIMEOUT_SECONDS
from pagefleet.errors import DocumentError
from pagefleet.schemas.formats import FILE_NAMES, FOLDERS, RESULT_FILE, SINGLE_FILES, content_type, is_in_a_folder
from pagefleet.schemas.jobs import RESULT_REPLACED
from pagefleet.schemas.results import DocumentResult

# S3 allows 1,024 bytes in a key; the rest is kept for the results' own names.
_LONGEST_NAME_BYTES = 960
_STAMP, _REVISED_BY = "pagefleet-upload", "pagefleet-redo"
_UPLOADS_AT_ONCE = 8


def check_prefix_fits(prefix: str | None) -> None:
    if not _fits(prefix or ""):
        message = f"The key is too long to have results: keep it to {_LONGEST_NAME_BYTES} bytes after inbox/."
        raise DocumentError("key_too_long", message)


def shared_result(files: Files, prefix: str | None) -> S3Object | None:
    """The document.json that is under a shared prefix now, whichever job wrote it."""
    return files.look_up(files.documents_bucket, prefix + RESULT_FILE) if prefix and _fits(prefix) else None


def result_of(files: Files, job: Job) -> S3Object | None:
    """A finished job's document.json, unless it has been deleted or replaced."""
    existing = files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
    return existing if job.result_prefix != job.shared_prefix or _is_own(existing, job) else None


def prefix_of(result_file: S3Object) -> str:
    return result_file.key.removesuffix(RESULT_FILE)


@contextmanager
def publishing(services: Services, job: Job) -> Iterator[S3Object | None]:
    """The `shared_result` of the job's prefix, where no other job writes meanwhile."""
    with _prefix_lock(services, job) if _shares_a_prefix(job) else nullcontext():
        yield shared_result(services.files, job.shared_prefix)


def may_publish(files: Files, job: Job, existing: S3Object | None) -> bool:
    """Whether the job has a shared prefix, and its file is still the one that the prefix is named after."""
    return _shares_a_prefix(job) and not (job.is_superseded or _has_newer_upload(files, job, existing))


def replace(files: Files, job: Job, folder: Path, names: list[str]) -> str:
    """document.json is deleted first and written last, so that it is never beside another file's exports."""
    prefix = _shared_prefix(job)
    # One listing shows that a new file has nothing to remove. A batch's own `out` may not be listed.
    if not prefix.startswith((INBOX_RESULTS, BATCH_RESULTS)) or files.has_results(prefix):
        files.delete_result(prefix + RESULT_FILE)
        _remove_all_but(files, prefix, names)
    _write(files, prefix, folder, names, {_STAMP: _stamp(job)}, IfNoneMatch="*")
    return prefix


def take_over(files: Files, job: Job, existing: S3Object, folder: Path, names: list[str]) -> None:
    """For a result of the same bytes. As in `revise`, nothing is removed first."""
    _write(files, prefix_of(existing), folder, names, {_STAMP: _stamp(job)}, IfMatch=existing.etag)


def set_aside(files: Files, job: Job, existing: S3Object | None, folder: Path, names: list[str]) -> str:
    """Writes under the job's own prefix, and returns that."""
    if _shares_a_prefix(job) and existing is None:
        _remove_leftovers(files, job)
    _write(files, _own_prefix(job), folder, names, {})
    return _own_prefix(job)


@contextmanager
def revising(services: Services, job: Job) -> Iterator[S3Object]:
    """The job's document.json, which no newer upload replaces meanwhile. Raises DocumentError if it is gone."""
    is_shared = job.result_prefix == job.shared_prefix is not None
    with _prefix_lock(services, job) if is_shared else nullcontext():
        if (existing := result_of(services.files, job)) is None:
            raise DocumentError(*RESULT_REPLACED)
        yield existing


def revise(files: Files, existing: S3Object, child_id: str, folder: Path, names: list[str]) -> None:
    """Nothing is removed first, so a crash at any point leaves a whole result."""
    metadata = existing.metadata | {_REVISED_BY: child_id}
    _write(files, prefix_of(existing), folder, names, metadata, IfMatch=existing.etag)


def was_revised_by(existing: S3Object, child_id: str) -> bool:
    return existing.metadata.get(_REVISED_BY) == child_id


def remove_outdated(files: Files, existing: S3Object, document: DocumentResult) -> None:
    """An export that could not be written again stays, though it is no longer among the result's `files`."""
    failed = tuple(FILE_NAMES[name] for name in document.export_errors if name in FILE_NAMES)
    for name in _possible_names(files, prefix_of(existing)):
        if name not in document.files and not name.startswith(failed):
            files.delete_result(prefix_of(existing) + name)


def unpublish(services: Services, job: Job) -> None:
    _remove_all_but(services.files, _own_prefix(job), [])
    if _shares_a_prefix(job):
        with _prefix_lock(services, job):
            existing = shared_result(services.files, job.shared_prefix)
            if existing is None:
                _remove_leftovers(services.files, job)
            elif _is_own(existing, job):
                _remove_all_but(services.files, _shared_prefix(job), [])


def result_was_replaced(files: Files, job: Job) -> bool:
    """A finished job's files under results/ are its own only until its key is put again."""
    if job.result_prefix is None or job.result_prefix != job.shared_prefix:
        return False
    return not _is_own(files.look_up(files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}"), job)


def job_that_wrote(file: S3Object | None) -> str | None:
    """None for a file that is no result under a shared prefix."""
    return file.metadata.get(_STAMP, "").rpartition("#")[2] or None if file else None


def _prefix_lock(services: Services, job: Job) -> AbstractContextManager[object]:
    return services.leases.hold(f"results#{derived_id(_shared_prefix(job))}", TIMEOUT_SECONDS["assemble"])


def _remove_leftovers(files: Files, job: Job) -> None:
    """With no document.json there: what a crashed attempt wrote, or had taken over from earlier jobs."""
    for key in (_shared_prefix(job) + name for name in _possible_names(files, _shared_prefix(job))):
        file = files.look_up(files.documents_bucket, key)
        if file and _STAMP in file.metadata and file.metadata[_STAMP] <= _stamp(job):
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
