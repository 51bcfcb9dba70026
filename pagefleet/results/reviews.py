"""Laying a person's review over the machine's reading of a page, and taking it off again.

A review holds the reading that the person saw. A later reading goes underneath it, and shows only if the review is
withdrawn: nobody has checked that reading, so it must not inherit the status `ok`.
"""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.results import DocumentResult, PageResult
from pagefleet.schemas.reviews import PageView, StoredReview

# In a page's diagnostics, so that an older copy of the page cannot bring the review back.
_WITHDRAWN_KEY = "review_withdrawn_at"


def machine_reading(page: PageResult) -> PageResult:
    """What the page would be without its review."""
    if page.review is None:
        return page
    reading = page.review.later_reading or page.review.reading
    return reading.model_copy(update={"diagnostics": page.diagnostics})


def with_latest_review(reading: PageResult, *copies: PageResult) -> PageResult:
    """`reading` is the machine's. It gets the review of whichever copy of the page was reviewed last."""
    reviewed = [(at, copy) for copy in copies if (at := _reviewed_at(copy))]
    if not reviewed:
        return reading
    at, latest = max(reviewed, key=lambda pair: pair[0])
    return _under(latest, reading) if latest.review else _withdrawn(reading, at)


def has_later_review(page: PageResult, other: PageResult) -> bool:
    at, other_at = _reviewed_at(page), _reviewed_at(other)
    return at is not None and (other_at is None or at > other_at)


def with_review(page: PageResult, stored: StoredReview | None) -> PageResult:
    if stored is None:
        return page
    if stored.page:
        return _under(stored.page, machine_reading(page))
    # A later review was made at a deployment, and came with the downloaded result.
    is_outdated = (at := _reviewed_at(page)) is not None and at > stored.at
    return page if is_outdated else _withdrawn(machine_reading(page), stored.at)


def lay_over(document: DocumentResult, pages: PageSpool, reviews: Iterable[StoredReview]) -> bool:
    """Changes `pages` and the document's status and summary. Returns whether any page changed."""
    changed = False
    for stored in (one for one in reviews if one.sha256 == document.sha256 and one.number in pages):
        before = pages[stored.number]
        if (page := with_review(before, stored)) != before:
            pages.add(page)
            changed = True
    if changed:
        stop_reason = CANCELLED if document.status == "cancelled" else None
        again = assemble(DocumentFacts.of(document), pages.summaries, stop_reason)
        document.status, document.error = again.status, again.error
        document.summary, document.pages = again.summary, again.pages
    return changed


def formats_to_write(
    document: DocumentResult, pages: PageSpool, reviews: Iterable[StoredReview], only: list[str] | None
) -> list[str] | None:
    """Lays the reviews over the pages. If that changes the text, adding `only` those formats is not enough: None."""
    if not lay_over(document, pages, reviews) or only is None:
        return only
    document.revision += 1
    document.settings.formats = [*document.settings.formats, *only]
    return None


def view_of(page: PageResult) -> PageView:
    shown = page.model_dump_json(include={"status": True, "text": True, "blocks": {"__all__": {"text", "html"}}})
    return PageView(page=page, version=hashlib.sha256(f"{_reviewed_at(page)} {shown}".encode()).hexdigest()[:12])


def _under(reviewed: PageResult, reading: PageResult) -> PageResult:
    assert reviewed.review
    later = reading.model_copy(update={"diagnostics": {}})
    review = reviewed.review.model_copy(update={"later_reading": None if later == reviewed.review.reading else later})
    return reviewed.model_copy(update={"review": review, "diagnostics": reading.diagnostics})


def _withdrawn(reading: PageResult, at: datetime) -> PageResult:
    return reading.model_copy(update={"diagnostics": reading.diagnostics | {_WITHDRAWN_KEY: at.isoformat()}})


def _reviewed_at(page: PageResult) -> datetime | None:
    if page.review:
        return page.review.at
    try:
        return datetime.fromisoformat(page.diagnostics[_WITHDRAWN_KEY]).astimezone()
    except (KeyError, TypeError, ValueError):  # Diagnostics come from an untrusted worker.
        return None
