"""The options of one request, whether it comes from the command line, the API or an inbox rule."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any, Literal, Self, TypedDict, cast

from pydantic import Field, field_validator

from pagefleet.errors import UsageError
from pagefleet.schemas.formats import FILE_NAMES
from pagefleet.schemas.metadata import Metadata
from pagefleet.schemas.page_ranges import format_ranges, parse_ranges
from pagefleet.schemas.validation import StrictModel, suggest

_MOST_PAGE_NUMBERS = 1_000_000
Tokens = Annotated[int, Field(ge=0, le=10_000_000)]
Continuations = Annotated[int, Field(ge=0, le=1000)]
Verify = Literal["auto", "full", "quick", "off"]


class OptionArguments(TypedDict, total=False):
    """`Options`, as the keyword arguments of the Python interface."""

    model: str | None
    formats: Sequence[str] | None
    pages: str | Sequence[int] | None
    password: str | None
    max_tokens: int | None
    max_continuations: int | None
    context_tokens: int | None
    text_layer: Literal["never", "auto"] | None
    verify: Verify | None
    reuse: bool | None
    metadata: dict[str, str] | None


class Options(StrictModel):
    """An option that is null or omitted takes its value from the model's configuration. 0 does not count as omitted."""

    model: str | None = None
    formats: list[str] | None = None
    pages: str | None = Field(None, max_length=2000)
    password: str | None = Field(None, max_length=1024, repr=False)
    max_tokens: Tokens | None = None
    max_continuations: Continuations | None = None
    context_tokens: Tokens | None = None
    text_layer: Literal["never", "auto"] | None = None
    verify: Verify | None = None
    reuse: bool | None = None
    """False reads the file even if this API key has an earlier result with the same fingerprint."""
    metadata: Metadata | None = Field(None, exclude_if=lambda metadata: metadata is None)
    """Left out when null, so that the stored hash of an earlier request still matches its repetition."""

    @classmethod
    def of(cls, arguments: Mapping[str, object]) -> Self:
        given = dict(arguments)
        if isinstance(pages := given.get("pages"), Collection) and not isinstance(pages, str | bytes):
            given["pages"] = _as_ranges(pages)
        return cls.parse(given, code="invalid_options", origin="Wrong option")

    def arguments(self) -> OptionArguments:
        return cast(OptionArguments, self.model_dump(exclude_none=True))

    @field_validator("formats", mode="before")
    @classmethod
    def _split_formats(cls, formats: Any) -> Any:
        if isinstance(formats, str):
            return [name.strip().lower() for name in formats.split(",")]
        return list(formats) if isinstance(formats, Sequence) else formats

    @field_validator("formats")
    @classmethod
    def _check_formats(cls, formats: list[str] | None) -> list[str] | None:
        for name in formats or []:
            if name not in FILE_NAMES:
                raise ValueError(f"unknown format {name!r}; {suggest(name, list(FILE_NAMES))}")
        return formats

    @field_validator("pages")
    @classmethod
    def _check_pages(cls, pages: str | None) -> str | None:
        if pages is not None:
            parse_ranges(pages)
        return pages


def _as_ranges(pages: Collection[Any]) -> str:
    if not 0 < len(pages) <= _MOST_PAGE_NUMBERS or not all(map(_is_page_number, pages)):
        message = f"Wrong option: pages: a list holds 1 to {_MOST_PAGE_NUMBERS:,} whole numbers, which count from 1"
        raise UsageError("invalid_options", message)
    return format_ranges(sorted(map(int, pages)))


def _is_page_number(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
