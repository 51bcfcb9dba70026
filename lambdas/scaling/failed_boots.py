"""Telling a boot that failed from one that RunPod ended for a reason of its own."""

from lambdas.scaling.circuit_breaker import MOST_FAILED_BOOTS
from lambdas.scaling.state import BootHistory, FleetSnapshot
from pagefleet.schemas.worker import BOOT_LIMIT_SECONDS

# Pulls of 4 minutes were recorded, and once 14 minutes passed before the first container.
_LONGEST_PULL_SECONDS = 1800
_SPARE_WORKERS = 2  # RunPod may start so many beyond the demand.


def failed_boots(
    history: BootHistory, before: FleetSnapshot, snapshot: FleetSnapshot, workers_needed: int, waiting_since: float
) -> int:
    """How many boots failed between two snapshots, if pages waited all that time and none was read.

    It adds what it saw to `history`.
    """
    _count_starts(history, before, snapshot)
    if _starts_lead_nowhere(history, snapshot, workers_needed):
        return MOST_FAILED_BOOTS
    # RunPod stops the workers that demand no longer calls for, so only a missing one can have failed.
    missing = workers_needed - len(before.booting.keys() & snapshot.booting.keys())
    if missing <= 0:
        return 0
    is_replacing = before.is_releasing or snapshot.release > before.release
    gone = {start for start, at in before.booting.items() if at and start not in snapshot.booting}
    ended = set() if is_replacing else _ids(gone) - set(snapshot.throttled)
    newly_unhealthy = _ids(set(snapshot.unhealthy) - set(before.unhealthy))
    failed_before, history.failed_workers = history.failed_workers, history.failed_workers | ended | newly_unhealthy
    # One bad host may fail again and again while the others are still on their way, and that counts once.
    if snapshot.initializing or _ids(set(snapshot.booting)) - history.failed_workers:
        ended, newly_unhealthy = ended - failed_before, newly_unhealthy - failed_before
    return max(
        len(newly_unhealthy), min(len(ended | newly_unhealthy), missing), _none_is_coming(snapshot, waiting_since)
    )


def _count_starts(history: BootHistory, before: FleetSnapshot, snapshot: FleetSnapshot) -> None:
    restarted = {worker for worker, at in snapshot.started_at.items() if before.started_at.get(worker, at) != at}
    if started := restarted | _ids(snapshot.booting.keys() - before.booting.keys()):
        history.starts += len(started)
        history.first_start_at = history.first_start_at or snapshot.at


def _starts_lead_nowhere(history: BootHistory, snapshot: FleetSnapshot, workers_needed: int) -> bool:
    """For a crash loop that looks, at each snapshot, like scaling down or like GPUs being taken away."""
    has_had_time = snapshot.at - (history.first_start_at or snapshot.at) > 2 * BOOT_LIMIT_SECONDS
    return has_had_time and history.starts >= workers_needed + _SPARE_WORKERS + MOST_FAILED_BOOTS


def _ids(starts: set[str]) -> set[str]:
    return {start.rpartition(" ")[0] for start in starts}


def _none_is_coming(snapshot: FleetSnapshot, waiting_since: float) -> bool:
    if snapshot.unready_since is None:
        return False
    # One that crashes over and over may keep its name and its start.
    all_are_unhealthy = not (snapshot.initializing or snapshot.throttled)
    return all_are_unhealthy or snapshot.at - max(snapshot.unready_since, waiting_since) > _LONGEST_PULL_SECONDS
