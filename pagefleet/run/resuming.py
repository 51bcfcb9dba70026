"""What need not be read again: the pages of an interrupted run, and those of an earlier result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pagefleet.results.assembly import DocumentFacts
from pagefleet.results.load import load_result
from pagefleet.results.spool import PageSpool
from pagefleet.run.result_folders import locked
from pagefleet.schemas.formats import JOURNAL_FILE, RESULT_FILE
from pagefleet.schemas.reasons import retry_may_help
from pagefleet.schemas.results import DocumentResult, PageResult, Settings

_JOURNAL_VERSION = 1


def reads_alike(earlier: DocumentResult, facts: DocumentFacts) -> bool:
    return earlier.sha256 == facts.sha256 and earlier.settings.how_read() == facts.settings.how_read()


def is_settled(page: PageResult) -> bool:
    return not retry_may_help([page.status, *(reason.code for reason in page.reasons)])


def is_done(earlier: DocumentResult, settings: Settings, folder: Path) -> bool:
    """For a result that was read alike."""
    all_settled = not retry_may_help([*earlier.summary.pages, *earlier.summary.reasons])
    has_files = set(settings.formats) <= set(earlier.settings.formats) - set(earlier.export_errors)
    has_files = has_files and all((folder / name).exists() for name in earlier.files)
    is_whole = not earlier.error and not (folder / JOURNAL_FILE).exists()
    return all_settled and has_files and is_whole and earlier.settings.pages == settings.pages


@contextmanager
def open_journal(folder: Path, facts: DocumentFacts, *, afresh: bool, from_result: bool) -> Iterator[PageSpool]:
    """Holds the pages that were read before. Whatever is added outlives a run that is interrupted or killed."""
    header = {"version": _JOURNAL_VERSION, "sha256": facts.sha256, "settings": facts.settings.how_read()}
    first_line, path = json.dumps(header).encode() + b"\n", folder / JOURNAL_FILE
    with locked(folder), path.open("a+b") as file:
        file.seek(0)
        if is_new := afresh or file.readline() != first_line:
            file.truncate(0)
            file.write(first_line)
        pages = PageSpool(file)
        if is_new and from_result:
            with suppress(ValueError):
                load_result(folder / RESULT_FILE, pages)
        yield pages
        path.unlink()
