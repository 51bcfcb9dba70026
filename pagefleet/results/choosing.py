"""Which of a page's two readings is the better one."""

from collections.abc import Callable

from pagefleet.results.disputes import invented_letters, shares_disputed_text, why_unsettled
from pagefleet.schemas.results import MARGIN_LABELS, PageResult, Settings, risk_of, status_rank

_MIN_COVERAGE = 0.95  # From this, verification would have found missing text without boxes.
# A reading loses if it has less than this share of the other's text. Different models transcribe different amounts.
_MIN_SHARE_SAME_MODEL, _MIN_SHARE_OTHER_MODEL = 0.9, 0.8
# To clear one of these warnings, a reading without bounding boxes needs more than this multiple of the earlier text.
_GAIN_THAT_CLEARS = {"cut_off": 1, "ink_not_read": 1.05}


def choose(
    earlier: PageResult, new: PageResult, used: Settings, *, force: bool
) -> tuple[tuple[PageResult, PageResult], str]:
    """The winner and the loser, and why that lost. `used` are `new`'s settings."""
    if force and _may_be_forced(earlier, new, used):
        return (new, earlier), "the later reading was forced"
    return _compare(earlier, new, used)


def _may_be_forced(earlier: PageResult, new: PageResult, used: Settings) -> bool:
    """Not even a forced reading clears a disagreement just because it was checked less."""
    is_checked_less = used.verify is not None and not (new.verification and new.verification.mode == "full")
    is_whole = new.status in ("ok", "blank", "suspect")
    return is_whole and not (is_checked_less and why_unsettled(earlier, new, used))


def _compare(earlier: PageResult, new: PageResult, used: Settings) -> tuple[tuple[PageResult, PageResult], str]:
    if earlier.status == new.status == "failed" and _letter_count(new) <= _letter_count(earlier):
        return (earlier, new), "it failed too"
    if _cannot_be_checked_for_missing_text(new, earlier):
        return (earlier, new), "it has no bounding boxes to check, and no more text than an incomplete reading"
    if unsettled := why_unsettled(earlier, new, used):
        return (earlier, new), unsettled
    min_share = _MIN_SHARE_SAME_MODEL if earlier.model == new.model else _MIN_SHARE_OTHER_MODEL
    if shares_disputed_text(earlier, new) and _letter_count(new) >= min_share * _letter_count(earlier):
        return (new, earlier), "it was not fully verified, and has text that is now disputed"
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
