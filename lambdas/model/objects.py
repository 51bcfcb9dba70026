"""Objects in S3, and the keys of the working files."""

from datetime import datetime

from pydantic import BaseModel, Field

from lambdas.model.ids import derived_id
from pagefleet.cloud.names import ISOLATION_MARKERS, MISTRAL_FILES, PAGES, PASSWORDS, READINGS, UPLOADS


class S3Object(BaseModel):
    """One version of one object."""

    bucket: str
    key: str
    etag: str
    size: int
    modified: str
    metadata: dict[str, str] = Field({}, exclude=True)
    is_archived: bool = Field(False, exclude=True)

    @property
    def uri(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def modified_at(self) -> float:
        return datetime.fromisoformat(self.modified).timestamp()

    def is_same_version(self, other: "S3Object") -> bool:
        """Putting the same bytes again makes no new version."""
        return (self.etag, self.size) == (other.etag, other.size)


def upload_key(job_id: str) -> str:
    return UPLOADS + job_id


def mistral_files_prefix(owner: str) -> str:
    return f"{MISTRAL_FILES}{derived_id(owner)}/"


def page_key(job_id: str, number: int) -> str:
    return f"{PAGES}{job_id}/{number}"


def password_key(job_id: str) -> str:
    return PASSWORDS + job_id


def reading_key(job_id: str, number: int, submission: int) -> str:
    """A reading is the result of one attempt at one page."""
    return f"{READINGS}{job_id}/{number}/{submission}.json"


def text_layer_key(job_id: str, number: int) -> str:
    """The reading of a page that was taken from the PDF's text layer."""
    return reading_key(job_id, number, submission=0)


def isolation_marker_key(job_id: str, number: int, submission: int) -> str:
    """A worker puts an empty object here when it begins to read the page in isolation."""
    return f"{ISOLATION_MARKERS}{job_id}/{number}/{submission}"


def parse_reading_key(key: str) -> tuple[str, int]:
    job_id, number, _ = key.removeprefix(READINGS).split("/")
    return job_id, int(number)
