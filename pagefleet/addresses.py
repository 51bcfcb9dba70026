"""Validating the HTTP addresses that users give."""

import ipaddress
from urllib.parse import urlsplit


def check_http_url(url: str) -> str:
    parts = urlsplit(url)
    # Reading `port` raises ValueError if it is not a number.
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    try:
        parts.hostname.encode("idna")  # As a connection would, which then raises an error that names no address.
    except UnicodeError:
        raise ValueError("must have a valid host name") from None
    return url.rstrip("/")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
