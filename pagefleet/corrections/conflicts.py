"""The checks that keep one reviewer from overwriting another's work unawares."""

from pagefleet.errors import PagefleetError, UsageError
from pagefleet.results.reviews import view_of
from pagefleet.schemas.results import Edit, PageResult
from pagefleet.schemas.reviews import Change


def check_version(page: PageResult, version: str) -> None:
    if version != view_of(page).version:
        how = f"was reviewed by {page.review.by}" if page.review else "has changed"
        message = f"Page {page.page} {how} since you saw it. Look at it again, and then repeat your change."
        raise PagefleetError("review_conflict", message)


def check_others_edits(change: Change, page: PageResult, by: str) -> None:
    """For a request without a version, whose sender may know nothing of the page's review."""
    for edit in page.review.edits if page.review else ():
        if edit.by != by and (clash := _clash(change, edit, [block.id for block in page.blocks])):
            message = (
                f"{edit.by} {clash} on page {page.page}, at {edit.at:%Y-%m-%d %H:%M} UTC. Look at the page again, and "
                "then repeat your change with its version."
            )
            raise PagefleetError("review_conflict", message)


def check_withdrawal(edit: Edit, others: list[Edit]) -> None:
    for other in others:
        if other.id > edit.id and edit.block_id and other.block_id == edit.block_id and _overlap(edit, other):
            message = f"Edit {other.id} builds on edit {edit.id}, so withdraw edit {other.id} first."
            raise UsageError("invalid_correction", message)


def _clash(change: Change, edit: Edit, block_ids: list[str]) -> str | None:
    if change.action == "withdraw":
        return f"made edit {edit.id}" if change.edit in (None, edit.id) else None
    if change.action in ("add", "accept") or edit.block_id is None:
        return None
    number = block_ids.index(edit.block_id) + 1
    if edit.action == "add":  # The blocks after it have other numbers than they had.
        return f"added block {number}" if number <= (change.block or 0) else None
    return f"corrected block {number}" if number == change.block and _overlap(change, edit) else None


def _overlap(one: Change | Edit, other: Edit) -> bool:
    """Of two changes to one block, only those to different cells leave each other alone."""
    return not one.action == other.action == "cell" or (one.row, one.column) == (other.row, other.column)
