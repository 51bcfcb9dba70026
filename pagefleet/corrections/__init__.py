"""Turning a person's request into a page's stored review. Local folders and deployments share this code."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime

from pagefleet.corrections.blocks import added_block, with_cell, with_text
from pagefleet.corrections.conflicts import check_others_edits, check_version, check_withdrawal
from pagefleet.errors import UsageError
from pagefleet.exports.inputs import blocks_of
from pagefleet.results.reviews import with_review
from pagefleet.schemas.results import Block, Edit, PageResult, Review
from pagefleet.schemas.reviews import Change, ReviewRequest, StoredReview

MOST_EDITS = 2000
_REQUESTS_REMEMBERED = 20


def review(
    page: PageResult, stored: StoredReview | None, sha256: str, request: ReviewRequest, by: str, request_id: str = ""
) -> StoredReview:
    """`page` is as its result has it, which may not show `stored` yet. Raises PagefleetError if a change is refused."""
    if stored and request_id and request_id in stored.request_ids:
        return stored
    page, now = with_review(page, stored), datetime.now(UTC)
    if request.version is not None:
        check_version(page, request.version)
    draft = _Draft(page, stored.withdrawn if stored else [])
    for change in request.changes:
        if request.version is None:
            check_others_edits(change, draft.page(), by)
        draft.make(change, by, now)
    if draft.edits and not draft.page().text and draft.reading.status in ("failed", "not_read"):
        message = f"Page {page.page} was not read, so it has no text to accept. Redo it, or add its text."
        raise UsageError("invalid_correction", message)
    return StoredReview(
        sha256=sha256,
        number=page.page,
        at=now,
        page=draft.page(by, now) if draft.edits else None,
        withdrawn=draft.withdrawn[-MOST_EDITS:],
        request_ids=[*(stored.request_ids if stored else []), *filter(None, [request_id])][-_REQUESTS_REMEMBERED:],
    )


class _Draft:
    def __init__(self, page: PageResult, withdrawn: list[Edit]) -> None:
        self.withdrawn = list(withdrawn)
        self.edits = list(page.review.edits) if page.review else []
        self.reading = page.review.reading if page.review else page.model_copy(update={"diagnostics": {}})
        self._blocks = list(_blocks_with_ids(page))

    def page(self, by: str = "", at: datetime | None = None) -> PageResult:
        """The page with the edits so far."""
        is_corrected = any(edit.action != "accept" for edit in self.edits)
        made = Review(
            by=by,
            at=at or datetime.now(UTC),
            action="corrected" if is_corrected else "accepted",
            reasons=self.reading.reasons,
            edits=self.edits,
            reading=self.reading,
        )
        text = "\n\n".join(block.text for block in self._blocks if block.text) if is_corrected else self.reading.text
        changes = {"status": "ok", "reasons": [], "risk": 0.0, "text": text, "blocks": self._blocks, "review": made}
        return self.reading.model_copy(update=changes)

    def make(self, change: Change, by: str, at: datetime) -> None:
        if change.action == "withdraw":
            self._withdraw(change.edit, by, at)
            return
        if len(self.edits) >= MOST_EDITS:
            raise UsageError("invalid_correction", f"A page can have at most {MOST_EDITS:,} edits.")
        number = 1 + max((edit.id for edit in (*self.edits, *self.withdrawn)), default=0)
        edit = Edit(id=number, by=by, at=at, **change.model_dump(exclude={"edit", "block", "text"}))
        edit.text = None if change.text is None else _as_typed(change.text)
        if change.action == "add":
            self._check_addition(change, edit)
            position = (change.block or len(self._blocks) + 1) - 1
            edit.block_id = f"p{self.reading.page}-e{number}"
            edit.before_id = self._blocks[position].id if position < len(self._blocks) else None
        elif change.block:
            self._check_block(change.block, len(self._blocks))
            edit.block_id = self._blocks[change.block - 1].id
        self._apply(edit)
        self.edits.append(edit)

    def _apply(self, edit: Edit) -> None:
        ids = [block.id for block in self._blocks]
        if edit.action == "add":
            position = ids.index(edit.before_id) if edit.before_id in ids else len(ids)
            self._blocks.insert(position, added_block(edit))
        elif edit.action != "accept":
            index = ids.index(edit.block_id or "")
            correct = with_cell if edit.action == "cell" else with_text
            self._blocks[index], edit.replaced = correct(self._blocks[index], edit)

    def _withdraw(self, number: int | None, by: str, at: datetime) -> None:
        gone = [edit for edit in self.edits if number in (None, edit.id)]
        if not gone:
            what = "review" if number is None else f"edit {number}"
            raise UsageError("invalid_correction", f"Page {self.reading.page} has no {what} to withdraw.")
        kept = [edit.model_copy() for edit in self.edits if edit not in gone]
        for edit in gone:
            check_withdrawal(edit, kept)
            for other in (other for other in kept if edit.action == "add" and other.before_id == edit.block_id):
                other.before_id = edit.before_id
        self.withdrawn += [edit.model_copy(update={"withdrawn_by": by, "withdrawn_at": at}) for edit in gone]
        self.edits, self._blocks = kept, list(_blocks_with_ids(self.reading))
        for edit in kept:
            self._apply(edit)

    def _check_block(self, number: int, last: int) -> None:
        if number > last:
            count = len(self._blocks)
            has = f"its blocks are 1 to {count}" if count else "it has none, so add the text instead"
            raise UsageError("invalid_correction", f"Page {self.reading.page} has no block {number}: {has}.")

    def _check_addition(self, change: Change, edit: Edit) -> None:
        self._check_block(change.block or 1, len(self._blocks) + 1)
        if not edit.text:
            raise UsageError("invalid_correction", "There is no text to add.")
        width, height = self.reading.width or 0, self.reading.height or 0
        if change.bbox and (change.bbox[2] > width or change.bbox[3] > height):
            size = f"is {width} by {height} pixels" if width else "was never rendered, so it has no pixels"
            raise UsageError("invalid_correction", f"The bbox is not on the page, which {size}.")


def _blocks_with_ids(page: PageResult) -> Iterator[Block]:
    """A page that has text and no blocks is corrected as one block."""
    return iter(page.blocks or (block.model_copy(update={"id": f"p{page.page}-b1"}) for block in blocks_of(page)))


def _as_typed(text: str) -> str:
    """The same text, whichever system it was typed or pasted on."""
    if bad := re.search("[\0-\x08\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]", text):
        raise UsageError("invalid_correction", f"The text holds {bad[0]!a}, which is no printable character.")
    lines = unicodedata.normalize("NFC", text).removeprefix("\ufeff").splitlines()
    return "\n".join(line.rstrip() for line in lines).strip("\n ")
