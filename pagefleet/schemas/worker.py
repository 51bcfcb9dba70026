"""The contract between the Lambdas and a worker: one page out, one receipt back."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, Field

from pagefleet.config import Config, ModelConfig
from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.results import PageResult, PageStatus, Settings

WORKER_CONFIG_VARIABLE, IMAGE_VARIABLE = "PAGEFLEET_WORKER", "PAGEFLEET_IMAGE"
# A folder that outlives the worker, for vLLM's compile caches.
CACHE_VARIABLE = "PAGEFLEET_CACHE"
# RunPod's own limit on a cold start is 7 minutes, and vLLM has been reported to need 12.
BOOT_LIMIT_VARIABLE, BOOT_LIMIT_SECONDS = "RUNPOD_INIT_TIMEOUT", 900
# A worker's URLs are signed with these, so what it has written once cannot be changed after it was checked.
PUT_HEADERS = {"content-type": "application/json", "if-none-match": "*"}
# A job that fails with this code says nothing against its page, and uses up none of its attempts.
FLEET_TROUBLE = "fleet_trouble"
# The same, from a worker that a deploy has yet to replace. It says nothing against the fleet either.
OTHER_ENGINE = f"{FLEET_TROUBLE}: this worker runs another engine"
# Nor does this: the page waited too long behind others that are read alone.
NO_TURN = f"{FLEET_TROUBLE}: the page's turn did not come"
# Any of the pages that the server held may have killed it, so the sweep takes this as it takes a worker's death.
SERVER_DIED = "server_died"


class WorkerConfig(BaseModel):
    """What an endpoint's workers find in their environment."""

    version: Literal[1] = 1
    name: str
    model: ModelConfig
    general_ctx: int | None = None
    """Only for the log: the model's own `ctx` is already settled."""

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        return cls(name=name, model=config.model_named(name).for_worker(), general_ctx=config.ctx)


class PageTask(OpenModel):
    """A RunPod job's input. The URLs are all the access that a worker has."""

    version: Literal[1] = 1
    job_id: str
    page: int = Field(ge=1)
    settings: Settings
    page_url: str = Field(repr=False)
    result_url: str = Field(repr=False)
    turn_url: str | None = Field(None, repr=False)
    """If given, the page is read with no other beside it, and an empty object is put here when that begins."""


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
    """A page's time limits in seconds. Each outlasts the one before, so the most telling one fires first."""

    page: int

    @property
    def turn(self) -> int:
        """The wait for pages that are read alone. RunPod stops a worker whose job outlasts `execution`."""
        return self.page + 60

    @property
    def execution(self) -> int:
        # The page's clock stops while it waits for its turn or a process, and does not cover the two transfers.
        return self.turn + self.page + 540

    @property
    def ttl(self) -> int:
        # Waits of 40 minutes for a GPU have been reported.
        return self.execution + 3600

    @property
    def urls(self) -> int:
        return self.ttl + 300
