"""Keeping the queue in step with the archive, in the background, so that the app can be used at once."""

import sqlite3
import threading
import time

from pagefleet.errors import PagefleetError
from pagefleet.review.archive import Archive
from pagefleet.review.queue import Queue

# Between two passes. A large archive waits longer, so that listing it takes little of the machine or the API.
_LEAST_PAUSE_SECONDS, _PAUSE_PER_SECOND_OF_WORK = 30, 20


class Indexer:
    def __init__(self, archive: Archive, queue: Queue) -> None:
        self._archive, self._queue, self._stopped = archive, queue, threading.Event()
        self.is_first_pass = True
        self.documents_seen = 0
        self.changes = 0
        """Grows whenever a pass changes the queue, which tells the app to fetch its list again."""
        self.error: str | None = None

    def run(self) -> None:
        while not self._stopped.is_set():
            started = time.monotonic()
            self.run_once()
            self._stopped.wait(max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_SECOND_OF_WORK * (time.monotonic() - started)))

    def stop(self) -> None:
        self._stopped.set()

    def run_once(self) -> None:
        try:
            unseen = self._queue.stamps()
            for count, listed in enumerate(self._archive.documents(), 1):
                if self._stopped.is_set():
                    return
                if unseen.pop(listed.document, None) != listed.stamp and (entry := listed.read()):
                    self.changes += self._queue.put(listed.document, listed.stamp, entry)
                self.documents_seen = count
            self._queue.remove(unseen)
            self.changes += len(unseen)
            self.error = None
        except (PagefleetError, OSError, sqlite3.Error) as error:
            self.error = f"The queue may be incomplete. {error}"
        self.is_first_pass = False
