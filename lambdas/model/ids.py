"""Ids that follow from what they stand for."""

import hashlib
import json


def derived_id(*parts: str) -> str:
    """The same parts give the same id, so that a request or an event that comes twice makes one job."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
