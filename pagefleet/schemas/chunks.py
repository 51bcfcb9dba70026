"""The schema of a chunk: a line of `document.chunks.jsonl`, and an item of `DocumentResult.chunks()`."""

from pydantic import Field

from pagefleet.schemas.base import Box, OpenModel

# About 500 tokens of English, which most embedding models take whole.
DEFAULT_MAX_CHARACTERS = 2000


class ChunkSource(OpenModel):
    page: int
    block_id: str | None = Field(description="Null if the engine gave the page's text without blocks.")
    bbox: Box | None


class Chunk(OpenModel):
    """A passage of a document for a search index, with what is needed to cite it."""

    schema_version: int = 1
    id: str = Field(description="The job's id and the chunk's position in the document.")
    name: str = Field(description="The document's name.")
    metadata: dict[str, str] = Field({}, description="The document's metadata.")
    text: str
    headings: list[str] = Field(description="The headings that the text is under, outermost first.")
    flagged: bool = Field(description="Whether any of the text is from a flagged page.")
    sources: list[ChunkSource]
    margins: list[str] = Field(description="The headers and footers of the pages that begin in this chunk.")
