"""Writing reviewed results' files again, in the background. A long document's exports can take minutes.

They are written in another process, so that the app's own sandbox stays free to render scans.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pagefleet.config import Limits
from pagefleet.errors import PagefleetError
from pagefleet.results.load import load_result
from pagefleet.run.reviewing import update_exports
from pagefleet.sandbox import ChildDiedError, Sandbox
from pagefleet.sandbox.protocol import CallError
from pagefleet.schemas.formats import RESULT_FILE

_MAX_SECONDS = 6 * 3600
# A result that was slow to write waits longer before it is written again, and so takes in more reviews at once.
_PAUSE_PER_SECOND_OF_WORK = 3


class Exporter:
    def __init__(self, source: Path | None, limits: Limits, password: str | None) -> None:
        self._arguments = source, limits, password
        self.failures: dict[Path, str] = {}
        self._due: set[Path] = set()
        self._busy: set[Path] = set()
        self._not_before: dict[Path, float] = {}
        self._changed, self._is_closing = threading.Condition(), False
        self._sandbox: Sandbox | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def request(self, folder: Path) -> None:
        with self._changed:
            self._due.add(folder)
            self._changed.notify_all()

    @contextmanager
    def paused(self, folder: Path) -> Iterator[None]:
        """For a redo, which needs the result's lock."""
        with self._changed:
            self._changed.wait_for(lambda: folder not in self._busy, _MAX_SECONDS)
            self._busy.add(folder)
        try:
            yield
        finally:
            self._release(folder)

    def _release(self, folder: Path) -> None:
        with self._changed:
            self._busy.discard(folder)
            self._changed.notify_all()

    def close(self) -> None:
        """Waits until all that was requested is written."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while folder := self._next():
            started = time.monotonic()
            if failure := self._export(folder):
                self.failures[folder] = f"The review of {folder} is saved, but its files may not show it. {failure}"
            else:
                self.failures.pop(folder, None)
            self._not_before[folder] = time.monotonic() + _PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - started)
            self._release(folder)
        if self._sandbox:
            self._sandbox.close()

    def _next(self) -> Path | None:
        with self._changed:
            while self._due or not self._is_closing:
                waits = {
                    folder: self._not_before.get(folder, 0) - time.monotonic() for folder in self._due - self._busy
                }
                soonest = min(waits.values(), default=math.inf)
                if waits and (soonest <= 0 or self._is_closing):
                    self._due.remove(folder := min(waits, key=waits.__getitem__))
                    self._busy.add(folder)
                    return folder
                self._changed.wait(soonest if waits else None)
        return None

    def _export(self, folder: Path) -> str:
        try:
            if not (self._sandbox and self._sandbox.is_alive):
                self._sandbox = Sandbox("exports", {})
            work = partial(write_files, folder, *self._arguments)
            return str(self._sandbox.call(work, str, time.monotonic() + _MAX_SECONDS))
        except (ChildDiedError, CallError, OSError):
            return "Writing them crashed. Run pagefleet export."


def write_files(folder: Path, source: Path | None, limits: Limits, password: str | None) -> str:
    """Returns what went wrong, if anything."""
    try:
        update_exports(folder, source, limits, password)
        errors = load_result(folder / RESULT_FILE).export_errors
    except (PagefleetError, OSError) as error:
        return str(error).encode(errors="replace").decode()
    return " ".join(f"No {name} file: {error.message}" for name, error in errors.items())
