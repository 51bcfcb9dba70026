"""What dispatch remembers of a model's fleet from one pass to the next. Times are seconds since the epoch."""

from typing import Literal

from pydantic import BaseModel

from pagefleet.schemas.reasons import Reason


class WorkerReport(BaseModel):
    """What a worker's results have told of it."""

    id: str
    result_at: float
    pages: int = 0
    seconds: float = 0
    boot_seconds: float | None = None
    load: dict[str, float] = {}


class FleetSnapshot(BaseModel):
    """RunPod's list of workers, read together with their reports."""

    at: float = 0
    warm: int = 0
    booting: dict[str, float] = {}
    """When each container started. A key names one start, since RunPod starts one id again and again."""
    started_at: dict[str, int] = {}
    """By worker, whatever its status. A container that came and went between two looks still changes it."""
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
    # Until workers have reported: a cold start of vLLM, and a page of surya's among 32.
    boot_seconds: float = 200
    round_seconds: float = 19
    is_measured: bool = False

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


class FleetState(BaseModel):
    version: Literal[1] = 1
    ceiling: int = 1
    ceiling_confirmed_at: float = 0
    """0 while RunPod may hold another value."""
    sighting: FleetSnapshot = FleetSnapshot()
    saturation: Saturation | None = None
    limit: Reason | None = None

    management_calls: list[float] = []
    management_after: float = 0
    management_trouble: str | None = None
    refused_ceiling: int | None = None
    refused_at: float = 0
    submit_after: float = 0
    refusals: int = 0
    trouble: str | None = None

    failed_boots: int = 0
    boots: BootHistory = BootHistory()
    fewest_in_flight: int = 0
    """Since the sighting."""
    pause: Pause | None = None
    resumed_at: float = 0
    purged_at: float = 0
    busy_since: float | None = None
    wake_at: float = 0
    passes: int = 0

    metered_at: float = 0
    metered_workers: int = 0
    shares: dict[str, int] = {}
    """Whose pages were last at RunPod, by batch."""
    gathering_since: float | None = None
    held: Reason | None = None
    """Why pages that wait are not handed over, by our own choice."""
    held_at: float = 0
