"""Telling warm workers from booting ones, which RunPod's own states cannot."""

import statistics
from collections.abc import Sequence

from lambdas.scaling.state import Sighting, WorkerReport
from pagefleet.config import FleetConfig
from pagefleet.runpod_api import ListedWorker
from pagefleet.tasks import BOOT_LIMIT_SECONDS

_LONGEST_PULL_SECONDS = 1800


def sight(
    fleet: FleetConfig, before: Sighting, listed: Sequence[ListedWorker], reports: Sequence[WorkerReport], now: float
) -> Sighting:
    results = {report.id: report.result_at for report in reports}
    seen = Sighting(at=now, last_result_at=max([before.last_result_at, *results.values()]))
    for worker in listed:
        started = worker.started_at.timestamp() if worker.started_at else 0
        has_read = results.get(worker.id, -1) >= started
        # IDLE is also the state of one that was scaled down, so it counts only within its idle time.
        is_up = worker.status == "RUNNING" or now - results.get(worker.id, 0) < (fleet.idle_seconds or 0)
        if has_read and is_up and worker.status in ("RUNNING", "IDLE"):
            seen.warm += 1
        elif worker.status in ("RUNNING", "INITIALIZING"):
            start = f"{worker.id} {started:.0f}"
            seen.booting[start] = before.booting.get(start, now)
            seen.stuck += worker.status == "INITIALIZING" and now - seen.booting[start] > _LONGEST_PULL_SECONDS
            seen.overdue += worker.status == "RUNNING" and 0 < started < now - BOOT_LIMIT_SECONDS
        elif worker.status == "UNHEALTHY":
            seen.unhealthy.append(f"{worker.id} {started:.0f}")
        elif worker.status == "THROTTLED":
            seen.without_gpu += 1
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


def failed_boots(before: Sighting, seen: Sighting) -> int:
    """How many boots have failed between two sightings, if pages waited all that time and none was read."""
    # A worker also leaves in mid-boot when a deploy replaces it, or when its GPU is taken.
    has_other_cause = seen.without_gpu or before.is_releasing or seen.release > before.release
    gone = (
        set()
        if has_other_cause
        else {start for start in before.booting if not start.endswith(" 0")} - set(seen.booting)
    )
    newly_unhealthy = set(seen.unhealthy) - set(before.unhealthy)
    # One that crashes over and over may keep its name and its start.
    none_is_coming = bool(seen.unhealthy or seen.stuck) and seen.started == seen.stuck
    return max(len(gone | newly_unhealthy), none_is_coming)
