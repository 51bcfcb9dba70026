"""Resuming: what an earlier result and interrupted runs already hold is kept, and is not read again."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pagefleet.results.assembly import DocumentFacts, assemble
from pagefleet.results.load import load_result
from pagefleet.results.merge import merge_run, pages_still_to_read
from pagefleet.results.provenance import is_final
from pagefleet.results.spool import PageSpool, temporary_spool
from pagefleet.run.journal import Header, Journal, SentJob
from pagefleet.run.result_folders import locked, missing_formats
from pagefleet.schemas.fingerprint import fingerprint, version_1_fingerprint
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.reasons import retry_may_help
from pagefleet.schemas.results import DocumentResult, PageResult, Settings

_AS_THOROUGH = {"off": ("quick", "auto", "full"), "quick": ("auto", "full"), "auto": ("full",)}


def accepted_fingerprints(settings: Settings, *, auto_is_full: bool) -> list[str]:
    """Work that was verified at least as thoroughly as is now asked counts too."""
    modes = ("auto",) if auto_is_full and settings.verify == "full" else _AS_THOROUGH.get(settings.verify or "", ())
    as_thorough = (_verified(settings, mode) for mode in modes)
    return [fingerprint(settings), version_1_fingerprint(settings), *map(fingerprint, as_thorough)]


def _verified(settings: Settings, mode: str) -> Settings:
    fallback = settings.fallback and _verified(settings.fallback, mode)
    is_inherited = fallback and settings.fallback and settings.fallback.verify in (None, settings.verify)
    return settings.model_copy(
        update={"verify": settings.verify and mode, "fallback": fallback if is_inherited else settings.fallback}
    )


def is_plainly_done(earlier: DocumentResult, facts: DocumentFacts, accepted: list[str], folder: Path) -> bool:
    """Judged without the result's pages, which take long to load. Only one run has read those of revision 1."""
    is_alike = earlier.sha256 == facts.sha256 and earlier.revision == 1 and fingerprint(earlier.settings) in accepted
    is_alike = is_alike and facts.metadata in ({}, earlier.metadata)
    all_final = not earlier.error and not retry_may_help([*earlier.summary.pages, *earlier.summary.reasons])
    wanted, held = (set(select_pages(one.pages, earlier.page_count or 0)) for one in (facts.settings, earlier.settings))
    has_files = not (earlier.export_errors or missing_formats(folder, earlier, facts.settings.formats))
    return is_alike and all_final and bool(wanted) and wanted <= held and has_files and not Journal(folder).exists()


@dataclass
class GrowingResult:
    """A file's result during a run. It starts as the stored result of the same bytes, and takes in every reading."""

    facts: DocumentFacts
    """This run's."""
    accepted: list[str]
    force: bool
    pages: PageSpool
    journal: Journal
    stored: DocumentResult | None = None
    document: DocumentResult | None = None
    unread: list[PageResult] = field(default_factory=list)
    """This run's failures that the result does not show, because it has kept those pages' earlier readings."""

    @property
    def has_changed(self) -> bool:
        return self.stored is None or self.document is None or self.document.revision != self.stored.revision

    def still_to_read(self, wanted: list[int]) -> list[int]:
        if self.force or self.document is None:
            return wanted
        return pages_still_to_read(wanted, self.document, self.pages, self.accepted)

    def wanted(self) -> list[int]:
        """Empty if the file must be opened to know them."""
        return select_pages(self.facts.settings.pages, (self.document and self.document.page_count) or 0)

    def begin(self, job: SentJob | None = None) -> None:
        known = {name: getattr(self.facts, name) for name in ("sha256", "settings", "name", "source", "page_count")}
        self.journal.append(Header(**known, job=job))

    def forget(self, job: SentJob) -> None:
        self.begin(job.model_copy(update={"has_nothing": True}))

    def add_own(self, new: DocumentResult, readings: PageSpool) -> bool:
        """Merges what this run has read. Returns False, and changes nothing, if all of it failed and adds nothing."""
        before = {page.page: page for page in self.pages.summaries}
        failures = [page for page in readings.summaries if not is_final(page) and page.page in before]
        hidden = [page for page in failures if before[page.page].status not in ("failed", "not_read")]
        if new.error and len(hidden) == len(readings.numbers):
            return False
        self.add(new, readings, force=self.force)
        after = {page.page: page for page in self.pages.summaries}
        self.unread = [page for page in hidden if is_final(after[page.page])]
        return True

    def add(self, new: DocumentResult, readings: Iterable[PageResult], *, force: bool = False) -> None:
        if self.document is None:
            for page in readings:
                self.pages.add(page)
            self.document = new
            return
        earlier = self.document
        self.document = merge_run(earlier, self.pages, new, readings, force=force)
        # A revision counts what was written, and a run that resumes another with the same settings is the same run.
        if self.stored:
            latest = max(self.stored.revision + 1, earlier.revision, new.revision)
            self.document.revision = min(self.document.revision, latest)
        elif fingerprint(earlier.settings) == fingerprint(new.settings):
            self.document.revision = max(earlier.revision, new.revision)

    def replay_journal(self) -> None:
        for header, pages in self.journal.runs():
            with temporary_spool() as readings:
                for page in pages:
                    readings.add(page)
                if numbers := readings.numbers:
                    settings = self._settings_of(header, readings[numbers[0]])
                    is_whole = numbers == select_pages(settings.pages, header.page_count or 0)
                    selection = settings.pages if is_whole else format_ranges(numbers)
                    settings = settings.model_copy(update={"pages": selection, "formats": ["json"]})
                    facts = replace(self.facts, settings=settings, page_count=header.page_count)
                    self.add(assemble(facts, readings.summaries), readings)

    def _settings_of(self, header: Header, page: PageResult) -> Settings:
        if isinstance(header.settings, Settings):
            return header.settings
        is_alike = header.settings in self.accepted
        return self.facts.settings if is_alike else Settings(model=page.model, engine="unknown", formats=[])


@contextmanager
def resume(folder: Path, facts: DocumentFacts, accepted: list[str], *, force: bool) -> Iterator[GrowingResult]:
    """Holds the folder's lock. The stored result is loaded under it, since another command may just have changed it."""
    with locked(folder), temporary_spool() as pages:
        result = GrowingResult(facts, accepted, force, pages, Journal(folder))
        if facts.sha256:
            result.journal.prepare_for(facts.sha256)
            result.stored = result.document = load_same_bytes(folder, facts.sha256, pages)
            if result.stored and not force:
                facts.job_id = result.stored.job_id
            result.replay_journal()
        yield result


def load_same_bytes(folder: Path, sha256: str | None, pages: PageSpool) -> DocumentResult | None:
    """The folder's result, if it has pages of these bytes. One that is damaged must be written anew."""
    try:
        if load_result(folder / RESULT_FILE).sha256 == sha256:
            document = load_result(folder / RESULT_FILE, pages)
            return document if document.pages else None
    except (FileNotFoundError, ValueError):
        pages.keep_only(set())
    return None
