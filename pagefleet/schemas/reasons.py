"""Reason codes: why a page is flagged, a job waits, or a file or a request is refused. reasons.toml lists them all."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pydantic import Field

from pagefleet.schemas.base import Box, OpenModel

_RETRYABLE_STATUSES = ("failed", "not_read")


class Disagreement(OpenModel):
    """What a model and the second reader each read at one place. A reading is empty if it has nothing there."""

    place: Box
    model_text: str
    second_text: str


class Reason(OpenModel):
    code: str  # Not an enum: a result that a newer version wrote must still open.
    message: str
    places: list[Box] | None = Field(None, exclude_if=lambda places: places is None)
    disagreements: list[Disagreement] | None = Field(None, exclude_if=lambda disagreements: disagreements is None)


@dataclass(frozen=True)
class RegisteredCode:
    group: str
    meaning: str
    remedy: str
    retry: bool = False
    """Whether a page with this code may be read better by another attempt with the same settings."""
    http_status: int | None = None
    """The status of an API error with this code, if the API returns one."""
    retry_after: int | None = None
    """That error's `Retry-After`, in seconds."""


@cache
def registry() -> Mapping[str, RegisteredCode]:
    groups = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {code: RegisteredCode(group, **fields) for group, codes in groups.items() for code, fields in codes.items()}


def retry_may_help(statuses_and_reasons: Iterable[str]) -> bool:
    """Whether a page with any of these statuses or codes is worth another attempt with the same settings."""
    codes = registry()
    return any(name in _RETRYABLE_STATUSES or (name in codes and codes[name].retry) for name in statuses_and_reasons)
