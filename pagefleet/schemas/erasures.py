"""`/v1/erasures`: its request and its reply, shared by the server and the client."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.jobs import Sha256
from pagefleet.schemas.validation import StrictModel


class ErasureRequest(StrictModel):
    name: str | None = Field(None, min_length=1, max_length=1024, description="A job's whole name.")
    sha256: Sha256 | None = None

    @model_validator(mode="after")
    def _check_name_or_hash(self) -> Self:
        if (self.name is None) == (self.sha256 is None):
            raise ValueError("give either the document's `name` or its `sha256`")
        return self


class ErasureView(OpenModel):
    id: str
    status: Literal["running", "done"]
    requested_at: datetime
    jobs: int = Field(description="How many jobs have been found and deleted.")
    rows: int = Field(description="How many rows have been removed from batches' ledgers and reports.")
    uploads: int = Field(description="How many files of the Mistral-compatible API have been deleted.")
