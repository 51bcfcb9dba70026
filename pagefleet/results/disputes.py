"""Whether a page's new reading may clear the disagreements that verification found in an earlier one."""

import re
import unicodedata

from pagefleet.schemas.reasons import Disagreement
from pagefleet.schemas.results import PageResult, Settings

_SECOND_READER = "paddle"
_MIN_COVERAGE = 0.9  # With less, part of the page is in a form that the second reader cannot read, such as maths.


def why_unsettled(earlier: PageResult, new: PageResult, used: Settings) -> str | None:
    """Otherwise a reading with the same mistake would become `ok`, just because it was checked less."""
    disagreements = _disagreements(earlier)
    # If an unverified reading won for its lesser warning, the next one would find no disagreement to settle.
    is_unverified = new.status == "suspect" and new.verification is None and used.engine != _SECOND_READER
    if not disagreements or (new.flagged and not is_unverified):
        return None
    if used.engine == _SECOND_READER:
        codes = {reason.code for reason in earlier.reasons}
        if codes == {"word_differs"} or "number_differs" in codes:
            return "it is the second reader's own reading, which cannot settle a disagreement"
        if all(reason.disagreements for reason in earlier.reasons) and _coverage(earlier) < _MIN_COVERAGE:
            return "it is the second reader's own reading, and that could not judge all of the model's text"
        return None
    is_judged_alike = _coverage(new) >= _MIN_COVERAGE * _coverage(earlier)
    if new.verification and new.verification.mode == "full" and is_judged_alike:
        return None
    before, after = _plain(earlier.text), _plain(new.text)
    if all(_is_corrected(one, before, after) for one in disagreements):
        return None
    return "it was not fully verified, and does not correct the disputed text"


def shares_disputed_text(earlier: PageResult, new: PageResult) -> bool:
    """Whether verification has found in `new` a mistake that `earlier` has too, but was never checked for."""
    if new.status != "suspect" or _disagreements(earlier):
        return False
    if earlier.verification and earlier.verification.mode == "full":
        return False
    disputed, unchecked = _plain(new.text), _plain(earlier.text)

    def is_shared(one: Disagreement) -> bool:
        # Another model may have the missing text, in a spelling that differs from the second reader's.
        has_it = _plain(one.model_text) in unchecked if one.model_text else earlier.model == new.model
        return has_it and not _is_corrected(one, disputed, unchecked)

    return any(map(is_shared, _disagreements(new)))


def _disagreements(page: PageResult) -> list[Disagreement]:
    return [one for reason in page.reasons for one in reason.disagreements or ()]


def invented_letters(page: PageResult) -> int:
    invented = (
        one for reason in page.reasons if reason.code == "text_not_on_page" for one in reason.disagreements or ()
    )
    return sum(len(_plain(one.model_text)) for one in invented)


def _coverage(page: PageResult) -> float:
    return page.verification.coverage if page.verification else 0


def _is_corrected(disagreement: Disagreement, before: str, after: str) -> bool:
    disputed, printed = _plain(disagreement.model_text), _plain(disagreement.second_text)
    return after.count(printed) > before.count(printed) if printed else after.count(disputed) < before.count(disputed)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text).casefold())
