"""Starting and stopping the app."""

import logging
import os
import secrets
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from werkzeug.serving import make_server

from pagefleet.errors import UsageError
from pagefleet.exports.report.links import REVIEW_PORT
from pagefleet.review.archive import Archive
from pagefleet.review.indexer import Indexer
from pagefleet.review.queue import FORMAT_VERSION, Queue
from pagefleet.review.routes import Routes, create_app
from pagefleet.review.scans import Scans

_HOST = "127.0.0.1"
_STOP_SECONDS = 5


@contextmanager
def serving(archive: Archive, port: int | None, by: str | None = None) -> Iterator[str]:
    """Yields the app's address, which includes a new secret key."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        queue = stack.enter_context(closing(_open_queue(archive.identity)))
        scans = stack.enter_context(closing(Scans(archive)))
        indexer, key, port = Indexer(archive, queue), secrets.token_urlsafe(24), listener.getsockname()[1]
        app = create_app(Routes(archive, queue, indexer, scans, by), key, can_edit=archive.can_edit)
        server = make_server(_HOST, port, app, threaded=True, fd=listener.fileno())
        for run, stop in ((indexer.run, indexer.stop), (lambda: server.serve_forever(0.1), server.shutdown)):
            thread = threading.Thread(target=run, daemon=True)
            thread.start()
            stack.callback(thread.join, _STOP_SECONDS)
            stack.callback(stop)
        yield f"http://{_HOST}:{port}/?key={key}"


def _listen(port: int | None) -> socket.socket:
    """A browser keeps drafts by port, and reports link to the usual one. So that is tried first."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((_HOST, REVIEW_PORT))
    try:
        return socket.create_server((_HOST, port or 0))
    except OSError as error:
        message = f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port."
        raise UsageError("invalid_options", message) from None


def _open_queue(identity: str) -> Queue:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "pagefleet"
    file = folder / f"review-queue-{FORMAT_VERSION}-{identity}.sqlite"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            return Queue(file)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            file.unlink()
            return Queue(file)
    except (OSError, sqlite3.Error) as error:
        logging.getLogger(__name__).warning("The queue is not kept for the next start. %s: %s", file, error)
        return Queue()
