"""The contract between the Lambdas and a worker: one page out, one receipt back."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.results import PageResult, PageStatus, Settings

WORKER_CONFIG_VARIABLE, IMAGE_VARIABLE = "PAGEFLEET_WORKER", "PAGEFLEET_IMAGE"
# A folder that outlives the worker, for vLLM's compile caches.
CACHE_VARIABLE = "PAGEFLEET_CACHE"
# RunPod's own limit on a cold start is 7 minutes, and vLLM has been reported to need 12.
BOOT_LIMIT_VARIABLE, BOOT_LIMIT_SECONDS = "RUNPOD_INIT_TIMEOUT", 900
# A worker's URLs are signed with these, so what it has written once cannot be changed after it was checked.
PUT_HEADERS = {"content-type": "application/json", "if-none-match": "*"}


class WorkerErrorCode(StrEnum):
    FLEET_TROUBLE = "fleet_trouble"
    """The model server or S3 is out of reach. It uses up none of the page's attempts."""
    WRONG_ENGINE = "wrong_engine"
    """A deploy has yet to replace this worker. It counts against neither the page nor the fleet."""
    LOCK_TIMEOUT = "lock_timeout"
    """The page waited too long behind pages that are read in isolation. It counts against neither."""
    SERVER_DIED = "server_died"
    """Any of the pages that the server held may have crashed it, so this is treated as a worker's crash."""
    INVALID_TASK = "invalid_task"


# The first release's workers told these two apart from other trouble only by their wording.
_FIRST_RELEASE_ERRORS = {
    "fleet_trouble: this worker runs another engine": WorkerErrorCode.WRONG_ENGINE,
    "fleet_trouble: the page's turn did not come": WorkerErrorCode.LOCK_TIMEOUT,
}


@dataclass(frozen=True)
class WorkerError:
    """Why a worker wrote no result. RunPod keeps a job's error as one string, so it travels as `code: message`."""

    code: WorkerErrorCode
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def parse(cls, error: str) -> Self | None:
        """None for any other error, such as RunPod's own or a traceback."""
        code, _, message = error.partition(": ")
        code = next((new for old, new in _FIRST_RELEASE_ERRORS.items() if error.startswith(old)), code)
        return cls(WorkerErrorCode(code), message) if code in list(WorkerErrorCode) else None


class PageTask(OpenModel):
    """A RunPod job's input. The URLs are all the access that a worker has."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    version: Literal[1] = 1
    job_id: str
    page: int = Field(ge=1)
    settings: Settings
    page_url: str = Field(repr=False)
    result_url: str = Field(repr=False)
    isolation_url: str | None = Field(None, repr=False, alias="turn_url")
    """If given, the page is read with no other beside it, and an empty object is put here when that begins."""


class PageTasks(OpenModel):
    """The input of a RunPod job of several pages. Each one's result is put without waiting for the others."""

    version: Literal[1] = 1
    pages: list[PageTask] = Field(min_length=1)


class StoredPage(BaseModel):
    """What is put at a task's `result_url`."""

    version: Literal[1] = 1
    job_id: str
    result: PageResult


class Receipt(BaseModel):
    """A RunPod job's output. It is small because RunPod loses large ones."""

    page: int
    status: PageStatus


@dataclass(frozen=True)
class Deadlines:
    """A page's time limits in seconds. Each outlasts the one before, so the most specific one fires first."""

    page: int

    @property
    def lock_wait(self) -> int:
        """The wait for pages that are read in isolation. RunPod stops a worker whose job outlasts `execution`."""
        return self.page + 60

    @property
    def execution(self) -> int:
        # The page's clock stops while it waits for the lock or a process, and does not cover the two transfers.
        return self.lock_wait + self.page + 540

    @property
    def ttl(self) -> int:
        # Waits of 40 minutes for a GPU have been reported.
        return self.execution + 3600

    @property
    def urls(self) -> int:
        return self.ttl + 300
