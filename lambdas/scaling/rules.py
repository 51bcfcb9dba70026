"""An endpoint's worker limit, as a pure function of counts."""

import math
from dataclasses import dataclass

from pagefleet.config import FleetConfig
from pagefleet.schemas.reasons import Reason

IDLE = Reason(code="idle", message="No page is waiting.")


@dataclass(frozen=True)
class Counts:
    unfinished: int
    """Pages at RunPod and in our queues."""
    warm: int
    started: int
    """Warm or booting, as far as we asked for them."""
    boot_seconds: float
    page_latency: float
    stays_saturated: bool
    head_start: float = 0
    """The seconds that the booting workers will have worked, together, when one that starts now is ready."""


@dataclass(frozen=True)
class Plan:
    worker_limit: int
    limit: Reason
    """Why the worker limit is no higher."""


def workers_for(pages: float, fleet: FleetConfig) -> int:
    return math.ceil(pages / fleet.pages_per_worker)


def plan(fleet: FleetConfig, counts: Counts) -> Plan:
    boots, limit = _useful_boots(fleet, counts)
    if counts.warm + min(boots, fleet.max_parallel_boots) >= fleet.max_workers and boots:
        limit = Reason(code="max_workers", message=f"{limit.message} max_workers allows {fleet.max_workers} in all.")
    elif boots > fleet.max_parallel_boots:
        allowed = f"{counts.warm} warm + {fleet.max_parallel_boots} = {counts.warm + fleet.max_parallel_boots}"
        limit = Reason(code="max_parallel_boots", message=f"{limit.message} max_parallel_boots allows {allowed}.")
    # Under a lower worker limit RunPod may remove a busy worker, and at 0 it refuses every job.
    wanted = max(counts.warm + min(boots, fleet.max_parallel_boots), counts.started, 1)
    return Plan(min(wanted, fleet.max_workers), limit)


def _useful_boots(fleet: FleetConfig, counts: Counts) -> tuple[int, Reason]:
    """Measured demand may get several workers. A prediction gets one."""
    pages, slots = counts.unfinished, fleet.pages_per_worker
    if not pages:
        return 0, IDLE
    if not counts.warm:
        boots = workers_for(pages, fleet)
        return boots, Reason(code="demand", message=f"{pages} pages / {slots} a worker call for {boots}.")
    taken = math.floor(counts.warm * slots * (1 + counts.boot_seconds / counts.page_latency))
    sums = (
        f"{counts.warm} warm x {slots} slots x (1 + {counts.boot_seconds:.0f} s a boot / {counts.page_latency:.1f} s "
        f"a page) = {taken} pages are taken before a new worker is ready, of {pages} unfinished."
    )
    # Hosts get the image at different times, so the first worker is often warm while others are well into their boots.
    if read_by_booting := math.floor(slots * counts.head_start / counts.page_latency):
        taken, sums = taken + read_by_booting, f"{sums} Those now booting read {read_by_booting} more by then."
    if pages > taken:
        boots = workers_for(pages - taken, fleet)
        return boots, Reason(code="demand", message=f"{sums} The rest call for {boots} more.")
    if counts.stays_saturated:
        return 1, Reason(code="saturated", message=f"{sums} Pages keep arriving, which calls for 1 more.")
    return 0, Reason(code="boot_would_be_useless", message=f"{sums} Another would find no work.")


def most_in_flight(fleet: FleetConfig, worker_limit: int) -> int:
    """Twice the slots, so that a worker that finishes a page finds the next one waiting."""
    return 2 * worker_limit * fleet.pages_per_worker


def still_waiting_after_a_boot(waiting_then: int, waiting_now: int, seconds: float, boot_seconds: float) -> bool:
    """Whether, at the rate that the queue has shrunk, some of it is left when a new worker arrives."""
    return waiting_now > (waiting_then - waiting_now) / seconds * boot_seconds
