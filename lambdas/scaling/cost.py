"""What a fleet is billed for, and how many pages a sum of money pays for."""

from collections import defaultdict

from lambdas.scaling.rules import workers_for
from lambdas.scaling.state import FleetSnapshot, FleetState
from pagefleet.config import FleetConfig

UNLIMITED = 10**9
# A worker is billed until a snapshot shows that it has gone, and the sweep brings one every minute.
_TAIL_SECONDS = 60


def pages_within(usd: float, fleet: FleetConfig, snapshot: FleetSnapshot) -> int:
    """The most pages at RunPod that cost no more, with the boots that they need and the idle time after them."""
    most_rounds = 2 * fleet.max_workers
    for rounds in range(1, most_rounds + 1):
        workers = min(rounds, fleet.max_workers)
        seconds = (
            rounds * snapshot.expected_page_latency(fleet) + max(0, workers - snapshot.warm) * snapshot.boot_seconds
        )
        seconds += max(workers, snapshot.started) * ((fleet.idle_seconds or 0) + _TAIL_SECONDS)
        if seconds * fleet.usd_per_second > usd:
            return (rounds - 1) * fleet.pages_per_worker
    return UNLIMITED


def cost_shares(fleet: FleetConfig, state: FleetState, workers: int, now: float) -> dict[str, float]:
    """The part of the workers' cost that each batch pays. It changes `state.shares`.

    Pages pay for the workers that they need. Otherwise the batch whose pages come last would pay for all the workers
    that the others leave idle, which its budget has reserved nothing for.
    """
    recent = state.pages_since_metered
    needed = min(workers, workers_for(sum(recent.values()), fleet))
    # A worker that outlasts its boot and its idle time is kept up by later pages.
    longest_idle = state.snapshot.boot_seconds + (fleet.idle_seconds or 0) + _TAIL_SECONDS
    if recent and (needed == workers or now - state.shares_at > longest_idle):
        state.shares, state.shares_at = dict(recent), now
    parts = defaultdict[str, float](float)
    for pages, count in ((recent, needed), (state.shares, workers - needed)):
        for batch_id in pages if count else ():
            parts[batch_id] += count / workers * pages[batch_id] / sum(pages.values())
    return parts


def billed_seconds(workers_before: int, snapshot: FleetSnapshot, since: float, now: float) -> float:
    """A worker that has gone is counted until now, and one that has come from the start of its container."""
    more = max(0, snapshot.started - workers_before)
    newest_starts = sorted(snapshot.booting.values(), reverse=True)[:more]
    return (workers_before + more) * (now - since) - sum(min(max(start, since), now) - since for start in newest_starts)
