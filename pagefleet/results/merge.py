"""Reading some of a stored result's pages again, and keeping the better reading of each."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pagefleet.errors import DocumentError, UsageError
from pagefleet.results.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.results.spool import PageSpool
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages
from pagefleet.schemas.results import MARGIN_LABELS, DocumentResult, PageResult, Settings, status_rank

_BEYOND_ANY_MODEL = {"corrupt_file", "too_large"}
# The least share of the other reading's text that one needs. Models differ in what they spell out.
_SHARE_OF_THE_SAME_MODEL, _SHARE_OF_ANOTHER_MODEL = 0.9, 0.8
_GAIN_THAT_CLEARS = {"cut_off": 1, "ink_not_read": 1.05}


def pages_to_redo(named: str | None, flagged: str, page_count: int | None) -> str:
    if named is None and not flagged:
        raise UsageError("nothing_to_redo", "No page is flagged. To read others again, name the pages.")
    if not (numbers := select_pages(named or flagged, page_count or 0)):
        raise UsageError("pages_out_of_range", f"Pages {named} were named, but the file ends at page {page_count}.")
    return format_ranges(numbers)


def options_for_redo(given: Options, earlier: Settings) -> Options:
    """What the first request asked for holds unless it is given anew. Its budgets were for its own model."""
    kept: dict[str, object] = {"model": earlier.model}
    if given.model in (None, earlier.model):
        kept |= earlier.asked_budgets()
    formats = earlier.formats + (given.formats or [])
    return Options.model_validate(kept | given.model_dump(exclude_none=True) | {"formats": formats})


def pages_for_fallback(pages: Iterable[PageResult]) -> list[int]:
    wanting = (page for page in pages if page.status in ("suspect", "truncated", "failed"))
    return [page.page for page in wanting if not any(reason.code in _BEYOND_ANY_MODEL for reason in page.reasons)]


def take_in(pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> bool:
    """Returns whether there was any reading."""
    changed = False
    for reading in readings:
        if reading.status != "not_read":
            pages.add(better(pages.get(reading.page), reading, used))
            changed = True
    return changed


def merge(earlier: DocumentResult, pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> DocumentResult:
    """Changes `pages`. The settings stay the first run's; each page that was read again has its own.

    Raises DocumentError if no page was read, so that the result is left as it is.
    """
    before = pages.numbers
    if not take_in(pages, readings, used):
        raise DocumentError("cancelled", "The redo was cancelled before any page was read.")
    selection = earlier.settings.pages if pages.numbers == before else format_ranges(pages.numbers)
    settings = earlier.settings.model_copy(update={"pages": selection, "formats": used.formats})
    facts = replace(DocumentFacts.of(earlier), settings=settings, revision=earlier.revision + 1)
    document = assemble(facts, pages.summaries, CANCELLED if earlier.status == "cancelled" else None)
    return document.model_copy(update=earlier.model_extra)


def better(earlier: PageResult | None, new: PageResult, used: Settings) -> PageResult:
    """The other reading goes into its diagnostics, with why it lost. `used` are the new reading's settings."""
    new.diagnostics["redo_settings"] = used.model_dump(exclude={"pages", "fallback"})
    if earlier is None:
        return new
    (kept, lost), why = _compare(earlier, new)
    others = earlier.diagnostics.pop("other_readings", [])
    earlier.diagnostics.pop("kept", None)
    set_aside = lost.model_dump(exclude={"page", "blocks"}) | {"set_aside": why}
    kept.diagnostics["other_readings"] = [*(others if isinstance(others, list) else []), set_aside]
    kept.diagnostics["kept"] = {"model": kept.model, "why": f"The reading by {lost.model} was set aside: {why}."}
    return kept


def _compare(earlier: PageResult, new: PageResult) -> tuple[tuple[PageResult, PageResult], str]:
    if earlier.status == new.status == "failed":
        return (earlier, new), "it failed too"
    if _cannot_show_it_is_whole(new, earlier):
        return (earlier, new), "it has no boxes to check, and no more text than a reading that lacks some"
    least = _SHARE_OF_THE_SAME_MODEL if earlier.model == new.model else _SHARE_OF_ANOTHER_MODEL
    for one, other in ((earlier, new), (new, earlier)):
        # What was sound does not give way to a flagged reading, however long.
        if _letters(other) < least * _letters(one) and (one is earlier or one.flagged <= other.flagged):
            return (one, other), "it has less text"
    measures: dict[str, Callable[[PageResult], float]] = {
        "its status is worse": status_rank,
        "it has more doubts": lambda page: -len(page.reasons) if page.status == "suspect" else 0,
        "it was read with less confidence": lambda page: _confidence(page) if earlier.model == new.model else 0,
        "it has less text": lambda page: _letters(page) if page.flagged else 0,
    }
    for why, measure in measures.items():
        if measure(earlier) != measure(new):
            return ((earlier, new) if measure(earlier) > measure(new) else (new, earlier)), why
    return (new, earlier), "the later reading is as good"


def _cannot_show_it_is_whole(new: PageResult, earlier: PageResult) -> bool:
    needed = max((_GAIN_THAT_CLEARS.get(reason.code, 0) for reason in earlier.reasons), default=0)
    return bool(needed) and new.diagnostics.get("boxes") is False and _letters(new) <= needed * _letters(earlier)


def _letters(page: PageResult) -> int:
    """Without copies of a block, what may be invented, and the margins, which some models leave out."""
    invented = {place for reason in page.reasons if reason.code == "text_over_no_ink" for place in reason.places or ()}
    whole = (0, 0, page.width, page.height)
    blocks = {(block.bbox or whole, block.text) for block in page.blocks if block.label not in MARGIN_LABELS}
    texts = [text for place, text in blocks if place not in invented] if blocks else [page.text]
    return sum(character.isalnum() for text in texts for character in text)


def _confidence(page: PageResult) -> float:
    return value if isinstance(value := page.diagnostics.get("confidence"), float) else 0
