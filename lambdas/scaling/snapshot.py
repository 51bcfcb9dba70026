"""Telling warm workers from booting ones, which RunPod's own states cannot."""

import statistics
from collections.abc import Sequence

from lambdas.scaling.state import FleetSnapshot, WorkerReport
from pagefleet.cloud.runpod import ListedWorker
from pagefleet.config import FleetConfig
from pagefleet.schemas.worker import BOOT_LIMIT_SECONDS


def sight(
    fleet: FleetConfig,
    before: FleetSnapshot,
    listed: Sequence[ListedWorker],
    reports: Sequence[WorkerReport],
    now: float,
) -> FleetSnapshot:
    results = {report.id: report.result_at for report in reports}
    seen = FleetSnapshot(at=now, last_result_at=max([before.last_result_at, *results.values()]))
    for worker in listed:
        # In whole seconds, as the time of a result is.
        started = int(worker.started_at.timestamp()) if worker.started_at else 0
        seen.started_at[worker.id] = started
        start, has_read = f"{worker.id} {started}", results.get(worker.id, -1) >= started
        # IDLE is mostly a spare with no container. Within its idle timeout a worker is still up, and billed.
        is_kept_up = worker.status == "IDLE" and now - results.get(worker.id, 0) < (fleet.idle_seconds or 0)
        if has_read and (worker.status == "RUNNING" or is_kept_up):
            seen.warm += 1
        elif worker.status == "RUNNING":
            seen.booting[start] = started
            seen.overdue += 0 < started < now - BOOT_LIMIT_SECONDS
        elif worker.status == "IDLE":
            seen.idle += 1
        elif worker.status == "INITIALIZING":
            seen.initializing += 1
        elif worker.status == "UNHEALTHY":
            seen.unhealthy.append(start)
        elif worker.status == "THROTTLED":
            seen.throttled.append(worker.id)
    if (seen.initializing or seen.unhealthy) and not (seen.started or seen.idle):
        seen.unready_since = before.unready_since or now
    seen.release = max([before.release, *(worker.version or 0 for worker in listed)])
    seen.is_releasing = any(worker.is_stale for worker in listed)
    boots = [report.boot_seconds for report in reports if report.boot_seconds]
    seen.boot_seconds = statistics.median(boots) if boots else before.boot_seconds
    seen.round_seconds = _round_seconds(fleet, before.round_seconds, reports)
    seen.is_measured = before.is_measured or seen.round_seconds != before.round_seconds
    return seen


def _round_seconds(fleet: FleetConfig, estimate: float, reports: Sequence[WorkerReport]) -> float:
    """The first pages back are the short ones, so the mean waits for a worker's worth of them."""
    pages = sum(report.pages for report in reports)
    if pages < fleet.pages_held:
        return estimate
    return max(0.1, sum(report.seconds for report in reports) / pages)
