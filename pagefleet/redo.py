"""Reading some of a stored result's pages again, and keeping the better reading of each."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pagefleet.assembly import CANCELLED, DocumentFacts, assemble
from pagefleet.errors import UsageError
from pagefleet.options import Options
from pagefleet.page_ranges import format_ranges, select_pages
from pagefleet.results import WORST_FIRST, DocumentResult, PageResult, Settings
from pagefleet.spool import PageSpool

# A reading with one of these may be long for the wrong reason.
_PADDED = {"text_over_no_ink", "repeated_block", "loop"}
# The least share of the other's text that a reading needs: when it was judged sound, and when it was not.
_SOUND_SHARE, _FLAGGED_SHARE = 0.5, 0.8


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
        kept |= {name: getattr(earlier, name) for name, origin in earlier.origins.items() if origin == "request"}
        kept["context_tokens"] = earlier.context_tokens
    formats = earlier.formats + (given.formats or [])
    return Options.model_validate(kept | given.model_dump(exclude_none=True) | {"formats": formats})


def merge(earlier: DocumentResult, pages: PageSpool, readings: Iterable[PageResult], used: Settings) -> DocumentResult:
    """Changes `pages`. The settings stay the first run's; each page that was read again has its own."""
    facts, before, changed = DocumentFacts.of(earlier), set(pages.numbers), False
    for reading in readings:
        if reading.status != "not_read":
            reading.diagnostics |= {"revision": earlier.revision + 1, "redo_settings": used.model_dump()}
            pages.add(better(pages[reading.page], reading) if reading.page in pages else reading)
            changed = True
    selection = earlier.settings.pages if set(pages.numbers) == before else format_ranges(pages.numbers)
    settings = earlier.settings.model_copy(update={"pages": selection, "formats": used.formats})
    facts = replace(facts, settings=settings, revision=earlier.revision + changed)
    document = assemble(facts, pages.outlines, CANCELLED if earlier.status == "cancelled" else None)
    return document.model_copy(update=earlier.model_extra)


def better(earlier: PageResult, new: PageResult) -> PageResult:
    """The other reading goes into its diagnostics, with why it lost."""
    (kept, lost), why = _compare(earlier, new)
    others = earlier.diagnostics.pop("other_readings", [])
    set_aside = lost.model_dump(exclude={"page", "blocks"}) | {"set_aside": why}
    kept.diagnostics["other_readings"] = [*(others if isinstance(others, list) else []), set_aside]
    return kept


def _compare(earlier: PageResult, new: PageResult) -> tuple[tuple[PageResult, PageResult], str]:
    for one, other in ((earlier, new), (new, earlier)):
        is_padded = any(reason.code in _PADDED for reason in one.reasons)
        least = (_FLAGGED_SHARE if other.flagged else _SOUND_SHARE) * _letters(one)
        may_win = one.flagged <= other.flagged or one is earlier
        if may_win and _letters(other) < least and not (is_padded and (other.text or not other.flagged)):
            return (one, other), "it has much less text"
    measures: dict[str, Callable[[PageResult], float]] = {
        "its status is worse": lambda page: min(WORST_FIRST.index(page.status), WORST_FIRST.index("ok")),
        "it has more doubts": lambda page: -len(page.reasons) if page.status == "suspect" else 0,
        "it was read with less confidence": lambda page: _confidence(page) if earlier.model == new.model else 0,
        "it has less text": lambda page: _letters(page) if page.flagged else 0,
    }
    for why, measure in measures.items():
        if measure(earlier) != measure(new):
            return ((earlier, new) if measure(earlier) > measure(new) else (new, earlier)), why
    return (new, earlier), "the later reading is as good"


def _letters(page: PageResult) -> int:
    return sum(map(str.isalnum, page.text))


def _confidence(page: PageResult) -> float:
    return value if isinstance(value := page.diagnostics.get("confidence"), float) else 0
