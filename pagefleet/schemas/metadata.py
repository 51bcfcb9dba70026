"""`metadata`: a caller's own string pairs, which come back with a job's results and have no effect on them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from pagefleet.errors import PagefleetError, UsageError

# They are part of a job's item, and each write of that is billed by its kilobytes.
MOST_PAIRS, LONGEST_KEY, MOST_BYTES = 20, 64, 2048
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def composed(text: str) -> str:
    """macOS writes an accent as a character of its own, and a keyboard does not."""
    return unicodedata.normalize("NFC", text)


def _checked(given: dict[str, str]) -> dict[str, str]:
    """The pairs are sorted, so that their order does not make another request of the same one."""
    if any(_CONTROL.search(key + value) for key, value in given.items()):
        raise ValueError("must be text without control characters, such as line breaks")
    pairs = dict(sorted((composed(key), composed(value)) for key, value in given.items()))
    if len(pairs) < len(given):
        raise ValueError("has a key twice")
    if len(pairs) > MOST_PAIRS or sum(len((key + value).encode()) for key, value in pairs.items()) > MOST_BYTES:
        raise ValueError(f"may have {MOST_PAIRS} pairs, with {MOST_BYTES:,} bytes of keys and values in all")
    if not all(0 < len(key) <= LONGEST_KEY and key == key.strip() and "=" not in key for key in pairs):
        raise ValueError(f"a key has 1 to {LONGEST_KEY} characters, no =, and no space at either end")
    return pairs


Metadata = Annotated[dict[str, str], AfterValidator(_checked)]


def parse_pairs(flags: Iterable[str] | None) -> dict[str, str] | None:
    """The values of `--metadata KEY=VALUE`, or None if the flag was not given."""
    pairs: dict[str, str] = {}
    for flag in flags or ():
        key, has_value, value = (part.strip() for part in flag.partition("="))
        if not has_value:
            raise UsageError("invalid_options", "--metadata takes KEY=VALUE. Repeat the flag for each pair.")
        if pairs.setdefault(key, value) != value:
            raise UsageError("invalid_options", f"--metadata has two values for the key {key[:LONGEST_KEY]!r}.")
    return pairs or None


def refuse_in_a_redo(metadata: dict[str, str] | None) -> None:
    if metadata is not None:
        raise PagefleetError("invalid_request", "A redo keeps the `metadata` that was first given, and takes none.")
