"""Which settings have read a page. A result's pages may come from several runs, redos and fallbacks.

A reading was made under the document's settings, unless its diagnostics hold its own. A page that was merged also
lists a digest of each fingerprint that has read it, because only the latest of its losing readings are stored.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from pagefleet.schemas.fingerprint import fingerprint
from pagefleet.schemas.reasons import retry_may_help
from pagefleet.schemas.results import PageResult, Settings

OWN_SETTINGS, OTHER_READINGS, READ_WITH = "redo_settings", "other_readings", "read_with"
_MAX_DIGESTS = 50


def is_final(page: PageResult) -> bool:
    """Whether reading the page again with the same settings would be pointless."""
    return not retry_may_help([page.status, *(reason.code for reason in page.reasons)])


def digest(settings_fingerprint: str) -> str:
    """The fingerprint's version is part of what is hashed."""
    return hashlib.sha256(settings_fingerprint.encode()).hexdigest()[:16]


def read_with(page: PageResult, settings: Settings) -> list[str]:
    """The digests of the fingerprints that need not read this page again. `settings` are its document's."""
    if isinstance(stored := page.diagnostics.get(READ_WITH), list):
        return [one for one in stored if isinstance(one, str)]
    digests = []
    for reading in (*other_readings(page), page):
        # A failure of the document's own run is settled if its fallback, or a redo, has read the page.
        is_settled = OWN_SETTINGS not in reading.diagnostics and is_final(page)
        if (is_final(reading) or is_settled) and (own := settings_of(reading, settings)):
            digests.append(digest(fingerprint(own)))
    return digests


def record_read_with(page: PageResult, digests: Iterable[str]) -> None:
    page.diagnostics[READ_WITH] = list(dict.fromkeys(digests))[-_MAX_DIGESTS:]


def settings_of(reading: PageResult, settings: Settings) -> Settings | None:
    """None if its own are in a form that this version does not know."""
    try:
        return Settings.model_validate(reading.diagnostics.get(OWN_SETTINGS, settings))
    except ValidationError:
        return None


def record_settings(page: PageResult, settings: Settings) -> None:
    """Gives `settings` to each of the page's readings that has none of its own."""
    own = settings.model_dump(exclude={"pages"} if settings.fallback else {"pages", "fallback"})
    for diagnostics in (page.diagnostics, *(other.get("diagnostics") for other in stored_other_readings(page))):
        if isinstance(diagnostics, dict):
            diagnostics.setdefault(OWN_SETTINGS, own)


def stored_other_readings(page: PageResult) -> list[dict[str, Any]]:
    # Diagnostics are open-ended and come from an untrusted worker, so a value may have any type.
    others = page.diagnostics.get(OTHER_READINGS)
    return [other for other in others if isinstance(other, dict)] if isinstance(others, list) else []


def other_readings(page: PageResult) -> list[PageResult]:
    """The readings that were set aside, oldest first. They have no blocks."""
    try:
        return [PageResult.model_validate(other | {"page": page.page}) for other in stored_other_readings(page)]
    except ValidationError:
        return []
