"""The fingerprint of the settings that decide a page's text. Work is reused only under the same fingerprint.

Fingerprints are stored in journals, and inside the ids of reuse records, ledger entries and Mistral calls. If one
changes, finished work looks unread and is billed again. So a version's fields and their encoding never change, and
a field that is added to `Settings` has no effect here.

If a new setting does change the text, append it to each version's fingerprint, but only where its value differs from
the behaviour that earlier work had. The default of `verify` is never appended, though earlier work was not verified.
"""

import json
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pagefleet.schemas.results import Settings

_VERSION_1_FIELDS = (
    "model",
    "engine",
    "max_tokens",
    "max_continuations",
    "ctx",
    "context_tokens",
    "model_revision",
    "served_ctx",
    "text_layer",
)
_APPENDED_VERIFY = {1: ("quick", "full"), 2: ("off", "quick", "full")}
_FIELDS = {1: _VERSION_1_FIELDS, 2: (*_VERSION_1_FIELDS, "model_source")}


def fingerprint(settings: "Settings") -> str:
    """Settings that were stored without a `model_source` keep their version 1 fingerprint."""
    return version_1_fingerprint(settings) if settings.model_source is None else f"v2:{_encode(settings, 2)}"


def version_1_fingerprint(settings: "Settings") -> str:
    """What finished work is stored under if it predates `model_source`. It ignores the server and the image."""
    return _encode(settings, 1)


def _encode(settings: "Settings", version: int) -> str:
    values = {name: getattr(settings, name) for name in _FIELDS[version]}
    if settings.model_revision:
        # An embedded engine's revision ends with our own version, and an upgrade must not make work look unread.
        # Version 1 was only ever written by 0.1.0.
        values["model_revision"] = re.sub(r", pagefleet \S+$", ", pagefleet 0.1.0", settings.model_revision)
    if settings.verify in _APPENDED_VERIFY[version]:
        values["verify"] = settings.verify
    fallbacks = _encode(settings.fallback, version) if settings.fallback else ""
    return json.dumps(values, ensure_ascii=False, separators=(",", ":")) + fallbacks
