"""What a fleet costs, who it is spent on, and how many more pages a budget allows. All of it is an estimate."""

import time
from collections import Counter
from functools import cache, cached_property

from lambdas.scaling.state import FleetSnapshot, FleetState
from lambdas.services import Services
from lambdas.stores.batches import Batch
from pagefleet.config import FleetConfig

UNLIMITED = 10**9
_METER_EVERY_SECONDS = 10
_LONGEST_GAP_SECONDS = 900
# A worker is billed until a look shows that it has gone, and the sweep brings one every minute.
_TAIL_SECONDS = 60


def round_seconds(fleet: FleetConfig, seen: FleetSnapshot) -> float:
    """How long one worker takes over as many pages as it has slots."""
    return seen.round_seconds if seen.is_measured else fleet.seconds_per_page * fleet.pages_per_worker


def pages_within(usd: float, fleet: FleetConfig, seen: FleetSnapshot) -> int:
    """The most pages at RunPod that cost no more, with the boots that they need and the idle time after them."""
    most_rounds = 2 * fleet.max_workers
    for rounds in range(1, most_rounds + 1):
        workers = min(rounds, fleet.max_workers)
        seconds = rounds * round_seconds(fleet, seen) + max(0, workers - seen.warm) * seen.boot_seconds
        seconds += max(workers, seen.started) * ((fleet.idle_seconds or 0) + _TAIL_SECONDS)
        if seconds * fleet.usd_per_second > usd:
            return (rounds - 1) * fleet.pages_per_worker
    return UNLIMITED


def billed_seconds(workers_before: int, seen: FleetSnapshot, since: float, now: float) -> float:
    """A worker that has gone is counted until now, and one that has come from the start of its container."""
    more = max(0, seen.started - workers_before)
    newest_starts = sorted(seen.booting.values(), reverse=True)[:more]
    return (workers_before + more) * (now - since) - sum(min(max(start, since), now) - since for start in newest_starts)


class Purse:
    """For one look at one model's fleet."""

    def __init__(self, services: Services, model: str, state: FleetState) -> None:
        self._services, self._model, self._state = services, model, state
        self._fleet = services.config.models[model].fleet
        self._batch, self._spent_today = cache(services.batches.get), cache(services.spend.today)
        self._held: set[str] = set()

    @cached_property
    def flying(self) -> Counter[str]:
        """The pages at RunPod by batch, with "" for all other work."""
        return Counter(page.batch_id or "" for page in self._services.pages.in_flight(self._model))

    def meter(self) -> None:
        """The workers' time since the last reading is shared by pages at RunPod; idle time, as the last pages were."""
        state, now = self._state, time.time()
        workers = max(state.metered_workers, state.sighting.started)
        if workers and now - state.metered_at < _METER_EVERY_SECONDS:
            state.metered_workers = workers
            return
        if workers and state.metered_at:
            since = max(state.metered_at, now - _LONGEST_GAP_SECONDS)
            usd = billed_seconds(state.metered_workers, state.sighting, since, now) * self._fleet.usd_per_second
            shares = state.shares = dict(self.flying) or state.shares
            self._services.spend.add(usd)
            for batch_id in filter(None, shares):
                self._services.batches.add_spend(batch_id, usd * shares[batch_id] / sum(shares.values()))
        state.metered_at, state.metered_workers = now, state.sighting.started

    def pages_allowed_today(self) -> int:
        budget = self._services.config.daily_budget_usd
        return UNLIMITED if budget is None else self._pages_within(budget - self._spent_today())

    def room_for(self, batch: Batch) -> int:
        if batch.wanted != "running":
            return 0
        if batch.budget_usd is None:
            return UNLIMITED
        return self._pages_within(batch.budget_usd - batch.spent_usd) - self.flying[batch.id]

    def admits(self, batch_id: str | None) -> bool:
        """One more page. A batch that is turned away is told, so that it queues its pages again when it may."""
        batch = self._batch(batch_id) if batch_id else None
        if batch and self.room_for(batch) < 1:
            if not batch.held and batch.id not in self._held:
                self._services.batches.change(batch, held=True)
                self._held.add(batch.id)
            return False
        if batch and batch.budget_usd is not None:
            self.flying[batch.id] += 1
        # Pages may come and go between two readings of the meter.
        self._state.shares = self._state.shares if (batch_id or "") in self._state.shares else {batch_id or "": 1}
        return True

    def _pages_within(self, usd: float) -> int:
        return pages_within(usd, self._fleet, self._state.sighting)
