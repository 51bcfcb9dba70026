"""Merging pages that were read again into a stored result, keeping the better reading of each page."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pagefleet.errors import DocumentError, UsageError
from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.results.disputes import invented_letters, why_unsettled
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.results import (
    MARGIN_LABELS,
    PASSED_OVER_KEY,
    DocumentResult,
    PageResult,
    Settings,
    risk_of,
    status_rank,
)

_MIN_COVERAGE = 0.95  # From this, verification would have found missing text without boxes.
_NO_MODEL_CAN_FIX = {"corrupt_file", "too_large"}
# A reading loses if it has less than this share of the other's text. Different models transcribe different amounts.
_MIN_SHARE_SAME_MODEL, _MIN_SHARE_OTHER_MODEL = 0.9, 0.8
# To clear one of these warnings, a reading without bounding boxes needs more than this multiple of the earlier text.
_GAIN_THAT_CLEARS = {"cut_off": 1, "ink_not_read": 1.05}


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


def merge(earlier: DocumentResult, pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> DocumentResult:
    """Changes `pages`. The settings stay the first run's; each page that was read again has its own.

    Raises DocumentError if no page was read, so that the result is left as it is.
    """
    before = pages.numbers
    if not merge_readings(pages, readings, used):
        raise DocumentError("cancelled", "The redo was cancelled before any page was read.")
    selection = earlier.settings.pages if pages.numbers == before else format_ranges(pages.numbers)
    settings = earlier.settings.model_copy(update={"pages": selection, "formats": used.formats})
    facts = replace(DocumentFacts.of(earlier), settings=settings, revision=earlier.revision + 1)
    document = assemble(facts, pages.summaries, CANCELLED if earlier.status == "cancelled" else None)
    return document.model_copy(update=earlier.model_extra)


def better_reading(earlier: PageResult | None, new: PageResult, used: Settings) -> PageResult:
    """The losing reading, and why it lost, go into the winner's diagnostics. `used` are `new`'s settings."""
    new.diagnostics["redo_settings"] = used.model_dump(exclude={"pages", "fallback"})
    if earlier is None:
        return new
    (kept, lost), why = _compare(earlier, new, used)
    if PASSED_OVER_KEY in earlier.diagnostics:
        kept.diagnostics.setdefault(PASSED_OVER_KEY, earlier.diagnostics[PASSED_OVER_KEY])
    others = earlier.diagnostics.pop("other_readings", [])
    earlier.diagnostics.pop("kept", None)
    set_aside = lost.model_dump(exclude={"page", "blocks"}) | {"set_aside": why}
    kept.diagnostics["other_readings"] = [*(others if isinstance(others, list) else []), set_aside]
    kept.diagnostics["kept"] = {"model": kept.model, "why": f"The reading by {lost.model} was set aside: {why}."}
    return kept


def _compare(earlier: PageResult, new: PageResult, used: Settings) -> tuple[tuple[PageResult, PageResult], str]:
    if earlier.status == new.status == "failed":
        return (earlier, new), "it failed too"
    if _cannot_be_checked_for_missing_text(new, earlier):
        return (earlier, new), "it has no bounding boxes to check, and no more text than an incomplete reading"
    if unsettled := why_unsettled(earlier, new, used):
        return (earlier, new), unsettled
    min_share = _MIN_SHARE_SAME_MODEL if earlier.model == new.model else _MIN_SHARE_OTHER_MODEL
    for one, other in ((earlier, new), (new, earlier)):
        # An earlier unflagged reading never loses to a flagged one just because that is longer.
        if _letter_count(other) < min_share * _letter_count(one) and (one is earlier or one.flagged <= other.flagged):
            return (one, other), "it has less text"
    # Only the second reader measures two readings' risks in the same way.
    is_comparable = all(page.flagged and page.verification for page in (earlier, new))
    measures: dict[str, Callable[[PageResult], float]] = {
        "its status is worse": status_rank,
        "its risk is higher": lambda page: -risk_of(page) if is_comparable else 0,
        "it has more warnings": lambda page: -len(page.reasons) if page.status == "suspect" else 0,
        "it was read with less confidence": lambda page: _confidence(page) if earlier.model == new.model else 0,
        "it has less text": lambda page: _letter_count(page) if page.flagged else 0,
    }
    for why, measure in measures.items():
        if measure(earlier) != measure(new):
            return ((earlier, new) if measure(earlier) > measure(new) else (new, earlier)), why
    return (new, earlier), "the later reading is as good"


def _cannot_be_checked_for_missing_text(new: PageResult, earlier: PageResult) -> bool:
    needed = max((_GAIN_THAT_CLEARS.get(reason.code, 0) for reason in earlier.reasons), default=0)
    is_verified = new.verification is not None and new.verification.coverage >= _MIN_COVERAGE
    is_unchecked = new.diagnostics.get("boxes") is False and not is_verified
    return bool(needed) and is_unchecked and _letter_count(new) <= needed * _letter_count(earlier)


def _letter_count(page: PageResult) -> int:
    """Ignores duplicate blocks, text that may be hallucinated, and headers and footers, which some models omit."""
    hallucinated = {box for reason in page.reasons if reason.code == "text_over_no_ink" for box in reason.places or ()}
    full_page = (0, 0, page.width, page.height)
    blocks = {(block.bbox or full_page, block.text) for block in page.blocks if block.label not in MARGIN_LABELS}
    texts = [text for box, text in blocks if box not in hallucinated] if blocks else [page.text]
    return sum(character.isalnum() for text in texts for character in text) - invented_letters(page)


def _confidence(page: PageResult) -> float:
    return value if isinstance(value := page.diagnostics.get("confidence"), float) else 0
