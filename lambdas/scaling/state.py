"""What dispatch remembers of a model's fleet from one cycle to the next. Times are seconds since the epoch."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from pagefleet.cloud.stored import StoredModel
from pagefleet.config import FleetConfig, ModelConfig
from pagefleet.schemas.reasons import Reason


class WorkerReport(BaseModel):
    """What a worker's results say about it."""

    id: str
    result_at: float
    pages: int = 0
    seconds: float = 0
    boot_seconds: float | None = None
    load: dict[str, float] = {}


class FleetSnapshot(StoredModel):
    """RunPod's list of workers, read together with their reports."""

    at: float = 0
    warm: int = 0
    booting: dict[str, float] = {}
    """When each container started. A key names one start, since RunPod starts one id again and again."""
    started_at: dict[str, int] = {}
    """By worker, whatever its status. A container that came and went between two snapshots still changes it."""
    overdue: int = 0
    """Running with no result for longer than a boot may take."""
    # These four have no container, and are not billed.
    idle: int = 0
    initializing: int = 0
    throttled: list[str] = []
    unhealthy: list[str] = []
    unready_since: float | None = None
    """Since when workers are initializing or unhealthy, and none is running or could be started."""
    release: int = 0
    is_releasing: bool = False
    last_result_at: float = 0
    boot_seconds: float = 200
    """Until a worker has reported its own, that of a usual cold start of vLLM."""
    page_latency: float | None = Field(default=None, alias="round_seconds")
    """The mean seconds that a page has spent in a worker, beside the others. None until a worker has reported."""
    is_measured: bool = False
    """Whether enough pages are in that mean. The first pages back are the short ones."""

    def expected_page_latency(self, fleet: FleetConfig) -> float:
        """The time in which a worker reads as many pages as it has slots. Until it is measured, it is a setting."""
        return (self.is_measured and self.page_latency) or fleet.seconds_per_page * fleet.pages_per_worker

    @property
    def started(self) -> int:
        """The workers that RunPod bills."""
        return self.warm + len(self.booting)

    @property
    def has_no_gpu(self) -> bool:
        """Some spares are throttled much of the time, which says nothing while another can start."""
        return bool(self.throttled) and not (self.started or self.idle or self.initializing)


class BootHistory(BaseModel):
    """The boots since pages began to wait, or a page was last read, or the model was last paused."""

    failed_workers: set[str] = set()
    starts: int = 0
    first_start_at: float | None = None


class Saturation(BaseModel):
    since: float
    warm: int
    waiting: int
    stays: bool = False


class Pause(BaseModel):
    cause: Literal["boots", "pages"]
    message: str
    since: float
    until: float
    """After this, one worker gets pages on trial."""
    count: int


class FleetState(StoredModel):
    version: Literal[1] = 1
    worker_limit: int = Field(default=1, alias="ceiling")
    """The endpoint's `workers.max` at RunPod."""
    worker_limit_confirmed_at: float = Field(default=0, alias="ceiling_confirmed_at")
    """0 while RunPod may hold another value."""
    snapshot: FleetSnapshot = Field(default=FleetSnapshot(), alias="sighting")
    saturation: Saturation | None = None
    limit: Reason | None = None
    """Why the worker limit is no higher."""

    management_calls: list[float] = []
    management_after: float = 0
    management_trouble: str | None = None
    refused_worker_limit: int | None = Field(default=None, alias="refused_ceiling")
    refused_at: float = 0

    failed_boots: int = 0
    boots: BootHistory = BootHistory()
    fewest_in_flight: int = 0
    """Since the snapshot."""
    pause: Pause | None = None
    resumed_at: float = 0
    purged_at: float = 0
    busy_since: float | None = None
    wake_at: float = 0
    cycles: int = Field(default=0, alias="passes")

    metered_at: float = 0
    metered_workers: int = 0
    pages_since_metered: dict[str, int] = {}
    """By batch, the pages that were at RunPod then or have been submitted since. "" stands for all other work."""
    shares: dict[str, int] = {}
    """The same, when every worker was last needed. These pages pay for the workers that are idle."""
    shares_at: float = 0
    coalescing_since: float | None = Field(default=None, alias="gathering_since")
    held: Reason | None = None
    """Why pages that wait are not submitted, by our own choice."""
    held_at: float = 0


class Refusal(BaseModel):
    """The last time that RunPod refused a submission."""

    version: Literal[1] = 1
    at: float
    until: float
    """Nothing is submitted before this."""
    cause: str
    status: int | None
    cycles: int
    """How many cycles in a row have had every page refused."""


@dataclass(frozen=True)
class FleetSignals:
    """What the other functions and the operator have recorded for dispatch."""

    failing: frozenset[str] = frozenset()
    """The pages (JOB/NUMBER) and documents (JOB) that have failed since a page was last read."""
    failed_at: float = 0
    failure_code: str = ""
    read_at: float = 0
    reported_at: float = 0
    resumed_at: float = 0
    interactive_at: float = 0
    """When pages were last queued that must not wait for coalescing."""
    refusal: Refusal | None = None


@dataclass(frozen=True)
class FleetRecord:
    state: FleetState
    signals: FleetSignals
    context_length: int | None
    context_length_config: str | None

    def served_context_length(self, model: ModelConfig) -> int | None:
        """Only a worker of the current configuration speaks for the model."""
        return self.context_length if self.context_length_config == model.config_id else None
