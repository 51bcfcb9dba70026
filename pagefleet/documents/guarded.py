"""Opening a user's file in another process, under caps and with no credentials, so that it can harm only itself."""

import atexit
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pagefleet.config import Limits
from pagefleet.documents.caps import EXPANDS_HUGELY, OUT_OF_TIME
from pagefleet.documents.opener import OUT_OF_MEMORY
from pagefleet.errors import DocumentError, PageError, PagefleetError
from pagefleet.results import PageResult

# Of CPU time. A large file gets more, since mending it reads all of it.
_SECONDS, _BYTES_A_SECOND = 15, 20 * 2**20
_SECONDS_A_PAGE = 2
_SLOWEST_MACHINE = 5
_MOST_DEADLY_PAGES = 2
_PASSED_ON = ("LD_LIBRARY_PATH", "LANG", "LC_ALL")


class _DiedError(Exception):
    def __init__(self, status: int) -> None:
        self.passed_a_cap = status in (OUT_OF_TIME, OUT_OF_MEMORY)


class _Opener:
    """One process serves all files, one request at a time. Lambda has none of what `multiprocessing` needs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def ask(self, request: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.end()
                if request.get("close"):
                    return {}, b""
                # Ours to remove, since a process that is killed leaves its files behind.
                self._scratch = tempfile.TemporaryDirectory(prefix="pagefleet-")
                self._process = _start(self._scratch.name)
            try:
                return _exchange(self._process, request)
            except BaseException:
                self.end()
                raise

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


def _exchange(process: subprocess.Popen[bytes], request: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
    assert process.stdin
    assert process.stdout
    with suppress(BrokenPipeError, ValueError):
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        if not select.select([process.stdout], [], [], _SLOWEST_MACHINE * request["seconds"])[0]:
            raise _DiedError(OUT_OF_TIME)
        reply = json.loads(process.stdout.readline())
        if len(content := process.stdout.read(reply["size"])) == reply["size"]:
            return reply, content
    raise _DiedError(process.wait(10))


_opener = _Opener()
atexit.register(_opener.end)


class GuardedDocument:
    def __init__(self, path: Path, limits: Limits, password: str | None) -> None:
        seconds = _SECONDS + path.stat().st_size // _BYTES_A_SECOND
        self._file: dict[str, Any] = {"handle": uuid.uuid4().hex, "seconds": seconds}
        self._file |= {"path": str(path.absolute()), "limits": limits.model_dump(), "password": password}
        self._deadly_pages, self.has_password = 0, bool(password)
        try:
            self.page_count: int = self._ask()[0]["page_count"]
        except _DiedError as death:
            raise _refusal(DocumentError, "The file", death) from None

    def page_file(self, number: int) -> bytes:
        return self._ask_for_page(page=number)

    def text_layer(self, number: int) -> PageResult | None:
        """The page as its own text layer gives it, if that is sound."""
        try:
            reading = self._ask(page=number, text_layer=True)[0]["reading"]
        except (_DiedError, PageError):
            return None
        return PageResult.model_validate_json(reading) if reading else None

    def picture(self, number: int, rotation: int, side: int, quality: int) -> bytes:
        """The page turned by that much, as WebP with about that longer side."""
        return self._ask_for_page(page=number, picture=[rotation, side, quality])

    def make_searchable(self, words: Path, out: Path) -> list[int]:
        """See `exports.searchable`."""
        seconds = self._file["seconds"] + self.page_count * _SECONDS_A_PAGE
        try:
            reply, _ = self._ask(words=str(words.absolute()), out=str(out.absolute()), seconds=seconds)
        except _DiedError as death:
            cause = "took too much memory or time" if death.passed_a_cap else "crashed the program that writes it"
            raise DocumentError("export_failed", f"The searchable PDF {cause}. The text is all kept.") from None
        return list(reply["damaged"])

    def _ask_for_page(self, **request: object) -> bytes:
        try:
            return self._ask(**request)[1]
        except _DiedError as death:
            self._deadly_pages += 1
            if self._deadly_pages > _MOST_DEADLY_PAGES:  # Or ten thousand of them would each take their time.
                raise _refusal(DocumentError, "The file", death) from None
            raise _refusal(PageError, "This page", death) from None

    def close(self) -> None:
        with suppress(_DiedError):
            _opener.ask({"handle": self._file["handle"], "seconds": _SECONDS, "close": True})

    def _ask(self, **request: object) -> tuple[dict[str, Any], bytes]:
        reply, content = _opener.ask(self._file | request)
        if "errno" in reply:
            raise OSError(reply["errno"], os.strerror(reply["errno"] or 0))
        if "error" in reply:
            kind, code, message = reply["error"]
            raise (PageError if kind == PageError.__name__ else DocumentError)(code, message)
        return reply, content


def _refusal(kind: type[PagefleetError], subject: str, death: _DiedError) -> PagefleetError:
    if death.passed_a_cap:
        return kind("too_large", f"{subject} {EXPANDS_HUGELY}")
    return kind("corrupt_file", f"{subject} crashed the program that opens it. Get a fresh copy.")


@contextmanager
def open_guarded(path: Path, limits: Limits, password: str | None = None) -> Iterator[GuardedDocument]:
    """As `open_document`, but `page_file` may raise DocumentError too."""
    document = GuardedDocument(path, limits, password)
    try:
        yield document
    finally:
        document.close()
