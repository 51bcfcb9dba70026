"""The body of `POST /v1/ocr`. What we cannot honour is refused by name."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, parse_ranges
from pagefleet.schemas.validation import StrictModel

_NOT_HONOURED = {
    "bbox_annotation_format": "annotations are not made",
    "document_annotation_format": "annotations are not made",
    "document_annotation_prompt": "annotations are not made",
    "confidence_scores_granularity": "confidence is in the job's document.json",
}


class ImageUrl(StrictModel):
    url: str
    detail: str | None = None


class Document(StrictModel):
    type: Literal["document_url", "image_url", "file"] | None = None
    document_url: str | None = None
    image_url: str | ImageUrl | None = None
    file_id: str | None = None
    document_name: str | None = Field(None, max_length=1024)

    @property
    def url(self) -> str | None:
        return self.image_url.url if isinstance(self.image_url, ImageUrl) else self.document_url or self.image_url

    @model_validator(mode="after")
    def _check_one_way_in(self) -> Self:
        if [self.document_url, self.image_url, self.file_id].count(None) != 2:
            raise ValueError("give one of `document_url`, `image_url` and `file_id`")
        return self


class OcrRequest(StrictModel):
    model: str | None = None
    id: str | None = None
    document: Document
    pages: Annotated[list[Annotated[int, Field(ge=0, lt=10**8)]], Field(min_length=1)] | str | None = None
    extract_header: bool | None = None
    extract_footer: bool | None = None
    include_blocks: bool | None = None
    include_image_base64: bool | None = None
    image_limit: int | None = Field(None, ge=0)
    image_min_size: int | None = Field(None, ge=0)
    bbox_annotation_format: Any = None
    document_annotation_format: Any = None
    document_annotation_prompt: Any = None
    table_format: Any = None
    confidence_scores_granularity: Any = None

    @field_validator("pages", mode="wrap")
    @classmethod
    def _check_pages(cls, given: object, check_type: ValidatorFunctionWrapHandler) -> object:
        """Our own messages would quote numbers that the caller never sent."""
        try:
            if (pages := check_type(given)) is not None:
                parse_ranges(_from_1(pages))
        except ValueError:
            raise ValueError('give numbers from 0, as a list or like "0,2-4"') from None
        return pages

    @field_validator("table_format")
    @classmethod
    def _check_table_format(cls, name: Any) -> Any:
        if name not in (None, "markdown", "html"):
            raise ValueError("choose markdown or html")
        return name

    @model_validator(mode="after")
    def _refuse_what_is_not_honoured(self) -> Self:
        refused = {name: why for name, why in _NOT_HONOURED.items() if getattr(self, name) is not None}
        if refused:
            raise ValueError("; ".join(f"leave out `{name}`: {why}" for name, why in refused.items()))
        return self

    @property
    def wants_images(self) -> bool:
        return bool(self.include_image_base64) and self.image_limit != 0

    def options(self) -> Options:
        """Mistral's own models' names stand for the default one, and its pages count from 0."""
        model = None if not self.model or self.model.startswith("mistral-ocr") else self.model
        formats = ["figures"] if self.wants_images else []
        return Options.of({"model": model, "formats": formats, "pages": _from_1(self.pages) if self.pages else None})


def _from_1(pages: list[int] | str) -> str:
    if isinstance(pages, str):
        return re.sub(r"\d{1,9}", lambda number: str(int(number[0]) + 1), pages)
    return format_ranges(sorted(number + 1 for number in pages))
