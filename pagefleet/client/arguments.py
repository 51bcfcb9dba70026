"""Checking a client's arguments before anything is sent, and turning them into parts of a request."""

import hashlib
import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import urlencode

from pagefleet.errors import UsageError
from pagefleet.schemas.batches import BatchView
from pagefleet.schemas.jobs import ExportRequest, JobView, ListQuery, parse_id
from pagefleet.schemas.options import Options
from pagefleet.schemas.validation import StrictModel

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
T = TypeVar("T", bound=StrictModel)


def checked(kind: type[T], **fields: object) -> T:
    return kind.parse(fields, code="invalid_options", origin="Wrong argument")


def check_string(argument: str, value: object) -> None:
    with suppress(UnicodeEncodeError):
        if isinstance(value, str | None):
            os.fsencode(value or "")
            return
    raise UsageError("invalid_options", f"`{argument}` must be a string of valid Unicode.")


def check_on_poll(on_poll: object) -> None:
    if not (on_poll is None or callable(on_poll)):
        raise UsageError("invalid_options", "`on_poll` must be a function.")


def export_request(formats: Sequence[str], password: str | None) -> ExportRequest:
    if not (names := Options.of({"formats": formats}).formats):
        raise UsageError("invalid_options", "Name the formats to write (--format).")
    return checked(ExportRequest, formats=names, password=password)


def job_path(job: JobView | str) -> str:
    return f"/v1/jobs/{parse_id(job.id if isinstance(job, JobView) else job, 'job')}"


def page_path(job: JobView | str, page: int) -> str:
    if type(page) is not int:
        raise UsageError("invalid_options", "`page` must be a page's number.")
    return f"{job_path(job)}/pages/{page}"


def batch_path(batch: BatchView | str) -> str:
    return f"/v1/batches/{parse_id(batch.id if isinstance(batch, BatchView) else batch, 'batch')}"


def query_string(query: ListQuery) -> str:
    pairs = {f"metadata[{key}]": value for key, value in (query.metadata or {}).items()}
    return urlencode(query.model_dump(exclude_none=True, exclude={"metadata"}) | pairs, errors="replace")


def as_header(idempotency_key: str | None) -> str:
    """A header holds only printable ASCII, and a key may be any text, such as a file's name."""
    check_string("idempotency_key", idempotency_key)
    if not idempotency_key:
        return uuid.uuid4().hex
    is_valid = re.fullmatch(r"[!-~]{1,200}", idempotency_key)
    return idempotency_key if is_valid else hashlib.sha256(os.fsencode(idempotency_key)).hexdigest()


@contextmanager
def as_file(source: Source) -> Iterator[tuple[Path, str | None]]:
    """A readable file with the source's content, and the name that the source has by itself, if any.

    Bytes and open files are copied, since a stream cannot be sent a second time when an upload is retried.
    """
    if isinstance(source, str | os.PathLike):
        _check_readable(path := Path(os.fsdecode(source)))
        yield path, path.name
        return
    stream = io.BytesIO(bytes(source)) if isinstance(source, bytes | bytearray | memoryview) else source
    if not hasattr(stream, "read"):
        raise UsageError("invalid_options", f"Give a path, bytes or a binary file, not {type(source).__name__}.")
    with tempfile.NamedTemporaryFile() as copy:
        try:
            if not isinstance(stream.read(0), bytes):
                raise UsageError("invalid_options", "The file is open as text, or is asynchronous. Open it with 'rb'.")
            # A buffer that was just written to is at its end, and a part of a file is never a document.
            if getattr(stream, "seekable", bool)():
                stream.seek(0)
            shutil.copyfileobj(stream, copy)
            copy.flush()
        except (OSError, ValueError) as error:
            raise UsageError("unreadable_file", f"The file cannot be read ({error}).") from None
        own_name = getattr(stream, "name", None)
        yield Path(copy.name), Path(own_name).name if isinstance(own_name, str) and own_name else None


def _check_readable(path: Path) -> None:
    """Fails early, so that no job is created for a file that cannot be uploaded."""
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path's methods, these never raise
        problem = "is not a file" if os.path.exists(path) else "does not exist"  # noqa: PTH110
        raise UsageError("no_such_file", f"{path} {problem}.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise UsageError("unreadable_file", f"{path} cannot be opened ({error.strerror}).") from None
