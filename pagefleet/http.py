"""HTTP clients with the settings that every caller needs."""

import logging

import httpx
import stamina

from pagefleet.addresses import is_loopback

# httpx logs each request's URL and stamina each retried call's arguments, and a presigned URL is a credential.
stamina.instrumentation.set_on_retry_hooks([])
logging.getLogger("httpx").setLevel(logging.WARNING)
# Callers bound their own concurrency. vLLM closes an idle connection after 5 s.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=3)


def async_client(url: str | None, timeout: httpx.Timeout) -> httpx.AsyncClient:
    """`url` is the server that the client is for."""
    return httpx.AsyncClient(timeout=timeout, limits=_LIMITS, trust_env=url is None or _may_use_a_proxy(url))


def sync_client(url: str, timeout: httpx.Timeout) -> httpx.Client:
    return httpx.Client(timeout=timeout, limits=_LIMITS, trust_env=_may_use_a_proxy(url))


def _may_use_a_proxy(url: str) -> bool:
    return not is_loopback(httpx.URL(url).host)


def is_temporary(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        # S3 asks for a conditional write to be made again with a 409.
        passing = (408, 409, 429) if error.request.method == "PUT" else (408, 429)
        return error.response.status_code in passing or error.response.is_server_error
    return isinstance(error, httpx.TransportError | TimeoutError)


retry_temporary = stamina.retry(on=is_temporary, attempts=6, timeout=None, wait_initial=0.25, wait_max=8)


def describe_failure(error: Exception) -> str:
    """httpx's own messages hold the URL."""
    return f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__


def without_credentials(url: str) -> str:
    return str(httpx.URL(url).copy_with(userinfo=b""))
