"""`pagefleet dataset`: the pages of a folder's or an S3 prefix's results, as one table."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pagefleet.cli.exits import SOME_FAILED
from pagefleet.cli.printing import print_json, print_lines, print_message
from pagefleet.errors import UsageError
from pagefleet.exports.dataset import row_of, writer_for
from pagefleet.exports.json_lines import json_line
from pagefleet.results.load import load_result, page_fields, why_not_a_result
from pagefleet.run.s3 import s3_address
from pagefleet.run.stored import StoredResult, stored_results
from pagefleet.schemas.results import PageResult

_BUFFER_BYTES = 8 * 2**20


@dataclass
class Totals:
    documents: int = 0
    pages: int = 0
    flagged_pages: int = 0
    without_pages: int = 0
    """Files that were refused or cancelled before any page was read."""
    unreadable: int = 0


def write_dataset(location: str, out: Path, as_json: bool, with_markdown: bool = False) -> int:
    """Returns the exit status. An earlier file at `out` is replaced only by a finished one."""
    if s3_address(out):
        raise UsageError("invalid_options", "--out must be a file on this machine. Then upload it with `aws s3 cp`.")
    write, totals, draft = writer_for(out), Totals(), out.with_name(f".{out.name}.{os.getpid()}.part")
    if out.is_dir():
        raise UsageError("invalid_options", f"--out must name a file, and {out} is a folder.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise UsageError("write_failed", f"The dataset cannot be written to {out}: {error.strerror}.") from None
    try:
        write(_rows(location, with_markdown, totals), draft)
        if not totals.documents and not totals.without_pages:
            raise UsageError("not_a_result", f"No result at {location} could be read, so {out} was not written.")
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    left_out = totals.without_pages + totals.unreadable
    summary = f"{totals.pages:,} pages of {totals.documents:,} files, {totals.flagged_pages:,} of them flagged"
    summary += f"; files without rows: {left_out:,}" if left_out else ""
    print_json(totals) if as_json else print_lines(f"{summary}. The dataset is {out}")
    return SOME_FAILED if totals.unreadable else 0


def _rows(location: str, with_markdown: bool, totals: Totals) -> Iterator[str]:
    for result in stored_results(location):
        # A result's rows wait here, so that one which turns out to be damaged gives none.
        with tempfile.SpooledTemporaryFile(_BUFFER_BYTES, "w+", encoding="utf-8", newline="") as rows:
            try:
                _add_rows(result, with_markdown, rows, totals)
            except (FileNotFoundError, PermissionError, ValueError) as error:
                cause = why_not_a_result(error) if isinstance(error, ValueError) else error.strerror
                print_message(f"{result.address}: its document.json cannot be read: {cause}")
                totals.unreadable += 1
                continue
            rows.seek(0)
            yield from rows


def _add_rows(result: StoredResult, with_markdown: bool, rows: IO[str], totals: Totals) -> None:
    document, pages, flagged = load_result(result.path), 0, 0
    for page in map(PageResult.model_validate, page_fields(result.path)):
        rows.write(json_line(row_of(document, page, result.address, with_markdown)))
        pages, flagged = pages + 1, flagged + page.flagged
    if not pages:
        print_message(f"{document.name} has no pages: {document.error.message if document.error else document.status}")
    totals.documents += bool(pages)
    totals.without_pages += not pages
    totals.pages += pages
    totals.flagged_pages += flagged
