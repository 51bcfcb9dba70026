"""`gather_seconds`: unhurried pages wait for others, so that many share a cold start."""

import math

from lambdas.pipeline.dispatch.budget import round_seconds
from lambdas.scaling.circuit_breaker import Outcomes
from lambdas.scaling.state import FleetState
from pagefleet.config import FleetConfig

_BOOTS_OF_WORK = 5


def still_gathers(
    fleet: FleetConfig, state: FleetState, outcomes: Outcomes, in_flight: int, waiting: int, now: float
) -> bool:
    """Also starts and stops the state's clock for it."""
    is_cold = not (in_flight or state.sighting.started)
    may_gather = fleet.gather_seconds > 0 and is_cold and waiting < fleet.slots
    # SQS's count lags, so the clock starts only once pages show.
    state.gathering_since = (state.gathering_since or now) if may_gather and waiting else None
    is_hurried = outcomes.hurried_at > outcomes.reported_at
    is_due = now - (state.gathering_since or now) >= fleet.gather_seconds
    return may_gather and not (is_hurried or is_due)


def most_workers(fleet: FleetConfig, state: FleetState, outcomes: Outcomes, pages: int, now: float) -> int:
    """Gathered pages get only the workers that are worth their boots, for as long as that was to take."""
    seen = state.sighting
    since, patience = state.busy_since or now, min(fleet.gather_seconds, _BOOTS_OF_WORK * seen.boot_seconds)
    is_hurried = outcomes.hurried_at > min(since, outcomes.reported_at)
    if not patience or is_hurried or now - since > seen.boot_seconds + patience:
        return fleet.max_workers
    seconds = pages / fleet.pages_per_worker * round_seconds(fleet, seen)
    return min(fleet.max_workers, max(1, seen.started, math.ceil(seconds / patience)))
