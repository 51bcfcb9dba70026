"""Strict validation of user input, with readable error messages."""

import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pagefleet.errors import UsageError


class StrictModel(BaseModel):
    """Refuses an unknown key and suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggest(str(key), list(cls.model_fields))}")
        return data

    @classmethod
    def parse(cls, data: object, *, code: str, origin: str, from_text: bool = False) -> Self:
        """`from_text` accepts numbers written as strings, as a query string has them."""
        try:
            return cls.model_validate(data, strict=not from_text)
        except ValidationError as error:
            raise UsageError(code, f"{origin}: {describe(error)}") from None


def as_path(argument: str, value: object) -> Path:
    with suppress(UnicodeEncodeError):
        if isinstance(value, str | os.PathLike) and b"\0" not in os.fsencode(value):
            return Path(os.fsdecode(value))
    raise UsageError("invalid_options", f"`{argument}` must be a path.")


def suggest(word: str, known: list[str]) -> str:
    nearest = get_close_matches(word, known, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"


def describe(error: ValidationError) -> str:
    """Names each error and its key, but never the value, which may be a password or a signed URL."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
