"""A person's changes to a page: the request, the reply, and the stored review."""

from typing import Annotated, Literal, Self, TypedDict

from pydantic import AwareDatetime, Field, field_validator, model_validator

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.results import Edit, PageResult
from pagefleet.schemas.validation import StrictModel

REVIEW_VERSION = 1
_Position = Annotated[int, Field(ge=1, le=1_000_000)]
_Pixel = Annotated[int, Field(ge=0, le=1_000_000)]
# For each action: the fields that it needs, and the others that it takes.
_FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "replace": ({"block", "text"}, set()),
    "cell": ({"block", "row", "column", "text"}, set()),
    "add": ({"text"}, {"block", "bbox"}),
    "accept": (set(), set()),
    "withdraw": (set(), {"edit"}),
}


class Change(StrictModel):
    action: Literal["replace", "cell", "add", "accept", "withdraw"]
    block: _Position | None = Field(
        None, description="Counts from 1. Added text becomes this block, or without it the last one."
    )
    row: _Position | None = Field(None, description="Counts from 1, and includes the header.")
    column: _Position | None = Field(None, description="Counts from 1. A merged cell is in each column that it spans.")
    text: str | None = Field(None, max_length=50_000, description="Plain text. In a table, tabs divide the cells.")
    bbox: tuple[_Pixel, _Pixel, _Pixel, _Pixel] | None = Field(
        None, description="Where added text is printed: left, top, right and bottom, in pixels."
    )
    edit: _Position | None = Field(None, description="The id of the edit to withdraw. Without it, all are withdrawn.")

    @field_validator("bbox", mode="before")
    @classmethod
    def _take_a_json_array(cls, bbox: object) -> object:
        return tuple(bbox) if isinstance(bbox, list) else bbox

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        needed, optional = _FIELDS[self.action]
        given = set(self.model_dump(exclude_none=True)) - {"action"}
        if missing := needed - given:
            raise ValueError(f"{self.action} needs {', '.join(sorted(missing))}")
        if unused := given - needed - optional:
            raise ValueError(f"{self.action} takes no {', '.join(sorted(unused))}")
        if self.bbox and not (self.bbox[0] < self.bbox[2] and self.bbox[1] < self.bbox[3]):
            raise ValueError("bbox must be left, top, right and bottom, in that order")
        return self


class ReviewRequest(StrictModel):
    changes: list[Change] = Field(min_length=1, max_length=500, description="Made in order: all of them, or none.")
    version: str | None = Field(
        None,
        max_length=64,
        description="The page's version as it was shown. The request is refused if the page has changed since. Without "
        "it, the request is refused only where it meets another person's correction.",
    )
    by: str | None = Field(None, min_length=1, max_length=200, description="The reviewer's name.")


class PageView(OpenModel):
    page: PageResult
    version: str = Field(description="It changes whenever the page's text or review does.")


class StoredReview(OpenModel):
    """Stored apart from any result, by the file's hash and the page's number."""

    schema_version: int = Field(REVIEW_VERSION, le=REVIEW_VERSION)
    sha256: str
    number: int
    at: AwareDatetime
    page: PageResult | None = Field(description="The page as it was reviewed. Null if every edit was withdrawn.")
    withdrawn: list[Edit] = []
    request_ids: list[str] = Field([], description="Of the latest requests, so that a repeated one has no effect.")


class ChangeArguments(TypedDict, total=False):
    """Where a correction goes, as the keyword arguments of the Python interface."""

    block: int | None
    row: int | None
    column: int | None
    add: bool
    bbox: tuple[int, int, int, int] | None


def correction(text: str, where: ChangeArguments) -> dict[str, object]:
    is_cell = where.get("row") is not None or where.get("column") is not None
    action = "add" if where.get("add") else "cell" if is_cell else "replace"
    return {name: value for name, value in where.items() if name != "add"} | {"action": action, "text": text}


def one_change(change: dict[str, object], by: str | None, version: str | None) -> ReviewRequest:
    parsed = Change.parse(change, code="invalid_options", origin="Wrong argument")
    request = {"changes": [parsed], "by": by, "version": version}
    return ReviewRequest.parse(request, code="invalid_options", origin="Wrong argument")
