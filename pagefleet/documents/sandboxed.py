"""Opening an untrusted file in a sandbox, with limits on memory and CPU time. `opener` is the sandbox's side."""

import atexit
import io
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar, TypeVarTuple, cast

from pagefleet.config import Limits
from pagefleet.documents import PassedOver, opener
from pagefleet.documents.decoding import EXPANDS_HUGELY
from pagefleet.documents.lambda_resources import LambdaResources
from pagefleet.errors import DocumentError, PageError, PagefleetError
from pagefleet.sandbox import ChildDiedError, Sandbox
from pagefleet.sandbox.limits import OUT_OF_TIME
from pagefleet.sandbox.protocol import CallError, return_type
from pagefleet.schemas.results import PageResult

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# CPU time for one call. A large file gets more, because repairing it reads all of it.
_CPU_SECONDS, _BYTES_PER_SECOND = 15, 20 * 2**20
# A single page can take far longer than the average: a detailed map took about half a minute.
_EXPORT_SECONDS, _EXPORT_SECONDS_PER_PAGE = 45, 5
_WALL_SECONDS_PER_CPU_SECOND = 5
# With more crashes than this the whole file is refused, or ten thousand bad pages would each use up their time.
_MAX_CRASHED_PAGES = 2
# When an allocation fails, qpdf may abort and pdfium traps. The kernel's OOM killer sends SIGKILL.
_OUT_OF_MEMORY_STATUSES = (opener.OUT_OF_MEMORY, -signal.SIGABRT, -signal.SIGTRAP, -signal.SIGKILL)
_OVER_LIMIT_STATUSES = (None, OUT_OF_TIME, opener.OUT_OF_MEMORY)


