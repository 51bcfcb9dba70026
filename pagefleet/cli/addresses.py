"""The addresses and the key that a command is given."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pagefleet.client import ApiClient, open_client
from pagefleet.config import check_http_url
from pagefleet.errors import UsageError

T = TypeVar("T")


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


def with_client(api: str | None, work: Callable[[ApiClient], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_client(*deployment(api)) as client:
            return await work(client)

    return asyncio.run(run())
