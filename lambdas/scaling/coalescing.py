"""`gather_seconds`: low-priority pages wait for others, so that many share one cold start."""

import math

from lambdas.scaling.state import FleetSignals, FleetState
from pagefleet.config import FleetConfig

# A worker is worth its boot if it then reads for this many times as long.
_BOOTS_OF_WORK = 5


def is_coalescing(
    fleet: FleetConfig, state: FleetState, signals: FleetSignals, in_flight: int, waiting: int, now: float
) -> bool:
    """It also sets and clears `state.coalescing_since`."""
    is_cold = not (in_flight or state.snapshot.started)
    may_coalesce = fleet.gather_seconds > 0 and is_cold and waiting < fleet.slots
    # SQS's count lags, so the wait starts only once pages show.
    state.coalescing_since = (state.coalescing_since or now) if may_coalesce and waiting else None
    has_interactive_work = signals.interactive_at > signals.reported_at
    is_due = now - (state.coalescing_since or now) >= fleet.gather_seconds
    return may_coalesce and not (has_interactive_work or is_due)


def most_workers(fleet: FleetConfig, state: FleetState, signals: FleetSignals, pages: int, now: float) -> int:
    """Coalesced pages get only the workers that are worth their boots, until they have taken longer than planned."""
    snapshot, since = state.snapshot, state.busy_since or now
    planned_seconds = min(fleet.gather_seconds, _BOOTS_OF_WORK * snapshot.boot_seconds)
    has_interactive_work = signals.interactive_at > min(since, signals.reported_at)
    if not planned_seconds or has_interactive_work or now - since > snapshot.boot_seconds + planned_seconds:
        return fleet.max_workers
    seconds = pages / fleet.pages_per_worker * snapshot.expected_page_latency(fleet)
    return min(fleet.max_workers, max(1, snapshot.started, math.ceil(seconds / planned_seconds)))
