"""Opening a user's file in another process, under caps and with no credentials, so that it can harm only itself."""

import atexit
import io
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pagefleet.config import Limits
from pagefleet.documents.allowance import Allowance
from pagefleet.documents.caps import EXPANDS_HUGELY, OUT_OF_TIME
from pagefleet.documents.opener import OUT_OF_MEMORY
from pagefleet.errors import DocumentError, PageError, PagefleetError
from pagefleet.schemas.results import PageResult

# Of CPU time. A large file gets more, since mending it reads all of it.
_SECONDS, _BYTES_A_SECOND = 15, 20 * 2**20
_SECONDS_A_PAGE = 2
_SLOWEST_MACHINE = 5
_MOST_DEADLY_PAGES = 2
# When an allocation fails, qpdf may abort and pdfium traps. The kernel kills.
_FOR_WANT_OF_MEMORY = (OUT_OF_MEMORY, -signal.SIGABRT, -signal.SIGTRAP, -signal.SIGKILL)
_PIECE = 2**20
_PASSED_ON = ("LD_LIBRARY_PATH", "LANG", "LC_ALL")


class _DiedError(Exception):
    def __init__(self, status: int | None) -> None:
        """No status: its answer was not waited for any longer."""
        self.is_late, self.lacked_memory = status is None, status in _FOR_WANT_OF_MEMORY
        self.passed_a_cap = status in (None, OUT_OF_TIME, OUT_OF_MEMORY)


