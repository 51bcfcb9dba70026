"""Telling warm workers from booting ones, which RunPod's own states cannot."""

import statistics
from collections.abc import Sequence

from lambdas.scaling.state import FleetSnapshot, WorkerReport
from pagefleet.cloud.runpod import ListedWorker
from pagefleet.config import FleetConfig
from pagefleet.schemas.worker import BOOT_LIMIT_SECONDS


def take_snapshot(
    fleet: FleetConfig,
    before: FleetSnapshot,
    listed: Sequence[ListedWorker],
    reports: Sequence[WorkerReport],
    now: float,
) -> FleetSnapshot:
    results = {report.id: report.result_at for report in reports}
    snapshot = FleetSnapshot(at=now, last_result_at=max([before.last_result_at, *results.values()]))
    for worker in listed:
        # In whole seconds, as the time of a result is.
        started = int(worker.started_at.timestamp()) if worker.started_at else 0
        snapshot.started_at[worker.id] = started
        start, has_read = f"{worker.id} {started}", results.get(worker.id, -1) >= started
        # IDLE is mostly a spare with no container. Within its idle timeout a worker is still up, and billed.
        is_kept_up = worker.status == "IDLE" and now - results.get(worker.id, 0) < (fleet.idle_seconds or 0)
        if has_read and (worker.status == "RUNNING" or is_kept_up):
            snapshot.warm += 1
        elif worker.status == "RUNNING":
            snapshot.booting[start] = started
            snapshot.overdue += 0 < started < now - BOOT_LIMIT_SECONDS
        elif worker.status == "IDLE":
            snapshot.idle += 1
        elif worker.status == "INITIALIZING":
            snapshot.initializing += 1
        elif worker.status == "UNHEALTHY":
            snapshot.unhealthy.append(start)
        elif worker.status == "THROTTLED":
            snapshot.throttled.append(worker.id)
    if (snapshot.initializing or snapshot.unhealthy) and not (snapshot.started or snapshot.idle):
        snapshot.unready_since = before.unready_since or now
    snapshot.release = max([before.release, *(worker.version or 0 for worker in listed)])
    snapshot.is_releasing = any(worker.is_stale for worker in listed)
    boots = [report.boot_seconds for report in reports if report.boot_seconds]
    snapshot.boot_seconds = statistics.median(boots) if boots else before.boot_seconds
    pages = sum(report.pages for report in reports)
    snapshot.page_latency, snapshot.is_measured = before.page_latency, before.is_measured or pages >= fleet.pages_held
    if pages >= (fleet.pages_held if before.is_measured else 1):
        snapshot.page_latency = max(0.1, sum(report.seconds for report in reports) / pages)
    return snapshot