class _Opener:
    """One sandbox serves all files, one call at a time. It is started on demand, and again after a crash."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sandbox: Sandbox | None = None

    def call(
        self,
        request: Callable[[], object],
        returns: Any,
        seconds: Callable[[], float],
        output: IO[bytes] | None,
        *,
        retry: bool,
    ) -> Any:
        """`retry` repeats a call that ran out of memory in a new process, without what earlier calls left behind.

        `seconds` is asked once the sandbox is free, so that no file is charged for another's time.
        """
        with self._lock:
            deadline = time.monotonic() + seconds()
            if self._sandbox and self._sandbox.is_alive:
                try:
                    return self._sandbox.call(request, returns, deadline, output)
                except ChildDiedError as crash:
                    if not (retry and crash.status in _OUT_OF_MEMORY_STATUSES):
                        raise
                if output is not None:
                    output.seek(0)
                    output.truncate()
            self.end()
            self._sandbox = Sandbox("opener", {}, "-S")
            return self._sandbox.call(request, returns, deadline, output)

    def close_file(self, handle: str) -> None:
        with self._lock, suppress(ChildDiedError, CallError):
            request, deadline = partial(opener.close, handle), time.monotonic() + _CPU_SECONDS
            if not (self._sandbox and self._sandbox.is_alive) or self._sandbox.call(request, bool, deadline):
                self.end()

    def end(self) -> None:
        if self._sandbox:
            self._sandbox.close()
        self._sandbox = None


_opener = _Opener()
atexit.register(_opener.end)


class SandboxedDocument:
    def __init__(
        self, path: Path, limits: Limits, password: str | None, resources: LambdaResources | None = None
    ) -> None:
        process_mb = resources.opener_mb if resources else None
        self._source = opener.Source(uuid.uuid4().hex, path.absolute(), limits, password, process_mb)
        self._cpu_seconds = _CPU_SECONDS + path.stat().st_size // _BYTES_PER_SECOND
        self._resources, self._crashed_pages, self.has_password = resources, 0, bool(password)
        try:
            self.page_count = self._call(opener.page_count)
        except ChildDiedError as crash:
            raise self._error(DocumentError, "The file", crash) from None

    def page_file(self, number: int) -> bytes:
        self.write_page_file(number, content := io.BytesIO())
        return content.getvalue()

    def write_page_file(self, number: int, file: IO[bytes]) -> None:
        """Streams the page into an empty file, so that a large page takes none of this process's memory."""
        with self._counting_crashes():
            self._call(opener.page_file, number, output=file)

    def text_layer(self, number: int) -> PageResult | PassedOver:
        """The page's result from its own text layer, or why that cannot be trusted."""
        with suppress(ChildDiedError, PageError):
            # Half of the time is kept for copying the page out, in case its text layer cannot be used.
            return self._call(opener.text_layer, number, share_of_time=0.5)
        return "unreadable"

    def thumbnail(self, number: int, rotation: int, side: int, quality: int) -> bytes:
        """The page as WebP, rotated clockwise by `rotation` degrees, with a longer side of about `side` pixels."""
        with self._counting_crashes():
            return self._call(opener.thumbnail, number, rotation, side, quality)

    def export(self, name: str, function: Callable[[opener.OpenFile, *Arguments], T], *args: *Arguments) -> T:
        """Runs an export's module-level function on the file in the sandbox. `name` is the subject of its errors."""
        try:
            seconds = _EXPORT_SECONDS + self.page_count * _EXPORT_SECONDS_PER_PAGE
            return self._call(function, *args, extra_seconds=seconds)
        except ChildDiedError as crash:
            over_limit = crash.status in _OVER_LIMIT_STATUSES
            cause = "took too much memory or time." if over_limit else "crashed the program that writes it."
            message = f"{name} {self._lambda_shortage(crash) or cause} No text is lost."
            raise DocumentError("export_failed", message) from None

    def export_page(self, function: Callable[[opener.OpenFile, *Arguments], T], *args: *Arguments) -> T:
        """Like `export`, for work on one page. A crash raises PageError, so the other pages can still be done."""
        with self._counting_crashes():
            return self._call(function, *args)

    def close(self) -> None:
        _opener.close_file(self._source.handle)

    def _call(
        self,
        function: Callable[[opener.OpenFile, *Arguments], T],
        *args: *Arguments,
        output: IO[bytes] | None = None,
        extra_seconds: float = 0,
        share_of_time: float = 1,
    ) -> T:
        resources, cpu_seconds = self._resources, self._cpu_seconds + extra_seconds
        request = partial(opener.run, self._source, cpu_seconds, function, *args)

        def seconds() -> float:
            wait = _WALL_SECONDS_PER_CPU_SECOND * cpu_seconds
            return min(wait / resources.core_share, share_of_time * resources.seconds_left) if resources else wait

        try:
            # In a Lambda the memory limit covers the whole process, so earlier pages and files count against it.
            return cast(T, _opener.call(request, return_type(function), seconds, output, retry=resources is not None))
        except CallError as error:
            if error.errno is None:
                raise ChildDiedError(1) from error
            raise OSError(error.errno, os.strerror(error.errno)) from None

    @contextmanager
    def _counting_crashes(self) -> Iterator[None]:
        try:
            yield
        except ChildDiedError as crash:
            self._crashed_pages += 1
            is_out_of_time = self._resources is not None and not self._resources.seconds_left
            if self._crashed_pages > _MAX_CRASHED_PAGES or is_out_of_time:
                raise self._error(DocumentError, "The file", crash) from None
            raise self._error(PageError, "This page", crash) from None

    def _lambda_shortage(self, crash: ChildDiedError) -> str | None:
        """The end of a sentence that names the Lambda's memory or time, if a lack of one was the cause."""
        if self._resources and crash.status in _OUT_OF_MEMORY_STATUSES:
            return self._resources.out_of_memory
        return self._resources.out_of_time if self._resources and crash.status is None else None

    def _error(self, kind: type[PagefleetError], subject: str, crash: ChildDiedError) -> PagefleetError:
        if shortage := self._lambda_shortage(crash):
            return kind("too_large", f"{subject} {shortage} Send it in smaller parts, or at a lower resolution.")
        if crash.status in _OVER_LIMIT_STATUSES:
            return kind("too_large", f"{subject} {EXPANDS_HUGELY}")
        return kind("corrupt_file", f"{subject} crashed the program that opens it. Get a fresh copy.")


@contextmanager
def open_sandboxed(
    path: Path, limits: Limits, password: str | None = None, resources: LambdaResources | None = None
) -> Iterator[SandboxedDocument]:
    """Like `open_document`, but `page_file` may also raise DocumentError. A Lambda function passes its `resources`."""
    with closing(SandboxedDocument(path, limits, password, resources)) as document:
        yield document
