"""`GET /v1/fleets`: its reply, shared by the server and the client."""

from datetime import datetime

from pydantic import Field

from pagefleet.schemas.base import OpenModel
from pagefleet.schemas.reasons import Reason


class ServerLoad(OpenModel):
    worker_id: str
    reported_at: datetime
    cache_use: float | None = Field(description="The share of the model server's cache that is in use.")
    running: float | None
    waiting: float | None


class FleetView(OpenModel):
    model: str
    backlog: int = Field(description="Pages in our queues, as SQS estimates them.")
    in_flight: int = Field(description="Pages at RunPod.")
    warm: int
    booting: int
    workers_seen_at: datetime | None
    ceiling: int = Field(description="The most workers that RunPod was last allowed.")
    max_workers: int
    configured_window: int | None
    served_window: int | None = Field(description="Null until a worker of the current configuration has reported.")
    servers: list[ServerLoad]
    limit: Reason


class FleetList(OpenModel):
    fleets: list[FleetView]
