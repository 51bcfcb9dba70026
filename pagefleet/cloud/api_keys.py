"""API keys, as the API checks them and the commands make them. Only a key's hash is stored."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

# The keys' partition in the index by owner. No key's name can start with #.
LISTED_FOR = "#keys"


class Role(StrEnum):
    """A key that was stored without a role has full rights."""

    FULL = "full"
    READ_ONLY = "read-only"
    REVIEWER = "reviewer"
    OPERATOR = "operator"


def key_id(key: str) -> str | None:
    """The part that may be shown, and that a key is revoked by."""
    match = re.fullmatch(r"pf_([0-9a-f]{12})_[0-9a-f]{48}", key)
    return match[1] if match else None


def item_key(identifier: str) -> dict[str, str]:
    return {"pk": f"key#{identifier}", "sk": "key"}


def new_key(name: str, role: Role = Role.FULL, holder: str | None = None) -> tuple[str, dict[str, str]]:
    """The key, and its item in the table."""
    identifier, created = secrets.token_hex(6), datetime.now(UTC).isoformat(timespec="seconds")
    key = f"pf_{identifier}_{secrets.token_hex(24)}"
    listing = {"listed_for": LISTED_FOR, "listed_at": f"{name} {created}"}
    item = {**item_key(identifier), "name": name, "role": role.value, "hash": _hash(key, role), **listing}
    return key, item | ({"holder": holder} if holder else {})


def role_in(item: Mapping[str, str]) -> str:
    return item.get("role", Role.FULL.value)


def is_key_of(key: str, item: Mapping[str, str]) -> bool:
    return hmac.compare_digest(_hash(key, role_in(item)), item["hash"])


def _hash(key: str, role: str) -> str:
    # The first release ignores roles. With the role in the hash, it rejects a limited key instead of trusting it fully.
    hashed = key if role == Role.FULL else f"{key} {role}"
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(hashed.encode()).hexdigest()
