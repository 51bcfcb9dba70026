"""Resuming: the pages of an interrupted run, and those of an earlier result, are not read again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pagefleet.results.assembly import DocumentFacts
from pagefleet.results.load import load_result
from pagefleet.results.spool import PageSpool
from pagefleet.run.result_folders import locked
from pagefleet.schemas.fingerprint import fingerprint, version_1_fingerprint
from pagefleet.schemas.formats import JOURNAL_FILE, RESULT_FILE
from pagefleet.schemas.reasons import retry_may_help
from pagefleet.schemas.results import DocumentResult, PageResult, Settings

_JOURNAL_VERSION = 1
# On this machine, `auto` is `full`.
_AS_THOROUGH = {"off": ("quick", "auto", "full"), "quick": ("auto", "full"), "auto": ("full",), "full": ("auto",)}


def is_reusable(earlier: DocumentResult, facts: DocumentFacts) -> bool:
    """Whether the earlier result is of the same bytes and has the same fingerprint."""
    return earlier.sha256 == facts.sha256 and fingerprint(earlier.settings) in _accepted_fingerprints(facts.settings)


def _accepted_fingerprints(settings: Settings) -> list[str]:
    """The current one comes first. Work that was verified at least as thoroughly as is now asked counts too."""
    as_thorough = (_verified(settings, mode) for mode in _AS_THOROUGH.get(settings.verify or "", ()))
    return [fingerprint(settings), version_1_fingerprint(settings), *map(fingerprint, as_thorough)]


def _verified(settings: Settings, mode: str) -> Settings:
    fallback = settings.fallback and _verified(settings.fallback, mode)
    is_inherited = fallback and settings.fallback and settings.fallback.verify in (None, settings.verify)
    return settings.model_copy(
        update={"verify": settings.verify and mode, "fallback": fallback if is_inherited else settings.fallback}
    )


def is_final(page: PageResult) -> bool:
    """Whether reading the page again with the same settings would be pointless."""
    return not retry_may_help([page.status, *(reason.code for reason in page.reasons)])


def is_done(earlier: DocumentResult, settings: Settings, folder: Path) -> bool:
    """Whether a reusable result already has every page and file that this run asks for."""
    all_final = not retry_may_help([*earlier.summary.pages, *earlier.summary.reasons])
    has_files = set(settings.formats) <= set(earlier.settings.formats) - set(earlier.export_errors)
    has_files = has_files and all((folder / name).exists() for name in earlier.files)
    has_finished = not earlier.error and not (folder / JOURNAL_FILE).exists()
    return all_final and has_files and has_finished and earlier.settings.pages == settings.pages


@contextmanager
def open_journal(folder: Path, facts: DocumentFacts, *, force: bool, from_result: bool) -> Iterator[PageSpool]:
    """Yields the pages that were read before. Pages that are added survive if the run is interrupted or killed."""
    headers = [
        json.dumps({"version": _JOURNAL_VERSION, "sha256": facts.sha256, "settings": accepted}).encode() + b"\n"
        for accepted in _accepted_fingerprints(facts.settings)
    ]
    path = folder / JOURNAL_FILE
    with locked(folder), path.open("a+b") as file:
        file.seek(0)
        if is_new := force or file.readline() not in headers:
            file.truncate(0)
            file.write(headers[0])
        pages = PageSpool(file)
        if is_new and from_result:
            with suppress(ValueError):
                load_result(folder / RESULT_FILE, pages)
        yield pages
        path.unlink()
