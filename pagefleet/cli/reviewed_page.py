"""Showing a page, and sending its review to a result's folder or to a deployment."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pagefleet.cli.exits import SOME_FAILED
from pagefleet.cli.printing import print_json, print_lines, print_message, with_spaces
from pagefleet.client import Client
from pagefleet.errors import UsageError
from pagefleet.exports.inputs import blocks_of
from pagefleet.results.load import load_result
from pagefleet.run.reviewing import folder_of, open_page, save_review, update_exports
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.jobs import ID_PATTERN
from pagefleet.schemas.results import Edit, PageResult
from pagefleet.schemas.reviews import PageView, ReviewRequest

_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Target:
    result: str
    page: int
    api: str | None
    source: Path | None = None
    password: str | None = None

    @property
    def is_a_job(self) -> bool:
        is_an_id = bool(re.fullmatch(ID_PATTERN, self.result.strip()))
        if self.api is not None and not is_an_id:
            raise UsageError("invalid_options", "With --api, RESULT is a job's id. `pagefleet jobs list` shows them.")
        return is_an_id and (self.api is not None or not os.path.isdir(self.result))  # noqa: PTH112


def show(target: Target, as_json: bool) -> None:
    if target.is_a_job:
        with Client(target.api) as client:
            view = client.page(target.result, target.page)
    else:
        view = open_page(Path(target.result), target.page)
    print_json(view) if as_json else print_lines(_headline(view), *_blocks(view.page), *_edits(view.page))


def send(target: Target, request: ReviewRequest, as_json: bool) -> int:
    """Returns the exit status."""
    if target.is_a_job:
        with Client(target.api) as client:
            view = client.review(target.result, target.page, request)
        _print_outcome(view, request, as_json)
        return 0
    folder = folder_of(Path(target.result))
    _print_outcome(save_review(folder, target.page, request), request, as_json)
    update_exports(folder, target.source, password=target.password)
    errors = load_result(folder / RESULT_FILE).export_errors
    for name, reason in errors.items():
        print_message(f"The review is saved, but the {name} export does not have it. {reason.message}")
    return SOME_FAILED if errors else 0


def _print_outcome(view: PageView, request: ReviewRequest, as_json: bool) -> None:
    if as_json:
        print_json(view)
        return
    review = view.page.review
    lines = [] if review is None or request.changes[0].action == "withdraw" else [_edit(review.edits[-1], view.page)]
    cleared = ", ".join(dict.fromkeys(reason.code for reason in review.reasons)) if review else ""
    print_lines(*lines, _headline(view) + (f" It was flagged for: {cleared}." if cleared else ""))


def _headline(view: PageView) -> str:
    page = view.page
    reviewed = f", {page.review.action} by {page.review.by}" if page.review else ""
    return f"Page {page.page} is {with_spaces(page.status)}{reviewed}. Its version is {view.version}."


def _blocks(page: PageResult) -> Iterator[str]:
    for number, block in enumerate(blocks_of(page), 1):
        yield f"Block {number}, {block.label}" + (" at {},{},{},{}:".format(*block.bbox) if block.bbox else ":")
        for row, line in enumerate(block.text.splitlines(), 1):
            yield f"  {row}: " + line.replace("\t", " | ") if block.label == "Table" else "  " + line.expandtabs()


def _edits(page: PageResult) -> Iterator[str]:
    return (_edit(edit, page) for edit in (page.review.edits if page.review else ()))


def _edit(edit: Edit, page: PageResult) -> str:
    start = f"Edit {edit.id}, by {edit.by}:"
    if edit.block_id is None:
        return f"{start} accepted."
    where = f"block {[block.id for block in page.blocks].index(edit.block_id) + 1}"
    where += f", row {edit.row}, column {edit.column}" if edit.row else ""
    if edit.replaced is None:
        return f"{start} added {where}, {_quoted(edit.text or '')}."
    return f"{start} {where} was {_quoted(edit.replaced)}, and is now {_quoted(edit.text or '')}."


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text[:_SHOWN_CHARACTERS]}{"..." * (len(text) > _SHOWN_CHARACTERS)}"'
