"""Keeping an endpoint's ceiling where the rules put it, within the quota of RunPod's management API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lambdas.scaling import rules
from lambdas.scaling.failed_boots import failed_boots
from lambdas.scaling.snapshot import sight
from lambdas.scaling.state import BootHistory, FleetState, Saturation, WorkerReport
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.config import FleetConfig
from pagefleet.schemas.reasons import Reason

# For all of a stack's models together. RunPod's example quota of 50,000 a day is 34 a minute.
CALLS_A_MINUTE = 24
_LEAST_CALLS_A_MINUTE = 2
_SHARE_FOR_ROUTINE = 0.25
_FRESH_SECONDS = 2
# RunPod lowers the ceiling of an endpoint that is idle or crashes, and tells nobody.
_TRUSTED_SECONDS = 120
_SATURATED_SECONDS = 60
_PAUSE_AFTER_REFUSAL = 30
_RECENT_RESULT_SECONDS = 30
_QUOTA_SECONDS = 600
_QUOTA_MESSAGE = "RunPod refused a ceiling of {}. The account's quota of workers may be used up."


class Controls(Protocol):
    def workers(self) -> Sequence[ListedWorker]: ...
    def reports(self) -> Sequence[WorkerReport]: ...
    def set_worker_limit(self, workers: int) -> None: ...
    def save(self, state: FleetState) -> None: ...


@dataclass
class ScalingController:
    """One pass of dispatch for one model, under its lease. It changes `state`."""

    fleet: FleetConfig
    state: FleetState
    controls: Controls
    models: int
    in_flight_before: int
    clock: Callable[[], float]
    reported_at: float = 0
    """When a result was last collected."""

    def steer(self, unfinished: int) -> int:
        """Set the ceiling for that many pages, and return how many of them may now be at RunPod."""
        state = self.state
        state.fewest_in_flight = min(state.fewest_in_flight, self.in_flight_before)
        if self._needs_look(unfinished) and not self._look():
            return self._most_when_blind()
        self._watch_saturation(unfinished)
        plan = self._plan(unfinished)
        state.limit = plan.limit
        if not unfinished:  # The ceiling stays, and with it the hosts that have our image.
            return self.fleet.pages_per_worker
        # Only a fresh list shows that no worker has started that a lower ceiling would remove.
        ceiling = plan.ceiling if self._is_fresh() else min(max(plan.ceiling, state.ceiling), self.fleet.max_workers)
        if (
            state.refused_ceiling
            and ceiling >= state.refused_ceiling
            and self.clock() - state.refused_at < _QUOTA_SECONDS
        ):
            ceiling = (state.ceiling + state.refused_ceiling) // 2  # Part of the account's quota may be free.
            state.limit = Reason(code="runpod_quota", message=_QUOTA_MESSAGE.format(state.refused_ceiling))
        trusted = self.clock() - state.ceiling_confirmed_at < _TRUSTED_SECONDS
        is_set = (trusted and ceiling == state.ceiling) or self._write(ceiling)
        if not is_set and (not trusted or state.ceiling > ceiling):
            return self._most_when_blind()
        return rules.most_in_flight(self.fleet, state.ceiling)

    def _plan(self, unfinished: int) -> rules.Plan:
        state, seen = self.state, self.state.sighting
        # Workers that RunPod added beyond the ceiling must not raise it, or it would add more.
        started = min(seen.started, state.ceiling)
        saturated = bool(state.saturation and state.saturation.stays)
        head_start = sum(
            min(seen.at - start, seen.boot_seconds) for start in seen.booting.values() if 0 < start < seen.at
        )
        counts = rules.Counts(
            unfinished, seen.warm, started, seen.boot_seconds, seen.round_seconds, saturated, head_start
        )
        return rules.plan(self.fleet, counts)

    def _is_fresh(self) -> bool:
        return self.clock() - self.state.sighting.at < _FRESH_SECONDS

    def _needs_look(self, unfinished: int) -> bool:
        state, seen = self.state, self.state.sighting
        if self._is_fresh():
            return False
        if not (unfinished or seen.started):  # A worker may have come and read its page between two looks.
            return self.reported_at > seen.at
        if self.clock() - seen.at >= 60 / (_SHARE_FOR_ROUTINE * self._calls_a_minute):
            return True
        ceiling = self._plan(unfinished).ceiling
        if unfinished and not self.in_flight_before and ceiling < state.ceiling:
            return True
        # Workers that had no pages may be gone since the last look, and would boot again.
        surely_up = min(seen.warm, rules.workers_for(self.in_flight_before, self.fleet))
        asked_for = min(max(ceiling, state.ceiling), rules.workers_for(unfinished, self.fleet))
        return asked_for - surely_up > self.fleet.max_parallel_boots

    def _look(self) -> bool:
        state, before = self.state, self.state.sighting
        if not self._take_call():
            return False
        try:
            listed = self.controls.workers()
        except RunpodError as error:
            self._note_refusal(error)
            return False
        state.management_trouble = None
        seen = state.sighting = sight(self.fleet, before, listed, self.controls.reports(), self.clock())
        if seen.warm or seen.last_result_at > before.last_result_at:
            state.failed_boots, state.boots = 0, BootHistory()
        elif self.in_flight_before and state.busy_since is not None and state.busy_since <= before.at:
            needed = min(state.ceiling, max(1, rules.workers_for(state.fewest_in_flight, self.fleet)))
            state.failed_boots += failed_boots(state.boots, before, seen, needed, state.busy_since)
        else:
            state.boots = BootHistory()
        state.fewest_in_flight = self.in_flight_before
        return True

    def _write(self, ceiling: int) -> bool:
        state, before = self.state, (self.state.ceiling, self.state.ceiling_confirmed_at)
        if not self._take_call():
            return False
        # Saved first: if we die in the call, the next pass must not trust the old value.
        state.ceiling, state.ceiling_confirmed_at = max(ceiling, state.ceiling), 0
        self.controls.save(state)
        try:
            self.controls.set_worker_limit(ceiling)
        except RunpodError as error:
            if error.status and error.status < 500:
                state.ceiling, state.ceiling_confirmed_at = before
            if error.status in (400, 422) and ceiling > state.ceiling:
                state.refused_ceiling, state.refused_at = ceiling, self.clock()
            else:
                self._note_refusal(error)
            return False
        state.ceiling, state.ceiling_confirmed_at = ceiling, self.clock()
        return True

    def _most_when_blind(self) -> int:
        """With the ceiling out of reach, the pages that we submit are the only limit on boots."""
        recent = sum(self.clock() - report.result_at < _RECENT_RESULT_SECONDS for report in self.controls.reports())
        surely_up = min(recent, rules.workers_for(self.in_flight_before, self.fleet))
        return self.fleet.pages_per_worker * min(self.fleet.max_workers, surely_up + self.fleet.max_parallel_boots)

    def _watch_saturation(self, unfinished: int) -> None:
        state, seen, now = self.state, self.state.sighting, self.clock()
        waiting, before = unfinished - seen.warm * self.fleet.pages_per_worker, state.saturation
        if waiting <= 0 or not seen.warm:
            state.saturation = None
        elif before is None or before.warm != seen.warm:
            state.saturation = Saturation(since=now, warm=seen.warm, waiting=waiting)
        elif now - before.since >= _SATURATED_SECONDS:
            stays = rules.still_waiting_after_a_boot(before.waiting, waiting, now - before.since, seen.boot_seconds)
            state.saturation = Saturation(since=now, warm=seen.warm, waiting=waiting, stays=stays)

    @property
    def _calls_a_minute(self) -> int:
        return max(_LEAST_CALLS_A_MINUTE, CALLS_A_MINUTE // self.models)

    def _take_call(self) -> bool:
        state, now = self.state, self.clock()
        state.management_calls = [then for then in state.management_calls if then > now - 60]
        if now < state.management_after or len(state.management_calls) >= self._calls_a_minute:
            return False
        state.management_calls.append(now)
        return True

    def _note_refusal(self, error: RunpodError) -> None:
        self.state.management_after = self.clock() + (error.retry_after or _PAUSE_AFTER_REFUSAL)
        self.state.management_trouble = f"The fleet's ceiling cannot be set. {error}"
