"""API keys, as the API checks them and the commands make them. Only a key's hash is stored."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

# The keys' partition in the index by owner. No key's name can start with #.
LISTED_FOR = "#keys"


def key_id(key: str) -> str | None:
    """The part that may be shown, and that a key is revoked by."""
    match = re.fullmatch(r"pf_([0-9a-f]{12})_[0-9a-f]{48}", key)
    return match[1] if match else None


def item_key(identifier: str) -> dict[str, str]:
    return {"pk": f"key#{identifier}", "sk": "key"}


def new_key(name: str) -> tuple[str, dict[str, str]]:
    """The key, and its item in the table."""
    identifier, created = secrets.token_hex(6), datetime.now(UTC).isoformat(timespec="seconds")
    key = f"pf_{identifier}_{secrets.token_hex(24)}"
    listing = {"listed_for": LISTED_FOR, "listed_at": f"{name} {created}"}
    return key, {**item_key(identifier), "name": name, "hash": _hash(key), **listing}


def is_key_of(key: str, item: Mapping[str, str]) -> bool:
    return hmac.compare_digest(_hash(key), item["hash"])


def _hash(key: str) -> str:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