class _Opener:
    """One process serves all files, one request at a time. Lambda has none of what `multiprocessing` needs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def ask(self, request: dict[str, Any], content: IO[bytes], stop_at: float) -> dict[str, Any]:
        """Any bytes that come with the reply are written to `content`."""
        with self._lock:
            is_used = self._process is not None and self._process.poll() is None
            if request.get("close") and not is_used:
                self.end()
                return {}
            try:
                return self._ask(request, content, stop_at)
            except _DiedError as death:
                # A cap on the whole process also counts what earlier pages and files have left in it.
                if not (is_used and death.lacked_memory and "megabytes" in request):
                    raise
            content.seek(0)
            content.truncate()
            return self._ask(request, content, stop_at)

    def _ask(self, request: dict[str, Any], content: IO[bytes], stop_at: float) -> dict[str, Any]:
        if self._process is None or self._process.poll() is not None:
            self.end()
            # Ours to remove, since a process that is killed leaves its files behind.
            self._scratch = tempfile.TemporaryDirectory(prefix="pagefleet-")
            self._process = _start(self._scratch.name)
        try:
            reply = _exchange(self._process, request, content, stop_at)
        except BaseException:
            self.end()
            raise
        if reply.get("is_bloated"):
            self.end()
        return reply

    def end(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError, ValueError):
                self._process.communicate(timeout=10)
        if self._scratch:
            self._scratch.cleanup()
        self._process = self._scratch = None


def _start(scratch: str) -> subprocess.Popen[bytes]:
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {"TMPDIR": scratch}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    # -P keeps the current folder, which may hold strangers' files, off the import path.
    command = [sys.executable, "-S", "-P", "-m", "pagefleet.documents.opener"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _exchange(
    process: subprocess.Popen[bytes], request: dict[str, Any], content: IO[bytes], stop_at: float
) -> dict[str, Any]:
    assert process.stdin
    assert process.stdout
    with suppress(BrokenPipeError, ValueError):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        if not select.select([process.stdout], [], [], max(0, stop_at - time.monotonic()))[0]:
            raise _DiedError(None)
        reply: dict[str, Any] = json.loads(process.stdout.readline())
        missing = reply["size"]
        while missing and (piece := process.stdout.read(min(missing, _PIECE))):
            missing -= content.write(piece)
        if not missing:
            return reply
    raise _DiedError(process.wait(10))


_opener = _Opener()
atexit.register(_opener.end)


class GuardedDocument:
    def __init__(self, path: Path, limits: Limits, password: str | None, allowance: Allowance | None = None) -> None:
        seconds = _SECONDS + path.stat().st_size // _BYTES_A_SECOND
        self._file: dict[str, Any] = {"handle": uuid.uuid4().hex, "seconds": seconds}
        self._file |= {"path": str(path.absolute()), "limits": limits.model_dump(), "password": password}
        self._file |= {"megabytes": allowance.opener_mb} if allowance else {}
        self._allowance, self._deadly_pages, self.has_password = allowance, 0, bool(password)
        try:
            self.page_count: int = self._ask()["page_count"]
        except _DiedError as death:
            raise self._refusal(DocumentError, "The file", death) from None

    def page_file(self, number: int) -> bytes:
        self.write_page_file(number, content := io.BytesIO())
        return content.getvalue()

    def write_page_file(self, number: int, file: IO[bytes]) -> None:
        """Into an empty file, so that a large page takes none of this process's memory."""
        self._ask_for_page(file, page=number)

    def text_layer(self, number: int) -> PageResult | None:
        """The page as its own text layer gives it, if that is sound."""
        try:
            # Time must be left to copy the page out, should this come to nothing.
            reading = self._ask(share_of_time=0.5, page=number, text_layer=True)["reading"]
        except (_DiedError, PageError):
            return None
        return PageResult.model_validate_json(reading) if reading else None

    def picture(self, number: int, rotation: int, side: int, quality: int) -> bytes:
        """The page turned by that much, as WebP with about that longer side."""
        self._ask_for_page(content := io.BytesIO(), page=number, picture=[rotation, side, quality])
        return content.getvalue()

    def make_searchable(self, words: Path, out: Path) -> list[int]:
        """See `exports.searchable`."""
        seconds = self._file["seconds"] + self.page_count * _SECONDS_A_PAGE
        try:
            reply = self._ask(words=str(words.absolute()), out=str(out.absolute()), seconds=seconds)
        except _DiedError as death:
            cause = "took too much memory or time." if death.passed_a_cap else "crashed the program that writes it."
            message = f"The searchable PDF {self._shortage(death) or cause} The text is all kept."
            raise DocumentError("export_failed", message) from None
        return list(reply["damaged"])

    def _ask_for_page(self, content: IO[bytes], **request: Any) -> None:
        try:
            self._ask(content, **request)
        except _DiedError as death:
            self._deadly_pages += 1
            is_out_of_time = self._allowance is not None and not self._allowance.seconds_left
            # Or ten thousand of them would each take their time.
            if self._deadly_pages > _MOST_DEADLY_PAGES or is_out_of_time:
                raise self._refusal(DocumentError, "The file", death) from None
            raise self._refusal(PageError, "This page", death) from None

    def close(self) -> None:
        request = {"handle": self._file["handle"], "seconds": _SECONDS, "close": True}
        with suppress(_DiedError):
            _opener.ask(request, io.BytesIO(), time.monotonic() + _SECONDS)

    def _ask(self, content: IO[bytes] | None = None, share_of_time: float = 1, **more: Any) -> dict[str, Any]:
        request, allowance = self._file | more, self._allowance
        wait = _SLOWEST_MACHINE * request["seconds"]
        if allowance:
            wait = min(wait / allowance.core_share, share_of_time * allowance.seconds_left)
        reply = _opener.ask(request, io.BytesIO() if content is None else content, time.monotonic() + wait)
        if "errno" in reply:
            raise OSError(reply["errno"], os.strerror(reply["errno"] or 0))
        if "error" in reply:
            kind, code, message = reply["error"]
            raise (PageError if kind == PageError.__name__ else DocumentError)(code, message)
        return reply

    def _shortage(self, death: _DiedError) -> str | None:
        """What the function lacked, if that was the cause."""
        if self._allowance and death.lacked_memory:
            return self._allowance.out_of_memory
        return self._allowance.out_of_time if self._allowance and death.is_late else None

    def _refusal(self, kind: type[PagefleetError], subject: str, death: _DiedError) -> PagefleetError:
        if shortage := self._shortage(death):
            return kind("too_large", f"{subject} {shortage} Send it in smaller parts, or at a lower resolution.")
        if death.passed_a_cap:
            return kind("too_large", f"{subject} {EXPANDS_HUGELY}")
        return kind("corrupt_file", f"{subject} crashed the program that opens it. Get a fresh copy.")


@contextmanager
def open_guarded(
    path: Path, limits: Limits, password: str | None = None, allowance: Allowance | None = None
) -> Iterator[GuardedDocument]:
    """As `open_document`, but `page_file` may raise DocumentError too. A Lambda function gives its allowance."""
    document = GuardedDocument(path, limits, password, allowance)
    try:
        yield document
    finally:
        document.close()
