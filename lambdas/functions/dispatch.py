"""Set the ceiling on a model's workers, and hand RunPod as many pages as they can hold. The rest wait in SQS."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from lambdas.functions._sqs import consume
from lambdas.metrics import emit
from lambdas.pipeline.dispatch.budget import UNLIMITED, Purse
from lambdas.pipeline.dispatch.cancel import withdraw_jobs
from lambdas.pipeline.dispatch.submit import hand_over
from lambdas.scaling.circuit_breaker import is_stalled, review_pause, seconds_without_a_result
from lambdas.scaling.coalescing import most_workers, still_gathers
from lambdas.scaling.controller import ScalingController
from lambdas.scaling.state import FleetState, WorkerReport
from lambdas.services import Services, logger, services
from lambdas.stores.leases import LeaseHeldError
from lambdas.stores.queues import MESSAGES_AT_ONCE, RETRY_DELAY_SECONDS, ModelMessage
from pagefleet.cloud.names import BACKLOG, NORMAL, TIMEOUT_SECONDS, Metric
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.schemas.reasons import Reason

_WORKING_SECONDS = 25
# Of those, so that stopped jobs never hold up the others' pages for long.
_WITHDRAWING_SECONDS = 5
# Lambda stops a function that has run 16 times in one chain of messages. Past this, the sweep wakes us.
_MOST_OWN_WAKES = 8
_LONGEST_BACKOFF_SECONDS = 60
_PURGE_EVERY_SECONDS = 30
# So that a stream of short documents cannot starve a long one either.
_BACKLOG_FIRST_EVERY = 4
_GATHERING = Reason(code="gathering", message="Unhurried pages wait for others, up to gather_seconds, to share a boot.")
_OVER_BUDGET = Reason(code="daily_budget", message="daily_budget_usd is reached. Pages wait until midnight UTC.")


def handler(event: dict[str, Any], _context: object) -> Any:
    began = time.monotonic()
    messages = [message for record in event["Records"] if (message := _parse(record["body"]))]
    own_wakes = max((message.own_wakes for message in messages), default=0)

    @cache
    def once_a_model(model: str) -> None:
        stopped = {one.stopped_job: one.own_wakes for one in messages if one.model == model and one.stopped_job}
        if stopped:
            _withdraw(services(), model, stopped, began + _WITHDRAWING_SECONDS, own_wakes)
        dispatch(services(), model, began + _WORKING_SECONDS, own_wakes)

    def handle(body: str) -> None:
        message = ModelMessage.model_validate_json(body)
        if message.model in services().config.models:
            once_a_model(message.model)

    return consume(services(), "dispatch", event, handle)


def _parse(body: str) -> ModelMessage | None:
    try:
        return ModelMessage.model_validate_json(body)
    except ValidationError:
        return None


def _withdraw(services: Services, model: str, wakes_by_job: dict[str, int], stop_at: float, own_wakes: int) -> None:
    asked_before = {job_id for job_id, wakes in wakes_by_job.items() if wakes}
    unfinished = withdraw_jobs(services, model, wakes_by_job, asked_before, stop_at)
    if own_wakes < _MOST_OWN_WAKES:
        # A second look in any case: another dispatch may have had some of a job's pages in hand.
        for job_id in sorted(unfinished | (wakes_by_job.keys() - asked_before)):
            services.queues.ask_withdraw(model, job_id, own_wakes + 1)


def dispatch(services: Services, model: str, stop_at: float, own_wakes: int) -> None:
    # Turned away, we have left word for the holder to look again. Each model gets a pass, however late it is.
    with suppress(LeaseHeldError):
        while True:
            with services.leases.hold(f"dispatch#{model}", TIMEOUT_SECONDS["dispatch"]) as lease:
                Pass(services, model, stop_at).run(own_wakes)
            if not lease.asked or time.monotonic() > stop_at:
                return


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


class Pass:
    def __init__(self, services: Services, model: str, stop_at: float) -> None:
        self._services, self._model, self._stop_at = services, model, stop_at
        self._fleet = services.config.models[model].fleet
        record = services.fleets.get(model)
        self._state, self._outcomes = record.state, record.outcomes
        self._in_flight = self._in_flight_before = services.pages.count_in_flight(model)
        self._waiting = services.queues.pages_waiting(model)
        self._purse = Purse(services, model, self._state)
        self._most_today = UNLIMITED

    def run(self, own_wakes: int) -> None:
        state = self._state
        state.passes += 1
        state.busy_since = (state.busy_since or time.time()) if self._in_flight else None
        try:
            review_pause(state, self._outcomes, time.time())
            self._decide_hold()
            self._steer()
            self._purse.meter()
            review_pause(state, self._outcomes, time.time())  # The look may have shown failed boots.
            if self._is_paused():
                self._take_back_waiting_jobs()
            elif time.time() >= state.submit_after and not (state.held and not self._in_flight):
                self._fill()
            self._wake_when_due(own_wakes)
        finally:
            self._services.fleets.save_state(self._model, state)
        self._emit_metrics()

    def _decide_hold(self) -> None:
        state, now = self._state, time.time()
        self._most_today = self._purse.pages_allowed_today()
        gathers = still_gathers(self._fleet, state, self._outcomes, self._in_flight, self._waiting, now)
        state.held = _GATHERING if gathers else None
        if self._most_today == 0:
            state.held = _OVER_BUDGET
        state.held_at = now if state.held else state.held_at

    def _is_paused(self) -> bool:
        return self._state.pause is not None and time.time() < self._state.pause.until

    def _steer(self, in_hand: int = 0) -> int:
        """Returns the room at RunPod, in pages."""
        on_trial = self._state.pause is not None
        pages = self._in_flight + self._waiting + in_hand
        workers = 1 if on_trial else most_workers(self._fleet, self._state, self._outcomes, pages, time.time())
        fleet = self._fleet.model_copy(update={"max_workers": workers})
        controls, models = Controls(self._services, self._model), len(self._services.config.models)
        steering = ScalingController(
            fleet, self._state, controls, models, self._in_flight_before, time.time, self._outcomes.reported_at
        )
        wanting = 0 if self._state.held else in_hand + self._waiting
        most = steering.steer(
            0 if self._is_paused() else max(self._in_flight, min(self._in_flight + wanting, self._most_today))
        )
        return min(fleet.pages_per_worker if on_trial else most, self._most_today) - self._in_flight

    def _fill(self) -> None:
        # A trial goes to other documents first, since the ones that failed may themselves be the cause.
        suspects = {name.partition("/")[0] for name in self._outcomes.failing if self._state.pause}
        backlog_first = self._state.passes % _BACKLOG_FIRST_EVERY == 0 and not suspects
        lanes = [BACKLOG, NORMAL] if backlog_first else [NORMAL, BACKLOG]
        with ThreadPoolExecutor(MESSAGES_AT_ONCE) as threads:
            for lane in lanes:
                while (room := self._steer()) > 0 and (
                    taken := self._services.queues.take_pages(self._model, lane, room)
                ):
                    # SQS's count lags, so the ceiling is set again for the pages that really are there.
                    self._waiting = max(0, self._waiting - len(taken))
                    taken = taken[: max(0, self._steer(len(taken)))]
                    submitted, refusal = hand_over(
                        self._services, self._model, lane, taken, threads, suspects, self._purse
                    )
                    self._in_flight += submitted
                    self._note_answer(submitted, refusal)
                    if refusal or time.monotonic() > self._stop_at:
                        return

    def _note_answer(self, submitted: int, refusal: RunpodError | None) -> None:
        state, now = self._state, time.time()
        if submitted:
            state.busy_since, state.trouble, state.refusals = state.busy_since or now, None, 0
        if refusal:
            logger.warning("RunPod refused a page", model=self._model, cause=str(refusal))
            backoff = min(RETRY_DELAY_SECONDS * 2 ** min(state.refusals, 10), _LONGEST_BACKOFF_SECONDS)
            state.submit_after = now + max(refusal.retry_after or backoff, RETRY_DELAY_SECONDS)
            state.trouble, state.refusals = str(refusal), state.refusals + 1
            if refusal.status == 409:
                state.ceiling_confirmed_at = 0

    def _take_back_waiting_jobs(self) -> None:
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
            Metric.WARM: state.sighting.warm,
            Metric.BOOTING: len(state.sighting.booting),
            Metric.PAUSED: state.pause is not None,
            Metric.SILENCE: round(seconds_without_a_result(state, time.time())),
            Metric.STALLED: is_stalled(state, time.time()),
        }
        values[Metric.UNUSED] = 0 if self._waiting + self._in_flight else state.sighting.started
        values[Metric.OVER_BUDGET] = state.held == _OVER_BUDGET and self._waiting > 0
        if any(values.values()):  # A metric is billed for each hour that it has a value in.
            emit(self._services.config.stage, self._model, values)
