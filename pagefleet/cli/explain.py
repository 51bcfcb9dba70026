"""`pagefleet explain`: how a stored result's pages were read."""

from collections.abc import Iterator
from pathlib import Path

from pagefleet.cli.printing import with_spaces
from pagefleet.errors import UsageError
from pagefleet.results.explain import how_it_was_read
from pagefleet.results.reviews import machine_reading
from pagefleet.run.result_folders import open_result
from pagefleet.schemas.page_ranges import format_ranges


def explain_result(path: Path, number: int | None) -> Iterator[str]:
    with open_result(path) as (document, pages):
        yield f"{document.name}: {with_spaces(document.status)}."
        if document.error:
            yield f"{document.error.code}: {document.error.message}"
        if number is not None and pages.numbers and number not in pages:
            raise UsageError(
                "no_such_page", f"This result has no page {number}; it has {format_ranges(pages.numbers)}."
            )
        for page in pages:
            if page.flagged if number is None else page.page == number:
                yield ""
                yield f"Page {page.page} is {page.status}, with {len(page.text):,} characters read by {page.model}."
                yield from (f"  {reason.code}: {reason.message}" for reason in page.reasons)
                if review := page.review:
                    yield f"  It was {review.action} by {review.by}. `pagefleet blocks` lists the edits."
                    yield from (f"  It had been flagged as {one.code}: {one.message}" for one in review.reasons)
                yield from how_it_was_read(machine_reading(page), document.settings)
