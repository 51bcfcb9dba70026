"""The addresses and the key that a command is given."""

import os

from pagefleet.config import check_http_url
from pagefleet.errors import UsageError


def address(flag: str, url: str) -> str:
    try:
        return check_http_url(url)
    except ValueError as error:
        raise UsageError("invalid_options", f"{flag}: {error}") from None


def deployment(api: str | None) -> tuple[str, str]:
    """Its address and its key."""
    api = os.environ.get("PAGEFLEET_API") or None if api is None else api
    if api is None:
        raise UsageError("invalid_options", "Name the deployment with --api or PAGEFLEET_API.")
    url, key = address("--api", api), os.environ.get("PAGEFLEET_API_KEY", "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise UsageError("unauthorized", "Set PAGEFLEET_API_KEY to a key of the deployment.")
    return url, key
