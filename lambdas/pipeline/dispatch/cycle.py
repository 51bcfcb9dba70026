"""A dispatch cycle: set a model's worker limit, and claim as many pages as its workers can hold. The rest wait."""

import math
import time
from dataclasses import dataclass
from functools import partial

from lambdas.pipeline.common.metrics import emit
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.dispatch.budget import BudgetTracker
from lambdas.pipeline.dispatch.claim import ClaimedPage, Taken, claim_pages, take_pages
from lambdas.scaling.circuit_breaker import is_stalled, review_pause, seconds_without_a_result
from lambdas.scaling.coalescing import is_coalescing, most_workers
from lambdas.scaling.controller import ScalingController
from lambdas.scaling.cost import UNLIMITED
from lambdas.scaling.state import FleetState, Refusal, WorkerReport
from lambdas.services import Services, logger
from lambdas.stores.queues import MESSAGES_AT_ONCE, RETRY_DELAY_SECONDS
from pagefleet.cloud.names import BACKLOG, INBOX_PAGES, NORMAL, PRIORITIES, Metric
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.schemas.reasons import Reason

# Lambda stops a function that has run 16 times in one chain of messages. Past this, the sweep wakes us.
MOST_OWN_WAKES = 8
_PURGE_EVERY_SECONDS = 30
# About a second's submitting. The next cycle can begin meanwhile.
_MOST_PAGES_A_CYCLE = 400
# Interactive jobs go first. Each other queue is first in one cycle of four, so that it is never starved.
_ORDERS = ((BACKLOG, NORMAL, INBOX_PAGES), PRIORITIES, (INBOX_PAGES, NORMAL, BACKLOG), PRIORITIES)
_COALESCING = Reason(
    code="gathering", message="Low-priority pages wait up to gather_seconds for others, to share a cold start."
)
_OVER_BUDGET = Reason(code="daily_budget", message="daily_budget_usd is reached. Pages wait until midnight UTC.")


@dataclass
class Controls:
    services: Services
    model: str

    def workers(self) -> list[ListedWorker]:
        return self.services.runpod.workers(self.model)

    def reports(self) -> list[WorkerReport]:
        return self.services.fleets.reports(self.model)

    def set_worker_limit(self, workers: int) -> None:
        self.services.runpod.set_worker_limit(self.model, workers)

    def save(self, state: FleetState) -> None:
        self.services.fleets.save_state(self.model, state)


