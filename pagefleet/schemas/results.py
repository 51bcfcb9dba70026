"""The schema of OCR results, shared by the worker, the Lambdas and `document.json`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, PrivateAttr, model_validator

from pagefleet.schemas.base import Box, OpenModel
from pagefleet.schemas.chunks import DEFAULT_MAX_CHARACTERS, Chunk
from pagefleet.schemas.fingerprint import version_1_fingerprint
from pagefleet.schemas.reasons import Reason

SCHEMA_VERSION = 1
PASSED_OVER_KEY = "text_layer_passed_over"
"""In a page's diagnostics: why its text layer was not used."""

PageStatus = Literal["ok", "blank", "suspect", "truncated", "failed", "not_read"]
WORST_FIRST: tuple[PageStatus, ...] = ("not_read", "failed", "truncated", "suspect", "ok", "blank")
RISK_BY_STATUS = {"not_read": 1.0, "failed": 1.0, "truncated": 0.5, "suspect": 0.1, "ok": 0.0, "blank": 0.0}
DocumentStatus = Literal["complete", "needs_review", "failed", "cancelled"]
MARGIN_LABELS = ("PageHeader", "PageFooter")
PICTURE_LABELS = ("Picture", "Figure", "Diagram")


class Settings(OpenModel):
    """The settings in effect for a document. The budgets are null for an engine that has no tokens."""

    model: str
    engine: str
    formats: list[str]
    pages: str | None = None
    max_tokens: int | None = None
    max_continuations: int | None = None
    ctx: int | None = Field(
        None, description="The configured context length. One that the server reports overrides it."
    )
    context_tokens: int | None = Field(None, description="The request's own limit on the context length, if any.")
    model_revision: str | None = Field(None, description="Which weights read the document, if that is known.")
    model_source: str | None = Field(
        None, description="A hash of the model's configured `server`, `image` and `weights`. Null in older results."
    )
    served_ctx: int | None = Field(None, description="The context length that the server reported, in a local run.")
    text_layer: str = "never"
    verify: str | None = Field(None, description="How a served model's pages are verified. Null for other engines.")
    fallback: "Settings | None" = Field(None, description="The settings of the model that reads flagged pages again.")
    origins: dict[str, str] = Field({}, description="Who set each budget: request, model, general or engine.")

    def asked_budgets(self) -> dict[str, Any]:
        """The budgets that the request itself set, and `verify` if it set that."""
        asked = {name: getattr(self, name) for name, origin in self.origins.items() if origin == "request"}
        return asked | {"context_tokens": self.context_tokens}

    def how_read(self) -> str:
        """The version 1 fingerprint. It is kept because it was released; reuse no longer calls it."""
        return version_1_fingerprint(self)


class TextLine(OpenModel):
    """A line as it is printed. It keeps its end-of-line hyphen, whereas a block's text is dehyphenated."""

    text: str
    bbox: Box
    words: list[Box] = Field([], description="A box for each word of the text, or none if they are not known.")
    confidence: float | None = None


class Block(OpenModel):
    id: str = Field("", description="Unique in the document, and stable within a revision.")
    label: str
    bbox: Box | None
    text: str
    html: str
    confidence: float | None = None
    lines: list[TextLine] = []
    description: str | None = Field(None, exclude_if=lambda description: description is None)
    """The model's description of a picture. It is not part of the page's text."""


class Verification(OpenModel):
    """The comparison of a served model's text with that of a second reader."""

    mode: str = Field(description="The check that ran: full or quick.")
    coverage: float = Field(ge=0, le=1, description="The share of the page's text that the check could judge.")


class Edit(OpenModel):
    """One thing that a person did to a page."""

    id: int = Field(description="Counts from 1 on each page.")
    action: str = Field(description="replace, cell, add or accept.")
    by: str
    at: AwareDatetime
    block_id: str | None = None
    row: int | None = None
    column: int | None = None
    text: str | None = None
    replaced: str | None = Field(None, description="The text that the block or the cell had before.")
    bbox: Box | None = None
    before_id: str | None = Field(None, description="The block that added text was put before.")


