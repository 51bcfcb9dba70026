"""The one merge of new readings into a result of the same bytes. No page is lost, and none gets worse.

`merge_run` takes another run's result, and `merge` the readings of a redo. Both choose with `better_reading`.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pagefleet.errors import DocumentError, UsageError
from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.results.choosing import choose
from pagefleet.results.provenance import (
    OTHER_READINGS,
    READ_WITH,
    digest,
    is_final,
    other_readings,
    read_with,
    record_read_with,
    record_settings,
    settings_of,
    stored_other_readings,
)
from pagefleet.results.reviews import has_later_review, machine_reading, with_latest_review
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.results import (
    PASSED_OVER_KEY,
    DocumentResult,
    PageResult,
    Settings,
)

_MAX_OTHER_READINGS = 5
_NO_MODEL_CAN_FIX = {"corrupt_file", "too_large"}


def pages_to_redo(named: str | None, flagged: str, page_count: int | None) -> str:
    if named is None and not flagged:
        raise UsageError("nothing_to_redo", "No page is flagged. To read others again, name the pages.")
    if not (numbers := select_pages(named or flagged, page_count or 0)):
        raise UsageError("pages_out_of_range", f"Pages {named} were named, but the file ends at page {page_count}.")
    return format_ranges(numbers)


def _asked_verify(settings: Settings | None) -> str | None:
    """An embedded engine has no `verify`, so it may be recorded only for a fallback."""
    if settings is None:
        return None
    return settings.verify if settings.origins.get("verify") == "request" else _asked_verify(settings.fallback)


def options_for_redo(given: Options, earlier: Settings) -> Options:
    """The first request's options apply unless they are given again. Its token budgets apply only to the same model."""
    kept: dict[str, object] = {"model": earlier.model}
    if given.model in (None, earlier.model):
        kept |= earlier.asked_budgets()
    kept["verify"] = _asked_verify(earlier)
    formats = earlier.formats + (given.formats or [])
    return Options.model_validate(kept | given.model_dump(exclude_none=True) | {"formats": formats})


def pages_for_fallback(pages: Iterable[PageResult]) -> list[int]:
    flagged = (page for page in pages if page.status in ("suspect", "truncated", "failed"))
    return [page.page for page in flagged if not any(reason.code in _NO_MODEL_CAN_FIX for reason in page.reasons)]


