"""Why a page is flagged, or a file or a request is refused."""

from collections.abc import Iterable

from pydantic import Field

from pagefleet.schemas.base import Box, OpenModel

_RETRYABLE = {
    "failed",
    "not_read",
    "server_unavailable",
    "server_dead",
    "server_error",
    "page_timeout",
    "damaged_prompt",
}


class Reason(OpenModel):
    code: str
    message: str
    places: list[Box] | None = Field(None, exclude_if=lambda places: places is None)


def retry_may_help(statuses_and_reasons: Iterable[str]) -> bool:
    """Whether another attempt with the same settings may well end differently."""
    return not _RETRYABLE.isdisjoint(statuses_and_reasons)
