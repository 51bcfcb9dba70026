"""The app's HTTP routes. Only a browser that was given the printed address can use them."""

import hmac
import sqlite3
from dataclasses import asdict
from typing import Annotated, Any

from flask import Flask, Response, request
from pydantic import Field, Json
from werkzeug.exceptions import HTTPException

from pagefleet.documents.file_types import readable_name
from pagefleet.errors import PagefleetError
from pagefleet.exports.review.frame import SCRIPTS, asset
from pagefleet.exports.review.page import page_section
from pagefleet.exports.risk import as_percent
from pagefleet.exports.sentences import in_a_sentence
from pagefleet.review.archive import Archive
from pagefleet.review.entries import queued_page
from pagefleet.review.indexer import Indexer
from pagefleet.review.queue import Filter, Queue, Row
from pagefleet.review.scans import Scans
from pagefleet.review.shell import SHELL
from pagefleet.schemas.options import Options
from pagefleet.schemas.reviews import PageView, ReviewRequest
from pagefleet.schemas.validation import StrictModel

KEY_HEADER = "X-Review-Key"
_MAX_BODY_BYTES = 8 * 2**20
_MAX_WARNINGS = 3
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATUSES = {"unauthorized": 401, "forbidden": 403, "review_conflict": 409}
Reply = dict[str, Any]
_Number = Annotated[int, Field(ge=0, lt=2**31)]


class _Query(StrictModel):
    document: str = ""
    page: int = Field(1, ge=1, lt=2**31)
    scan: str = ""
    rotation: int = Field(0, gt=-360, lt=360)
    sharp: bool = False
    name: str = ""
    reason: str = ""
    done: bool = False
    after: Json[tuple[_Number, str, str, _Number]] | None = None
    limit: int = Field(100, ge=1, le=1000)

    @property
    def filter(self) -> Filter:
        return Filter(self.name, self.reason, self.done)


def _query() -> _Query:
    return _Query.parse(request.args.to_dict(), code="invalid_request", origin="Query", from_text=True)


class Routes:
    def __init__(self, archive: Archive, queue: Queue, indexer: Indexer, scans: Scans, by: str | None) -> None:
        self._archive, self._queue, self._indexer, self._scans = archive, queue, indexer, scans
        self._by = by

    def about(self) -> Reply:
        archive = self._archive
        return {
            "title": archive.title,
            "identity": archive.identity,
            "canEdit": archive.can_edit,
            "models": archive.models,
        }

    def queue(self) -> Reply:
        query, changes = _query(), self._indexer.changes
        rows = self._queue.rows(query.filter, query.after, query.limit + 1)
        return {"rows": [*map(_row, rows[: query.limit])], "hasMore": len(rows) > query.limit, "changes": changes}

    def progress(self) -> Reply:
        indexer = self._indexer
        indexing = {"isFirstPass": indexer.is_first_pass, "seen": indexer.documents_seen, "error": indexer.error}
        progress, (count, problems) = self._queue.progress(_query().filter), self._queue.problems()
        return asdict(progress) | {
            "reasons": [(code, in_a_sentence(code), pages) for code, pages in progress.reasons.items()],
            "indexing": indexing,
            "changes": indexer.changes,
            "warnings": self._archive.warnings()[:_MAX_WARNINGS],
            "problems": {"count": count, "first": problems},
        }

    def find(self) -> Reply:
        query = _query()
        if document := self._queue.document_with(query.name, query.page):
            return {"document": document, "page": query.page}
        yet = " yet. Reload when all files have been looked at" if self._indexer.is_first_pass else ""
        raise PagefleetError("not_found", f"Page {query.page} of {query.name} is not in this queue{yet}.")

    def page(self) -> Reply:
        query = _query()
        try:
            return self._shown(query.document, self._archive.page(query.document, query.page))
        except PagefleetError as error:
            if error.code == "result_replaced":  # A job keeps its flags after its files have been deleted or replaced.
                self._queue.remove_pages(query.document)
            raise

    def scan(self) -> Response:
        query = _query()
        image = self._scans.image(query.document, query.scan, query.page, query.rotation, sharp=query.sharp)
        return Response(image, mimetype="image/jpeg")

    def review(self) -> Reply:
        query, body = _query(), ReviewRequest.parse(request.get_json(), code="invalid_request", origin="Body")
        signed = body.model_copy(update={"by": self._by})
        return self._shown(query.document, self._archive.review(query.document, query.page, signed))

    def redo(self) -> Reply:
        query, asked = _query(), Options.parse(request.get_json(), code="invalid_options", origin="Body")
        self._archive.redo(query.document, asked.model_copy(update={"pages": str(query.page)}))
        return self.page()

    def _shown(self, document: str, view: PageView) -> Reply:
        heading, page = self._archive.heading(document), view.page
        queued = queued_page(heading.name, page)
        self._queue.put_page(document, queued, done=not page.flagged, add=page.flagged or page.review is not None)
        return {
            "document": document,
            "name": heading.name,
            "scan": heading.scan,
            "version": view.version,
            "html": "".join(page_section(page, heading.settings, None, editable=True)),
            "flagged": page.flagged,
            "reviewer": page.review and page.review.by,
            "isReviewed": page.review is not None,
            **page.model_dump(include={"page", "status", "rotation"}),
        }


def _row(row: Row) -> Reply:
    why = " ".join(map(in_a_sentence, row.codes.split()))
    return row._asdict() | {"position": row[:4], "risk": as_percent(row.risk), "why": why}


def create_app(routes: Routes, key: str, *, can_edit: bool) -> Flask:
    app = Flask(__package__)
    # Another site could point its own name at this machine, and would then be of the same origin as the app.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MAX_BODY_BYTES)
    app.add_url_rule("/", "shell", lambda: SHELL)
    app.add_url_rule("/viewer.css", "style", lambda: Response(asset("style.css"), mimetype="text/css"))
    app.add_url_rule("/viewer.js", "script", lambda: Response(map(asset, SCRIPTS), mimetype="text/javascript"))
    for view in (routes.about, routes.queue, routes.progress, routes.find, routes.page, routes.scan):
        app.get(f"/api/{view.__name__}")(view)
    for action in (routes.review, routes.redo):
        app.post(f"/api/{action.__name__}")(action)

    @app.before_request
    def check_key() -> None:
        """It is not a cookie, which a browser would also send for other sites and to other ports."""
        given = request.headers.get(KEY_HEADER, "")
        if request.path.startswith("/api/") and not hmac.compare_digest(given.encode(), key.encode()):
            raise PagefleetError("unauthorized", "Open the whole address that pagefleet review printed, with its key.")
        if request.method == "POST" and not can_edit:
            raise PagefleetError("forbidden", "This API key may only read.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    for kind in (PagefleetError, OSError, sqlite3.Error, HTTPException):
        app.register_error_handler(kind, _error_reply)
    return app


def _error_reply(error: Exception) -> tuple[Reply, int]:
    if isinstance(error, HTTPException):
        return {"code": "invalid_request", "message": error.description}, error.code or 500
    code = error.code if isinstance(error, PagefleetError) else "write_failed"
    return {"code": code, "message": readable_name(str(error))}, _STATUSES.get(code, 400)