class Cycle:
    """It runs under the model's lease. Its caller then submits `claimed` and deletes `to_drop`, even if it raised."""

    def __init__(self, services: Services, model: str, in_hand: dict[str, Taken], stop_at: float) -> None:
        """It removes the messages that it uses from `in_hand`, which holds some that were taken beforehand."""
        self._services, self._model, self._in_hand, self._stop_at = services, model, in_hand, stop_at
        self._fleet = services.config.models[model].fleet
        self._most_today = UNLIMITED
        self.claimed: list[ClaimedPage] = []
        self.to_drop: dict[str, list[str]] = {priority: [] for priority in PRIORITIES}
        self.refusal: Refusal | None = None
        self.saw_pages = self.has_room = self.was_cut_short = False

    def run(self, own_wakes: int) -> None:
        self._load()
        state = self._state
        state.cycles += 1
        state.busy_since = (state.busy_since or time.time()) if self._in_flight else None
        if self.refusal and self.refusal.status == 409 and self.refusal.at >= state.worker_limit_confirmed_at:
            state.worker_limit_confirmed_at = 0
        try:
            review_pause(state, self._signals, time.time())
            self._decide_hold()
            self._scale()
            self._budget.meter()
            review_pause(state, self._signals, time.time())  # The snapshot may have shown failed boots.
            if self._is_paused():
                self._purge_runpod_queue()
            elif time.time() >= (self.refusal.until if self.refusal else 0) and not (
                state.held and not self._in_flight
            ):
                self._fill()
            self._wake_when_due(own_wakes)
        finally:
            self._services.fleets.save_state(self._model, state)
        self._emit_metrics()

    def _load(self) -> None:
        services, model = self._services, self._model
        record = services.fleets.get(model)
        self._state, self._signals, self.refusal = record.state, record.signals, record.signals.refusal
        counters = [partial(services.queues.pages_waiting_in, model, priority) for priority in PRIORITIES]
        *queued, in_flight = in_threads(
            lambda count: count(), [*counters, partial(services.pages.count_in_flight, model)]
        )
        self._in_flight = self._in_flight_before = in_flight
        self._queued = dict(zip(PRIORITIES, queued, strict=True))
        self._waiting = sum(queued) + sum(map(len, self._in_hand.values()))
        self.saw_pages = self._waiting > 0
        self._budget = BudgetTracker(services, model, self._state)

    def _decide_hold(self) -> None:
        state, now = self._state, time.time()
        self._most_today = self._budget.pages_allowed_today()
        coalescing = is_coalescing(self._fleet, state, self._signals, self._in_flight, self._waiting, now)
        state.held = _COALESCING if coalescing else None
        if self._most_today == 0:
            state.held = _OVER_BUDGET
        state.held_at = now if state.held else state.held_at

    def _is_paused(self) -> bool:
        return self._state.pause is not None and time.time() < self._state.pause.until

    def _scale(self, in_hand: int = 0) -> int:
        """Set the worker limit, and return how many more pages RunPod may hold."""
        on_trial = self._state.pause is not None
        pages = self._in_flight + self._waiting + in_hand
        workers = 1 if on_trial else most_workers(self._fleet, self._state, self._signals, pages, time.time())
        fleet = self._fleet.model_copy(update={"max_workers": workers})
        controls, models = Controls(self._services, self._model), len(self._services.config.models)
        controller = ScalingController(
            fleet, self._state, controls, models, self._in_flight_before, time.time, self._signals.reported_at
        )
        wanting = 0 if self._state.held else in_hand + self._waiting
        demand = max(self._in_flight, min(self._in_flight + wanting, self._most_today))
        most = controller.run(0 if self._is_paused() else demand)
        return min(fleet.pages_per_worker if on_trial else most, self._most_today) - self._in_flight

    def _fill(self) -> None:
        # A trial goes to other documents first, since the ones that failed may themselves be the cause.
        suspects = {name.partition("/")[0] for name in self._signals.failing if self._state.pause}
        # While RunPod refuses everything, a few pages are enough to find out whether it still does.
        most = MESSAGES_AT_ONCE if self.refusal and self.refusal.cycles else _MOST_PAGES_A_CYCLE
        for priority in PRIORITIES if suspects else _ORDERS[self._state.cycles % len(_ORDERS)]:
            while (room := self._room()) > 0:
                if len(self.claimed) >= most or time.monotonic() > self._stop_at:
                    self.was_cut_short = True
                    return
                if not (taken := self._take(priority, min(room, most - len(self.claimed)))):
                    break
                # SQS's count lags, so the worker limit is set again for the pages that really are there.
                self._waiting, self.saw_pages = max(0, self._waiting - len(taken)), True
                taken = taken[: max(0, self._scale(len(taken)))]
                claimed, receipts = claim_pages(self._services, self._model, priority, taken, suspects, self._budget)
                self.claimed += claimed
                self.to_drop[priority] += receipts
                self._in_flight += len(claimed)
                if claimed:
                    self._state.busy_since = self._state.busy_since or time.time()
        self.has_room = room > 0

    def _room(self) -> int:
        """While pages are in flight, room is left until it fills a whole RunPod job."""
        room = self._scale()
        return room - room % self._fleet.pages_per_job if self._in_flight_before else room

    def _take(self, priority: str, most: int) -> Taken:
        if in_hand := self._in_hand.get(priority):
            self._in_hand[priority] = in_hand[most:]
            return in_hand[:most]
        expected = max(self._queued[priority], MESSAGES_AT_ONCE)
        taken = take_pages(self._services, self._model, priority, min(most, expected))
        self._queued[priority] -= len(taken)
        return taken

    def _purge_runpod_queue(self) -> None:
        """Jobs in RunPod's queue would go on starting workers. The sweep finds them gone, and queues their pages."""
        if self._in_flight and time.time() - self._state.purged_at >= _PURGE_EVERY_SECONDS:
            self._state.purged_at = time.time()
            try:
                self._services.runpod.drop_waiting_jobs(self._model)
            except RunpodError as error:
                logger.warning("RunPod kept a paused model's jobs", model=self._model, cause=str(error))

    def _wake_when_due(self, own_wakes: int) -> None:
        state, now = self._state, time.time()
        ends = [state.management_after if self._in_flight + self._waiting else 0]
        if self.refusal:  # Its pages are back in the queue after their delay.
            ends += [self.refusal.until, max(self.refusal.until, self.refusal.at + RETRY_DELAY_SECONDS)]
        due = min((end for end in ends if end > now), default=None)
        if due and state.wake_at <= now and own_wakes < MOST_OWN_WAKES:
            state.wake_at = due
            self._services.queues.wake_dispatch(self._model, math.ceil(due - now) + 1, own_wakes + 1)

    def _emit_metrics(self) -> None:
        state = self._state
        values: dict[str, int] = {
            Metric.WAITING: self._waiting,
            Metric.IN_FLIGHT: self._in_flight,
            Metric.WARM: state.snapshot.warm,
            Metric.BOOTING: len(state.snapshot.booting),
            Metric.PAUSED: state.pause is not None,
            Metric.SILENCE: round(seconds_without_a_result(state, time.time())),
            Metric.STALLED: is_stalled(state, time.time()),
        }
        values[Metric.UNUSED] = 0 if self._waiting + self._in_flight else state.snapshot.started
        values[Metric.OVER_BUDGET] = state.held == _OVER_BUDGET and self._waiting > 0
        if any(values.values()):  # A metric is billed for each hour that it has a value in.
            emit(self._services.config.stage, self._model, values)
