"""What `pagefleet review` asks a deployment for, apart from jobs and their pages."""

from pydantic import Field

from pagefleet.schemas.base import OpenModel


class KeyView(OpenModel):
    name: str = Field(description="Keys with the same name share their jobs.")
    role: str
    rights: list[str] = Field(description="Some of watch, read, review, control, submit and delete.")


class ScanView(OpenModel):
    url: str = Field(description="A short-lived URL of the file that the job read.")
    sha256: str
