"""An erasure: a search through one owner's jobs, batches and uploads, which deletes what it finds."""

import time
from typing import Literal

from pydantic import BaseModel, Field

from lambdas.model.ids import derived_id
from lambdas.model.job import Job
from pagefleet.schemas.metadata import composed

Stage = Literal["jobs", "rows", "reports", "uploads", "done"]


def reviews_erasure_id(job: Job) -> str:
    return derived_id(job.id, "reviews")


class Erasure(BaseModel):
    id: str
    owner: str
    kind: Literal["document", "batch", "reviews"]
    """With `reviews`, a job of the file has been deleted. The file's reviews go too, unless another job has it."""
    name: str | None = None
    sha256: str | None = None
    batch_id: str | None = None
    requested_at: float = Field(default_factory=lambda: time.time())

    stage: Stage = "jobs"
    cursor: str | None = None
    """Where the stage resumes."""
    deleting: list[str] = []
    """The jobs that were found, and are not erased yet."""
    jobs: int = 0
    rows: int = 0
    uploads: int = 0

    def enter(self, stage: Stage) -> None:
        self.stage, self.cursor = stage, None

    def is_of(self, name: str, sha256: str | None = None) -> bool:
        """Whether that file is the document."""
        return self.sha256 == sha256 if self.name is None else composed(self.name) == composed(name)

    def finds(self, job: Job) -> bool:
        """A file that is sent again after the request is meant to stay."""
        if self.kind == "reviews":
            return self.sha256 == job.sha256
        is_wanted = self.batch_id == job.batch_id if self.kind == "batch" else self.is_of(job.name, job.sha256)
        return is_wanted and job.created <= self.requested_at
