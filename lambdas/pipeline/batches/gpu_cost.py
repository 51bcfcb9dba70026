"""How long a fleet takes over a batch, and what its GPUs cost. Each worker boots once, and they share the work."""

import math
from dataclasses import dataclass

from pagefleet.config import FleetConfig


@dataclass(frozen=True)
class GpuCost:
    fleet: FleetConfig
    pages: float
    boot_seconds: float

    @property
    def workers(self) -> int:
        return min(self.fleet.max_workers, math.ceil(self.pages / self.fleet.pages_per_worker))

    def seconds(self, work_seconds: float) -> int:
        """`work_seconds` is how long one worker would take over all the pages."""
        return round(self.boot_seconds + work_seconds / self.workers) if self.workers else 0

    def usd(self, work_seconds: float) -> float:
        return round((work_seconds + self.workers * self.boot_seconds) * self.fleet.usd_per_second, 2)
