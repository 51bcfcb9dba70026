"""How fast the workers read a batch's sample, and what limited them. It is worked out from the pages' diagnostics."""

import statistics
from typing import Annotated

from pydantic import BaseModel, Field

from pagefleet.config import FleetConfig
from pagefleet.schemas.batches import Speed

_Amount = Annotated[float, Field(ge=0, le=1e10)]
_MOST_WORKERS, _MOST_SPANS = 200, 10
# Shares of `pages_per_worker`, and of vLLM's KV cache. They are reasoned, and have not been tried on a GPU.
_FULL_WORKER, _FULL_SERVER = 0.7, 0.75
_FULL_CACHE, _ROOMY_CACHE = 0.9, 0.5


class ServerGauges(BaseModel):
    running: _Amount
    waiting: _Amount = 0
    cache_use: _Amount | None = None


class PageTiming(BaseModel):
    """They come from someone else's machine, so each has bounds."""

    worker_id: str = Field(max_length=100)
    finished_at: _Amount
    seconds: _Amount
    worker_boot_seconds: _Amount | None = None
    server_load: ServerGauges | None = None
    device: str | None = None


class WorkerTime(BaseModel):
    boot_seconds: float | None = None
    spans: list[tuple[float, float]] = []
    """When it was reading any page."""

    def add(self, start: float, end: float) -> None:
        apart = [span for span in self.spans if span[1] < start or span[0] > end]
        joined = [(start, end), *(span for span in self.spans if span not in apart)]
        self.spans = sorted([*apart, (min(span[0] for span in joined), max(span[1] for span in joined))])
        if len(self.spans) > _MOST_SPANS:  # The shortest gap is counted as work, which errs towards a slower speed.
            index = min(range(_MOST_SPANS), key=lambda index: self.spans[index + 1][0] - self.spans[index][1])
            self.spans[index : index + 2] = [(self.spans[index][0], self.spans[index + 1][1])]


class Timings(BaseModel):
    """Sums over the pages, so that its size is bounded."""

    workers: dict[str, WorkerTime] = {}
    pages: int = 0
    page_seconds: float = 0
    pages_on_a_cpu: int = 0
    pages_with_gauges: int = 0
    requests_at_server: float = 0
    most_cache_use: float | None = None

    def add(self, page: PageTiming) -> None:
        if page.worker_id not in self.workers and len(self.workers) == _MOST_WORKERS:
            return
        worker = self.workers.setdefault(page.worker_id, WorkerTime(boot_seconds=page.worker_boot_seconds))
        worker.add(round(page.finished_at - page.seconds, 3), page.finished_at)
        self.pages, self.page_seconds = self.pages + 1, self.page_seconds + page.seconds
        self.pages_on_a_cpu += page.device == "cpu"
        if gauges := page.server_load:
            self.pages_with_gauges += 1
            self.requests_at_server += gauges.running + gauges.waiting
            if gauges.cache_use is not None:
                self.most_cache_use = max(self.most_cache_use or 0, gauges.cache_use)

    @property
    def busy_seconds(self) -> float:
        return sum(end - start for worker in self.workers.values() for start, end in worker.spans)


def measured_speed(timings: Timings, fleet: FleetConfig, verify: str | None) -> Speed | None:
    if not timings.busy_seconds:
        return None
    boots = [worker.boot_seconds for worker in timings.workers.values() if worker.boot_seconds is not None]
    limit, advice = _limit(timings, fleet, verify)
    return Speed(
        workers=len(timings.workers),
        pages_per_second=round(timings.pages / timings.busy_seconds, 4),
        boot_seconds=statistics.median(boots) if boots else None,
        limit=limit,
        advice=advice,
    )


def _limit(timings: Timings, fleet: FleetConfig, verify: str | None) -> tuple[str, str]:
    slots, held = fleet.pages_per_worker, timings.page_seconds / timings.busy_seconds
    if held < _FULL_WORKER * slots:
        return "pages", (
            f"A worker had {held:.1f} pages at a time, of the {slots} that it can read, so the whole batch should be "
            "faster and cheaper. Take a larger sample. If that does not fill the workers, raise lambda_concurrency."
        )
    if 2 * timings.pages_on_a_cpu > timings.pages:
        return "cpu", "The engine ran on the workers' CPUs. Raise max_workers, or set gpus to a pool with more cores."
    if not timings.pages_with_gauges:
        return "unknown", "The engine reports no load. To finish sooner, raise max_workers."
    at_server = timings.requests_at_server / timings.pages_with_gauges
    seen = f"Of a worker's {held:.1f} pages, {at_server:.1f} were at the model server."
    if at_server < _FULL_SERVER * min(held, slots):
        setting = 'Set verify = "quick", or set' if verify in ("auto", "full") else "Set"
        return "cpu", f"{seen} The others were being rendered or checked. {setting} gpus to a pool with more cores."
    if (cache := timings.most_cache_use) is not None and cache >= _FULL_CACHE:
        return "gpu", f"{seen} Its KV cache filled up. Lower pages_per_worker, or set gpus to a pool with more memory."
    if cache is not None and cache < _ROOMY_CACHE:
        return (
            "gpu",
            f"{seen} Its KV cache was at most {cache:.0%} full, so try pages_per_worker = {slots * 3 // 2 + 1}.",
        )
    return "gpu", f"{seen} To finish sooner, raise max_workers or set gpus to a faster pool."