class Review(OpenModel):
    by: str
    at: AwareDatetime
    action: str = Field(description="accepted or corrected.")
    reasons: list[Reason] = Field(description="Why the machine had flagged the page.")
    edits: list[Edit]
    reading: "PageResult" = Field(description="The machine's reading that was reviewed.")
    later_reading: "PageResult | None" = Field(
        None, description="The machine's best reading, if that has changed. The page's diagnostics are then its own."
    )


class PageResult(OpenModel):
    """A page's text, and how far it can be trusted."""

    page: int = Field(ge=1)
    status: PageStatus
    reasons: list[Reason] = []
    text: str = ""
    blocks: list[Block] = []
    width: int | None = None
    height: int | None = None
    rotation: int = 0
    model: str
    verification: Verification | None = Field(None, description="Null if no check ran.")
    risk: float | None = Field(
        None, ge=0, le=1, description="The estimated share of the text that is wrong or missing. Null in older results."
    )
    review: Review | None = Field(None, description="Set once a person has accepted or corrected the page.")
    diagnostics: dict[str, Any] = {}

    @model_validator(mode="after")
    def _give_blocks_ids(self) -> Self:
        """A reviewed page's blocks keep the ids that its edits refer to."""
        if self.review is None:
            ids = ((block, f"p{self.page}-b{number}") for number, block in enumerate(self.blocks, 1))
            self.blocks = [block if block.id == own else block.model_copy(update={"id": own}) for block, own in ids]
        return self

    @property
    def flagged(self) -> bool:
        return self.status not in ("ok", "blank")

    @property
    def markdown(self) -> str:
        """The page's part of `document.md`, without links to figures."""
        from pagefleet.exports.markdown import page_markdown

        return page_markdown(self)


def risk_of(page: PageResult) -> float:
    """What every worst-first list sorts by. A page that was stored without a `risk` gets a guess from its status."""
    return RISK_BY_STATUS[page.status] if page.risk is None else page.risk


def status_rank(page: PageResult) -> int:
    """Higher is better. `blank` ranks the same as `ok`."""
    return min(WORST_FIRST.index(page.status), WORST_FIRST.index("ok"))


class Summary(OpenModel):
    pages: dict[str, int] = Field(description="How many pages have each status.")
    flagged_pages: list[int]
    reasons: dict[str, list[int]] = Field(description="The pages that each reason code applies to.")
    tokens: int
    seconds: float = Field(description="The pages' reading times, added up.")


class DocumentResult(OpenModel):
    schema_version: int = SCHEMA_VERSION
    name: str
    source: str | None = Field(description="The file's s3:// or file:// address; null for an upload.")
    sha256: str | None
    page_count: int | None
    job_id: str
    metadata: dict[str, str] = Field({}, description="The caller's own pairs, from the option of that name.")
    revision: int = 1
    reused_from: str | None = Field(None, description="The earlier job whose result for the same file was reused.")
    files: list[str]
    settings: Settings
    status: DocumentStatus
    error: Reason | None
    export_errors: dict[str, Reason] = Field({}, description="By format: why it is not among the files.")
    export_notes: dict[str, Reason] = Field({}, description="By format: what it lacks.")
    summary: Summary
    pages: list[PageResult]
    _folder: Path | None = PrivateAttr(default=None)

    @property
    def folder(self) -> Path | None:
        """Where `read` put its `files`. None if it wrote nothing, as without `out`. It is not stored."""
        return self._folder

    @property
    def text(self) -> str:
        """What `document.txt` holds: a form feed separates the pages."""
        from pagefleet.exports.plain import text_parts

        return "".join(text_parts(self.pages))

    @property
    def markdown(self) -> str:
        """What `document.md` holds."""
        from pagefleet.exports.plain import markdown_parts

        return "".join(markdown_parts(self.pages, self.files))

    def chunks(self, max_characters: int = DEFAULT_MAX_CHARACTERS) -> list[Chunk]:
        """The text in passages for a search index. No chunk's text is longer than `max_characters`."""
        from pagefleet.exports.chunks import chunks_of

        return list(chunks_of(self, self.pages, max_characters))


def failed_page(number: int, model: str, reason: Reason) -> PageResult:
    return PageResult(page=number, status="failed", reasons=[reason], model=model, risk=1)
