"""HTTP clients with the settings that every caller needs."""

import logging

import httpx
import stamina
import tenacity

from pagefleet.addresses import is_loopback

# Callers bound their own concurrency. vLLM closes an idle connection after 5 s.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=3)


def keep_secrets_out_of_logs() -> None:
    """httpx logs each request's URL and stamina each retried call's arguments, and a presigned URL is a credential.

    This changes the whole process, so only our own programs may call it, and never the library.
    """
    stamina.instrumentation.set_on_retry_hooks([])
    logging.getLogger("httpx").setLevel(logging.WARNING)


def async_client(url: str | None, timeout: httpx.Timeout) -> httpx.AsyncClient:
    """`url` is the server that the client is for."""
    return httpx.AsyncClient(timeout=timeout, limits=_LIMITS, trust_env=url is None or _may_use_a_proxy(url))


def sync_client(url: str, timeout: httpx.Timeout) -> httpx.Client:
    return httpx.Client(timeout=timeout, limits=_LIMITS, trust_env=_may_use_a_proxy(url))


def _may_use_a_proxy(url: str) -> bool:
    return not is_loopback(httpx.URL(url).host)


def is_temporary(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        # S3 answers 409 when a conditional write should be retried.
        temporary = (408, 409, 429) if error.request.method == "PUT" else (408, 429)
        return error.response.status_code in temporary or error.response.is_server_error
    return isinstance(error, httpx.TransportError | TimeoutError)


# Not stamina: it passes each error, whose message holds the presigned URL, to the host program's logging hooks.
retry_temporary = tenacity.retry(
    retry=tenacity.retry_if_exception(is_temporary),
    stop=tenacity.stop_after_attempt(6),
    wait=tenacity.wait_exponential(multiplier=0.25) + tenacity.wait_random(0, 1),
    reraise=True,
)


def describe_failure(error: Exception) -> str:
    """A description without the URL, which httpx's own messages contain and which may be presigned."""
    return f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__


def without_credentials(url: str) -> str:
    return str(httpx.URL(url).copy_with(userinfo=b""))
