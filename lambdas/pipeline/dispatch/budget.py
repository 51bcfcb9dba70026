"""Budgets: what a fleet has cost, who that was spent on, and how many more pages may be submitted.

When a batch's budget runs out, `admits` refuses its pages and marks it as held. `batches/feeder.py` queues them again
once the budget is raised. When the daily budget runs out, `cycle.py` leaves all pages in SQS until midnight UTC.
All spend is an estimate.
"""

import time
from collections import Counter
from functools import cache, cached_property

from lambdas.model.batch import Batch
from lambdas.scaling.cost import UNLIMITED, billed_seconds, cost_shares, pages_within
from lambdas.scaling.state import FleetState
from lambdas.services import Services

_METER_EVERY_SECONDS = 10
_LONGEST_GAP_SECONDS = 900


class BudgetTracker:
    """For one dispatch cycle of one model. It caches what it reads."""

    def __init__(self, services: Services, model: str, state: FleetState) -> None:
        self._services, self._model, self._state = services, model, state
        self._fleet = services.config.models[model].fleet
        self._batch, self._spent_today = cache(services.batches.get), cache(services.spend.today)
        self._held: set[str] = set()

    @cached_property
    def in_flight(self) -> Counter[str]:
        """The pages at RunPod by batch, with "" for all other work."""
        return Counter(page.batch_id or "" for page in self._services.pages.in_flight(self._model))

    def meter(self) -> None:
        """Charge the workers' time since the last call to the pages that they are there for."""
        state, now = self._state, time.time()
        workers = max(state.metered_workers, state.snapshot.started)
        if workers and now - state.metered_at < _METER_EVERY_SECONDS:
            state.metered_workers = workers
            return
        if workers and state.metered_at:
            since = max(state.metered_at, now - _LONGEST_GAP_SECONDS)
            usd = billed_seconds(state.metered_workers, state.snapshot, since, now) * self._fleet.usd_per_second
            shares = cost_shares(self._fleet, state, workers, now)
            state.pages_since_metered = dict(self.in_flight)
            self._services.spend.add(usd)
            for batch_id in filter(None, shares):
                self._services.batches.add_spend(batch_id, usd * shares[batch_id])
        state.metered_at, state.metered_workers = now, state.snapshot.started

    def pages_allowed_today(self) -> int:
        budget = self._services.config.daily_budget_usd
        return UNLIMITED if budget is None else self._pages_within(budget - self._spent_today())

    def room_for(self, batch: Batch) -> int:
        if batch.wanted != "running":
            return 0
        if batch.budget_usd is None:
            return UNLIMITED
        return self._pages_within(batch.budget_usd - batch.spent_usd) - self.in_flight[batch.id]

    def admits(self, batch_id: str | None) -> bool:
        """Whether one more page may be submitted. A refused batch is marked, and queues its pages again later."""
        batch = self._batch(batch_id) if batch_id else None
        if batch and self.room_for(batch) < 1:
            if not batch.held and batch.id not in self._held:
                self._services.batches.change(batch, held=True)
                self._held.add(batch.id)
            return False
        if batch and batch.budget_usd is not None:
            self.in_flight[batch.id] += 1
        pages = self._state.pages_since_metered
        pages[batch_id or ""] = pages.get(batch_id or "", 0) + 1
        return True

    def _pages_within(self, usd: float) -> int:
        return pages_within(usd, self._fleet, self._state.snapshot)