def merge_readings(pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> bool:
    """Merges the readings into `pages`, and returns whether any page had been read."""
    changed = False
    for reading in readings:
        if reading.status != "not_read":
            pages.add(better_reading(pages.get(reading.page), reading, used))
            changed = True
    return changed


def pages_still_to_read(
    wanted: Iterable[int], earlier: DocumentResult, pages: PageSpool, accepted: Iterable[str]
) -> list[int]:
    """The wanted pages that have not been read to an end under any of the `accepted` fingerprints.

    `earlier` is a result of the same bytes, and `pages` are its pages. A reading counts even if a better one was kept.
    """
    digests = set(map(digest, accepted))

    def is_read(page: PageResult | None) -> bool:
        if page is None or (reading := machine_reading(page)).status in ("failed", "not_read"):
            return False
        return not digests.isdisjoint(read_with(reading, earlier.settings))

    return [number for number in wanted if not is_read(pages.get(number))]


def merge_run(
    earlier: DocumentResult,
    pages: PageSpool,
    new: DocumentResult,
    readings: Iterable[PageResult],
    *,
    force: bool = False,
) -> DocumentResult:
    """Merges a run's result `new`, whose pages are `readings`, into `earlier`, whose pages are `pages`.

    Changes `pages`. The result has `new`'s name, job and settings, and the formats of both. If no page has changed, it
    keeps `earlier`'s revision, settings and files, so that only missing exports need writing. It is idempotent.
    """
    before, changed = pages.numbers, False
    for reading in readings:
        if reading.page in pages and _adds_nothing(earlier, pages[reading.page], new, reading, force=force):
            continue
        if not changed and fingerprint(earlier.settings) != fingerprint(new.settings):
            _keep_own_settings(pages, earlier.settings)
        changed = True
        stored = pages.get(reading.page)
        pages.add(_merged_page(stored, new.settings, reading, new.settings, force=force) if stored else reading)
    formats = [name for name in FILE_NAMES if name in (*earlier.settings.formats, *new.settings.formats)]
    selection = _selection(pages.numbers, before, earlier, new)
    settings = (new if changed or not before else earlier).settings.model_copy(
        update={"pages": selection, "formats": formats}
    )
    facts = replace(DocumentFacts.of(new), error=None if pages.numbers else new.error)
    merged = assemble(facts, pages.summaries, CANCELLED if "cancelled" in (earlier.status, new.status) else None)
    files = merged if changed else earlier
    return new.model_copy(
        update={
            **{name: value for name, value in (earlier.model_extra or {}).items() if not hasattr(new, name)},
            **{name: getattr(merged, name) for name in ("status", "error", "summary", "pages")},
            **files.model_dump(include={"files"}),
            "export_errors": dict(files.export_errors),
            "export_notes": dict(files.export_notes),
            "settings": settings,
            "source": new.source or earlier.source,
            "metadata": new.metadata or earlier.metadata,
            "page_count": new.page_count or earlier.page_count,
            "revision": max(earlier.revision + 1, new.revision) if changed else earlier.revision,
        }
    )


def _adds_nothing(
    earlier: DocumentResult, stored: PageResult, new: DocumentResult, reading: PageResult, *, force: bool
) -> bool:
    """A result that is downloaded twice, or a journal that outlived its result, brings the same readings again."""
    if has_later_review(reading, stored):
        return False
    ours, theirs = machine_reading(stored), machine_reading(reading)
    known = [ours, *(() if force else other_readings(ours))]
    # A later revision may differ only in a redo's reading that lost.
    brought = [theirs, *(other_readings(theirs) if new.revision > earlier.revision else ())]
    is_known = {_identity(one.model_dump()) for one in brought} <= {_identity(one.model_dump()) for one in known}
    is_counted = {*read_with(theirs, new.settings)} <= {*read_with(ours, earlier.settings)}
    return (is_known and is_counted) or theirs.status == "not_read"


def _identity(reading: dict[str, Any]) -> str:
    """Two attempts that gave the same text differ in how long they took."""
    diagnostics = reading.get("diagnostics")
    seconds = diagnostics.get("seconds") if isinstance(diagnostics, dict) else None
    return repr([seconds, *map(reading.get, ("model", "status", "text", "reasons", "verification"))])


def _keep_own_settings(pages: PageSpool, settings: Settings) -> None:
    """The document is about to get other settings, which have not read these pages."""
    for page in pages:
        record_read_with(page, read_with(machine_reading(page), settings))
        record_settings(page, settings)
        pages.add(page)


def _selection(numbers: list[int], before: list[int], earlier: DocumentResult, new: DocumentResult) -> str | None:
    is_whole = len(numbers) == (new.page_count or earlier.page_count)
    if is_whole and new.settings.pages is None:
        return None
    if numbers == before and before:
        return earlier.settings.pages
    if not numbers or numbers == select_pages(new.settings.pages, new.page_count or 0):
        return new.settings.pages
    return None if is_whole else format_ranges(numbers)


def _merged_page(
    stored: PageResult | None,
    settings: Settings,
    new: PageResult,
    used: Settings,
    *,
    force: bool,
    is_redo: bool = False,
) -> PageResult:
    """`settings` are those of `stored`'s document, and `used` those of `new`'s."""
    ours, theirs = stored and machine_reading(stored), machine_reading(new)
    digests = [*(read_with(ours, settings) if ours else ()), *read_with(theirs, used)]
    if is_redo and ours and not is_final(ours) and is_final(theirs) and (failed := settings_of(ours, settings)):
        digests.append(digest(fingerprint(failed)))  # The redo has settled that run's failure.
    kept = better_reading(stored, new, used, force=force)
    record_read_with(kept, digests)
    return kept


def merge(earlier: DocumentResult, pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> DocumentResult:
    """Changes `pages`. The settings stay the first run's; each page that was read again has its own.

    Raises DocumentError if no page was read, so that the result is left as it is.
    """
    before = pages.numbers
    changed = False
    for reading in (reading for reading in readings if reading.status != "not_read"):
        pages.add(_merged_page(pages.get(reading.page), earlier.settings, reading, used, force=False, is_redo=True))
        changed = True
    if not changed:
        raise DocumentError("cancelled", "The redo was cancelled before any page was read.")
    selection = earlier.settings.pages if pages.numbers == before else format_ranges(pages.numbers)
    settings = earlier.settings.model_copy(update={"pages": selection, "formats": used.formats})
    facts = replace(DocumentFacts.of(earlier), settings=settings, revision=earlier.revision + 1)
    document = assemble(facts, pages.summaries, CANCELLED if earlier.status == "cancelled" else None)
    return document.model_copy(update=earlier.model_extra)


def better_reading(earlier: PageResult | None, new: PageResult, used: Settings, *, force: bool = False) -> PageResult:
    """The losing reading, and why it lost, go into the winner's diagnostics. `used` are `new`'s settings."""
    record_settings(new, used)
    if earlier is None:
        return new
    return with_latest_review(_better(machine_reading(earlier), machine_reading(new), used, force), earlier, new)


def _better(earlier: PageResult, new: PageResult, used: Settings, force: bool) -> PageResult:
    used = settings_of(new, used) or used  # It may be a fallback's or a redo's reading.
    (kept, lost), why = choose(earlier, new, used, force=force)
    if PASSED_OVER_KEY in earlier.diagnostics:
        kept.diagnostics.setdefault(PASSED_OVER_KEY, earlier.diagnostics[PASSED_OVER_KEY])
    others = stored_other_readings(earlier)
    # A page from a deployment may list readings that this one already has.
    known = {*map(_identity, others), _identity(earlier.model_dump())}
    others += [other for other in stored_other_readings(new) if _identity(other) not in known]
    if _identity(lost.model_dump()) == _identity(kept.model_dump()):
        kept.diagnostics |= {OTHER_READINGS: others[-_MAX_OTHER_READINGS:]} if others else {}
        return kept
    history = {OTHER_READINGS, READ_WITH, "kept"}
    set_aside = lost.model_dump(exclude={"page": True, "blocks": True, "diagnostics": history}) | {"set_aside": why}
    kept.diagnostics[OTHER_READINGS] = [*others, set_aside][-_MAX_OTHER_READINGS:]
    kept.diagnostics["kept"] = {"model": kept.model, "why": f"The reading by {lost.model} was set aside: {why}."}
    return kept
