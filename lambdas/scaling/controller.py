"""The scaling controller: it sets an endpoint's worker limit by the rules, within the quota of RunPod's API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from lambdas.scaling import rules
from lambdas.scaling.failed_boots import failed_boots
from lambdas.scaling.snapshot import take_snapshot
from lambdas.scaling.state import BootHistory, FleetState, Saturation, WorkerReport
from pagefleet.cloud.runpod import ListedWorker, RunpodError
from pagefleet.config import FleetConfig
from pagefleet.schemas.reasons import Reason

# For all of a stack's models together. RunPod's example quota of 50,000 a day is 34 a minute.
CALLS_A_MINUTE = 24
_LEAST_CALLS_A_MINUTE = 2
_SHARE_FOR_ROUTINE = 0.25
_FRESH_SECONDS = 2
# RunPod lowers the worker limit of an endpoint that is idle or crashes, and tells nobody.
_TRUSTED_SECONDS = 120
_SATURATED_SECONDS = 60
_PAUSE_AFTER_REFUSAL = 30
_RECENT_RESULT_SECONDS = 30
_QUOTA_SECONDS = 600
_QUOTA_MESSAGE = "RunPod refused a worker limit of {}. The account's quota of workers may be used up."


class Controls(Protocol):
    def workers(self) -> Sequence[ListedWorker]: ...
    def reports(self) -> Sequence[WorkerReport]: ...
    def set_worker_limit(self, workers: int) -> None: ...
    def save(self, state: FleetState) -> None: ...


@dataclass
class ScalingController:
    """For one dispatch cycle of one model, under its lease. It changes `state`."""

    fleet: FleetConfig
    state: FleetState
    controls: Controls
    models: int
    in_flight_before: int
    clock: Callable[[], float]
    reported_at: float = 0
    """When a result was last collected."""

    def run(self, unfinished: int) -> int:
        """Set the worker limit for that many pages, and return how many of them may now be at RunPod."""
        state = self.state
        state.fewest_in_flight = min(state.fewest_in_flight, self.in_flight_before)
        if self._needs_snapshot(unfinished) and not self._take_snapshot():
            return self._most_without_a_limit()
        self._watch_saturation(unfinished)
        plan = self._plan(unfinished)
        state.limit = plan.limit
        if not unfinished:  # The worker limit stays, and with it the hosts that have our image.
            return self.fleet.pages_per_worker
        # Only a fresh list shows that no worker has started that a lower worker limit would remove.
        worker_limit = (
            plan.worker_limit
            if self._is_fresh()
            else min(max(plan.worker_limit, state.worker_limit), self.fleet.max_workers)
        )
        was_refused_lately = self.clock() - state.refused_at < _QUOTA_SECONDS
        if was_refused_lately and state.refused_worker_limit and worker_limit >= state.refused_worker_limit:
            # Part of the account's quota may be free.
            worker_limit = (state.worker_limit + state.refused_worker_limit) // 2
            state.limit = Reason(code="runpod_quota", message=_QUOTA_MESSAGE.format(state.refused_worker_limit))
        trusted = self._trusts_worker_limit()
        if trusted and worker_limit > state.worker_limit and self._must_save_calls():
            worker_limit = state.worker_limit
        is_set = (trusted and worker_limit == state.worker_limit) or self._write(worker_limit)
        if not is_set and (not trusted or state.worker_limit > worker_limit):
            return self._most_without_a_limit()
        return rules.most_in_flight(self.fleet, state.worker_limit)

    def _plan(self, unfinished: int) -> rules.Plan:
        state, snapshot = self.state, self.state.snapshot
        # Workers that RunPod added beyond the worker limit must not raise it, or it would add more.
        started = min(snapshot.started, state.worker_limit)
        saturated = bool(state.saturation and state.saturation.stays)
        head_start = sum(
            min(snapshot.at - start, snapshot.boot_seconds)
            for start in snapshot.booting.values()
            if 0 < start < snapshot.at
        )
        # An early mean is too short, which errs towards fewer boots. It is used only once a worker is warm.
        latency = snapshot.page_latency or snapshot.expected_page_latency(self.fleet)
        counts = rules.Counts(unfinished, snapshot.warm, started, snapshot.boot_seconds, latency, saturated, head_start)
        return rules.plan(self.fleet, counts)

    def _trusts_worker_limit(self) -> bool:
        return self.clock() - self.state.worker_limit_confirmed_at < _TRUSTED_SECONDS

    def _must_save_calls(self) -> bool:
        """Demand that grows page by page would use a minute's calls in seconds. So the second half is spread out."""
        since_last = self.clock() - self.state.worker_limit_confirmed_at
        return 2 * len(self._recent_calls()) >= self._calls_a_minute and since_last < 2 * 60 / self._calls_a_minute

    def _recent_calls(self) -> list[float]:
        minute_ago = self.clock() - 60
        return [then for then in self.state.management_calls if then > minute_ago]

    def _is_fresh(self) -> bool:
        return self.clock() - self.state.snapshot.at < _FRESH_SECONDS

    def _needs_snapshot(self, unfinished: int) -> bool:
        state, snapshot = self.state, self.state.snapshot
        if self._is_fresh():
            return False
        if not (unfinished or snapshot.started):  # A worker may have come and read its page between two snapshots.
            return self.reported_at > snapshot.at
        if self.clock() - snapshot.at >= 60 / (_SHARE_FOR_ROUTINE * self._calls_a_minute):
            return True
        worker_limit = self._plan(unfinished).worker_limit
        if unfinished and not self.in_flight_before and worker_limit < state.worker_limit:
            return True
        # Workers that had no pages may be gone since the last snapshot, and would boot again.
        surely_up = min(snapshot.warm, rules.workers_for(self.in_flight_before, self.fleet))
        asked_for = min(max(worker_limit, state.worker_limit), rules.workers_for(unfinished, self.fleet))
        return asked_for - surely_up > self.fleet.max_parallel_boots

    def _take_snapshot(self) -> bool:
        state, before = self.state, self.state.snapshot
        if not self._take_call():
            return False
        try:
            listed = self.controls.workers()
        except RunpodError as error:
            self._note_refusal(error)
            return False
        state.management_trouble = None
        snapshot = state.snapshot = take_snapshot(self.fleet, before, listed, self.controls.reports(), self.clock())
        if snapshot.warm or snapshot.last_result_at > before.last_result_at:
            state.failed_boots, state.boots = 0, BootHistory()
        elif self.in_flight_before and state.busy_since is not None and state.busy_since <= before.at:
            needed = min(state.worker_limit, max(1, rules.workers_for(state.fewest_in_flight, self.fleet)))
            state.failed_boots += failed_boots(state.boots, before, snapshot, needed, state.busy_since)
        else:
            state.boots = BootHistory()
        state.fewest_in_flight = self.in_flight_before
        return True

    def _write(self, worker_limit: int) -> bool:
        state, before = self.state, (self.state.worker_limit, self.state.worker_limit_confirmed_at)
        if not self._take_call():
            return False
        # Saved first: if we crash in the call, the next cycle must not trust the old value.
        state.worker_limit, state.worker_limit_confirmed_at = max(worker_limit, state.worker_limit), 0
        self.controls.save(state)
        try:
            self.controls.set_worker_limit(worker_limit)
        except RunpodError as error:
            if error.status and error.status < 500:
                state.worker_limit, state.worker_limit_confirmed_at = before
            if error.status in (400, 422) and worker_limit > state.worker_limit:
                state.refused_worker_limit, state.refused_at = worker_limit, self.clock()
            else:
                self._note_refusal(error)
            return False
        state.worker_limit, state.worker_limit_confirmed_at = worker_limit, self.clock()
        return True

    def _most_without_a_limit(self) -> int:
        """With the worker limit out of reach, the pages that we submit must limit the boots, unless it is low enough.

        Each may be a RunPod job of its own, however many a job can hold.
        """
        recent = sum(self.clock() - report.result_at < _RECENT_RESULT_SECONDS for report in self.controls.reports())
        surely_up = min(recent, rules.workers_for(self.in_flight_before, self.fleet))
        most_workers = min(self.fleet.max_workers, surely_up + self.fleet.max_parallel_boots)
        is_low_enough = self._trusts_worker_limit() and self.state.worker_limit <= most_workers
        within_limit = rules.most_in_flight(self.fleet, self.state.worker_limit) if is_low_enough else 0
        return max(within_limit, self.fleet.jobs_per_worker * most_workers)

    def _watch_saturation(self, unfinished: int) -> None:
        state, snapshot, now = self.state, self.state.snapshot, self.clock()
        waiting, before = unfinished - snapshot.warm * self.fleet.pages_per_worker, state.saturation
        if waiting <= 0 or not snapshot.warm:
            state.saturation = None
        elif before is None or before.warm != snapshot.warm:
            state.saturation = Saturation(since=now, warm=snapshot.warm, waiting=waiting)
        elif now - before.since >= _SATURATED_SECONDS:
            stays = rules.still_waiting_after_a_boot(before.waiting, waiting, now - before.since, snapshot.boot_seconds)
            state.saturation = Saturation(since=now, warm=snapshot.warm, waiting=waiting, stays=stays)

    @property
    def _calls_a_minute(self) -> int:
        return max(_LEAST_CALLS_A_MINUTE, CALLS_A_MINUTE // self.models)

    def _take_call(self) -> bool:
        state, now = self.state, self.clock()
        state.management_calls = self._recent_calls()
        if now < state.management_after or len(state.management_calls) >= self._calls_a_minute:
            return False
        state.management_calls.append(now)
        return True

    def _note_refusal(self, error: RunpodError) -> None:
        self.state.management_after = self.clock() + (error.retry_after or _PAUSE_AFTER_REFUSAL)
        self.state.management_trouble = f"The fleet's worker limit cannot be set. {error}"
