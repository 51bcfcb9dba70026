"""Correcting and accepting the pages of a result on this machine."""

import getpass
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack

import tenacity

from pagefleet.config import Limits
from pagefleet.corrections import review
from pagefleet.errors import PagefleetError, UsageError
from pagefleet.results.load import load_page, load_result, why_not_a_result
from pagefleet.results.reviews import lay_over, view_of, with_review
from pagefleet.run.result_folders import locked, open_result, write_result
from pagefleet.run.review_files import REVIEWS, store_review, stored_review, stored_reviews
from pagefleet.run.scans import open_scan
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.results import PageResult
from pagefleet.schemas.reviews import ChangeArguments, PageView, ReviewRequest, correction, one_change
from pagefleet.schemas.validation import as_path

_LOCK_SECONDS = 30
Result = str | os.PathLike[str]


def correct(
    result: Result,
    page: int,
    text: str,
    *,
    by: str | None = None,
    version: str | None = None,
    **where: Unpack[ChangeArguments],
) -> PageView:
    """Replace the text of `block`, or of its cell at `row` and `column`. With `add=True`, add text that was missed.

    `result` is a result's folder, or its document.json. The page becomes `ok`, and every export is written again.
    """
    return review_page(as_path("result", result), page, one_change(correction(text, where), by, version))


def accept(result: Result, page: int, *, by: str | None = None, version: str | None = None) -> PageView:
    """Mark a page as checked against its scan. It becomes `ok`."""
    return review_page(as_path("result", result), page, one_change({"action": "accept"}, by, version))


def withdraw(
    result: Result, page: int, *, edit: int | None = None, by: str | None = None, version: str | None = None
) -> PageView:
    """Withdraw one edit, or the page's whole review, which brings the machine's reading and status back."""
    return review_page(as_path("result", result), page, one_change({"action": "withdraw", "edit": edit}, by, version))


def review_page(result: Path, number: int, request: ReviewRequest) -> PageView:
    view = save_review(result, number, request)
    update_exports(result)
    return view


def open_page(result: Path, number: int) -> PageView:
    """The page with its latest review, even if the exports do not show that yet."""
    folder = folder_of(result)
    sha256, page = _load(folder, number)
    return view_of(with_review(page, stored_review(folder, sha256, number)))


def save_review(result: Path, number: int, request: ReviewRequest) -> PageView:
    """Stores the review, and leaves the exports to `update_exports`. It works while a run is reading the file."""
    folder = folder_of(result)
    sha256, page = _load(folder, number)
    with _lock_when_free(folder / REVIEWS, "Another review of this result is being saved. Try again."):
        stored = review(page, stored_review(folder, sha256, number), sha256, request, request.by or _user_name())
        store_review(folder, stored)
    return view_of(with_review(page, stored))


def update_exports(
    result: Path, source: Path | None = None, limits: Limits | None = None, password: str | None = None
) -> None:
    """Writes the result's files again, if they lack a review."""
    folder = folder_of(result)
    busy = "The review is saved, but another run is writing this result. If its files lack it, run pagefleet export."
    with _lock_when_free(folder, busy), open_result(folder) as (document, pages):
        if lay_over(document, pages, stored_reviews(folder, document.sha256)):
            document.revision += 1
            scan = partial(open_scan, folder, document, source, limits or Limits(), password)
            write_result(folder, document, pages, scan)


def folder_of(result: Path) -> Path:
    folder = result.parent if result.name == RESULT_FILE else result
    if not os.path.isfile(folder / RESULT_FILE):  # noqa: PTH113 - unlike Path.is_file, it never raises
        raise UsageError("no_such_file", f"There is no {RESULT_FILE} at {result}. Name one result's folder.")
    return folder


def _load(folder: Path, number: int) -> tuple[str, PageResult]:
    path = folder / RESULT_FILE
    if type(number) is not int:
        raise UsageError("invalid_options", "`page` must be a page's number.")
    try:
        document, page = load_result(path), load_page(path, number)
    except ValueError as error:
        raise UsageError("not_a_result", f"{path} is not a {RESULT_FILE}: {why_not_a_result(error)}") from None
    if page is None or document.sha256 is None:
        numbers = select_pages(document.settings.pages, document.page_count or 0) if document.summary.pages else []
        raise UsageError(
            "no_such_page", f"This result has no page {number}; it has {format_ranges(numbers) or 'none'}."
        )
    return document.sha256, page


@contextmanager
def _lock_when_free(folder: Path, busy: str) -> Iterator[None]:
    waits = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(BlockingIOError),
        stop=tenacity.stop_after_delay(_LOCK_SECONDS),
        wait=tenacity.wait_random(0.02, 0.2),
        reraise=True,
    )
    with ExitStack() as stack:
        try:
            waits(lambda: stack.enter_context(locked(folder)))
        except BlockingIOError:
            raise PagefleetError("not_finished", busy) from None
        yield


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"
