"""`GET /v1/fleets`: its reply, shared by the server and the client."""

from datetime import datetime

from pydantic import Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.reasons import Reason


class ServerLoad(OpenModel):
    worker_id: str
    reported_at: datetime
    cache_use: float | None = Field(description="The share of the model server's KV cache that is in use.")
    running: float | None
    waiting: float | None


class FleetView(OpenModel):
    model: str
    backlog: int = Field(description="Pages waiting in SQS, by its approximate count.")
    in_flight: int = Field(description="Pages submitted to RunPod and not yet finished.")
    warm: int
    booting: int
    workers_seen_at: datetime | None
    ceiling: int = Field(description="The worker limit that was last set at RunPod.")
    max_workers: int
    configured_window: int | None = Field(description="The context length in the configuration.")
    served_window: int | None = Field(
        description="The model server's context length. Null until a worker with the current configuration reports it."
    )
    servers: list[ServerLoad]
    limit: Reason = Field(description="What limits the number of workers now.")
    bottleneck: Reason | None = Field(
        None, description="The stage that limits the pages a second, and the setting to raise. Null if none does."
    )


class FleetList(OpenModel):
    fleets: list[FleetView]
