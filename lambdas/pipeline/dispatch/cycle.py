"""A dispatch cycle: set a model's worker limit, and submit as many pages as its workers can hold. The rest wait."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lambdas.model.messages import CancelPages, Message, RunDispatch
from lambdas.pipeline.common.metrics import emit
from lambdas.pipeline.dispatch.budget import BudgetTracker
from lambdas.pipeline.dispatch.cancel import cancel_jobs
from lambdas.pipeline.dispatch.submit import submit_pages
from lambdas.scaling.circuit_breaker import is_stalled, review_pause, seconds_without_a_result
from lambdas.scaling.coalescing import is_coalescing, most_workers
from lambdas.scaling.controller import ScalingController
from lambdas.scaling.cost import UNLIMITED
from lambdas.scaling.state import FleetState, WorkerReport
from lambdas.services import Services, logger
from lambdas.stores.queues import MESSAGES_AT_ONCE, RETRY_DELAY_SECONDS
from pagefleet.cloud.names import BACKLOG, NORMAL, TIMEOUT_SECONDS, Metric
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.schemas.reasons import Reason

_WORKING_SECONDS = 25
# The part of that time for cancelling, so that stopped jobs never hold up the others' pages for long.
_CANCELLING_SECONDS = 5
# Lambda stops a function that has run 16 times in one chain of messages. Past this, the sweep wakes us.
_MOST_OWN_WAKES = 8
_LONGEST_BACKOFF_SECONDS = 60
_PURGE_EVERY_SECONDS = 30
# Interactive jobs go first. Every fourth cycle serves the backlog first, so that it is never starved.
_BACKLOG_FIRST_EVERY = 4
_COALESCING = Reason(
    code="gathering", message="Low-priority pages wait up to gather_seconds for others, to share a cold start."
)
_OVER_BUDGET = Reason(code="daily_budget", message="daily_budget_usd is reached. Pages wait until midnight UTC.")


class Dispatcher:
    """Runs one cycle for each model, however many of an invocation's messages name it."""

    def __init__(self, services: Services, messages: Sequence[Message]) -> None:
        self._services = services
        self._cancels = [one for one in messages if isinstance(one, CancelPages)]
        wakes = (one.own_wakes for one in messages if isinstance(one, RunDispatch | CancelPages))
        self._own_wakes = max(wakes, default=0)
        self._done: set[str] = set()

    def run_once(self, model: str) -> None:
        services = self._services
        if model in self._done or model not in services.config.models:
            return
        if stopped := {one.stopped_job: one.own_wakes for one in self._cancels if one.model == model}:
            self._cancel(model, stopped)
        stop_at = services.invocation.deadline(_WORKING_SECONDS)

        def cycle() -> None:
            Cycle(services, model, stop_at).run(self._own_wakes)

        # A flag that is left at the deadline is answered by the sweep, which wakes dispatch every minute.
        services.leases.run(f"dispatch#{model}", TIMEOUT_SECONDS["dispatch"], cycle, repeat_until=stop_at)
        self._done.add(model)

    def _cancel(self, model: str, wakes_by_job: dict[str, int]) -> None:
        services = self._services
        tried_before = {job_id for job_id, wakes in wakes_by_job.items() if wakes}
        stop_at = services.invocation.deadline(_CANCELLING_SECONDS)
        unfinished = cancel_jobs(services, model, wakes_by_job, tried_before, stop_at)
        if self._own_wakes < _MOST_OWN_WAKES:
            # Each job gets a second try, since another dispatch may have been submitting some of its pages.
            for job_id in sorted(unfinished | (wakes_by_job.keys() - tried_before)):
                services.queues.request_cancel(model, job_id, self._own_wakes + 1)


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
    def __init__(self, services: Services, model: str, stop_at: float) -> None:
        self._services, self._model, self._stop_at = services, model, stop_at
        self._fleet = services.config.models[model].fleet
        record = services.fleets.get(model)
        self._state, self._signals = record.state, record.signals
        self._in_flight = self._in_flight_before = services.pages.count_in_flight(model)
        self._waiting = services.queues.pages_waiting(model)
        self._budget = BudgetTracker(services, model, self._state)
        self._most_today = UNLIMITED

    def run(self, own_wakes: int) -> None:
        state = self._state
        state.cycles += 1
        state.busy_since = (state.busy_since or time.time()) if self._in_flight else None
        try:
            review_pause(state, self._signals, time.time())
            self._decide_hold()
            self._scale()
            self._budget.meter()
            review_pause(state, self._signals, time.time())  # The snapshot may have shown failed boots.
            if self._is_paused():
                self._purge_runpod_queue()
            elif time.time() >= state.submit_after and not (state.held and not self._in_flight):
                self._fill()
            self._wake_when_due(own_wakes)
        finally:
            self._services.fleets.save_state(self._model, state)
        self._emit_metrics()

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
        backlog_first = self._state.cycles % _BACKLOG_FIRST_EVERY == 0 and not suspects
        priorities = [BACKLOG, NORMAL] if backlog_first else [NORMAL, BACKLOG]
        with ThreadPoolExecutor(MESSAGES_AT_ONCE) as threads:
            for priority in priorities:
                while (room := self._scale()) > 0 and (
                    taken := self._services.queues.take_pages(self._model, priority, room)
                ):
                    # SQS's count lags, so the worker limit is set again for the pages that really are there.
                    self._waiting = max(0, self._waiting - len(taken))
                    taken = taken[: max(0, self._scale(len(taken)))]
                    submitted, refusal = submit_pages(
                        self._services, self._model, priority, taken, threads, suspects, self._budget
                    )
                    self._in_flight += submitted
                    self._note_submission(submitted, refusal)
                    if refusal or time.monotonic() > self._stop_at:
                        return

    def _note_submission(self, submitted: int, refusal: RunpodError | None) -> None:
        state, now = self._state, time.time()
        if submitted:
            state.busy_since, state.trouble, state.refusals = state.busy_since or now, None, 0
        if refusal:
            logger.warning("RunPod refused a page", model=self._model, cause=str(refusal))
            backoff = min(RETRY_DELAY_SECONDS * 2 ** min(state.refusals, 10), _LONGEST_BACKOFF_SECONDS)
            state.submit_after = now + max(refusal.retry_after or backoff, RETRY_DELAY_SECONDS)
            state.trouble, state.refusals = str(refusal), state.refusals + 1
            if refusal.status == 409:
                state.worker_limit_confirmed_at = 0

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
        ends = [state.submit_after, state.management_after if self._in_flight + self._waiting else 0]
        due = min((end for end in ends if end > now), default=None)
        if due and state.wake_at <= now and own_wakes < _MOST_OWN_WAKES:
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
