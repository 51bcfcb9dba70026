"""The circuit breaker: it pauses a model, so that a broken fleet wastes neither money nor the pages' attempts."""

from datetime import UTC, datetime

from lambdas.scaling.state import BootHistory, FleetSignals, FleetState, Pause
from pagefleet.schemas.reasons import Reason

MOST_FAILED_BOOTS = 3
FAILING_RUN = 10
_FIRST_PAUSE_SECONDS = 300
_LONGEST_PAUSE_SECONDS = 3600
_STALL_SECONDS = 600


def review_pause(state: FleetState, signals: FleetSignals, now: float) -> None:
    if signals.resumed_at > state.resumed_at:
        state.pause, state.failed_boots, state.resumed_at = None, 0, signals.resumed_at
        state.boots = BootHistory()
        state.snapshot.booting = {}  # The boots that the pause ended did not fail.
    pause = state.pause
    if pause and (signals.reported_at if pause.cause == "boots" else signals.read_at) > pause.since:
        pause = state.pause = None
    if pause and now < pause.until:
        state.failed_boots, state.boots = 0, BootHistory()
        return
    count = pause.count + 1 if pause else 1
    until = now + min(_FIRST_PAUSE_SECONDS * 2 ** min(count - 1, 10), _LONGEST_PAUSE_SECONDS)
    if state.failed_boots >= (1 if pause else MOST_FAILED_BOOTS):
        message = "Its workers fail to start, or die before their first page. See RunPod's logs: can it pull the image?"
        state.pause = Pause(cause="boots", message=message, since=now, until=until, count=count)
        state.failed_boots, state.boots = 0, BootHistory()
    elif len(signals.failing) >= FAILING_RUN and signals.failed_at > (pause.until if pause else state.resumed_at):
        message = f"{FAILING_RUN} pages failed in a row, the last as {signals.failure_code}. See the workers' logs."
        state.pause = Pause(cause="pages", message=message, since=now, until=until, count=count)


def pause_reason(model: str, state: FleetState, signals: FleetSignals, now: float) -> Reason | None:
    if state.pause is None or signals.resumed_at > state.resumed_at:
        return None
    next_try = datetime.fromtimestamp(state.pause.until, UTC).strftime("%H:%M UTC")
    trial = f"One worker tries again at {next_try}" if now < state.pause.until else "One worker is trying again"
    message = (
        f"{model} is paused, and its pages wait. {state.pause.message} {trial}; `pagefleet resume` ends the pause."
    )
    return Reason(code="paused", message=message)


def seconds_without_a_result(state: FleetState, now: float) -> float:
    """Counts only while pages are at RunPod."""
    return 0 if state.busy_since is None else now - max(state.busy_since, state.snapshot.last_result_at)


def is_stalled(state: FleetState, now: float) -> bool:
    """Workers are billed, pages wait, and none has finished for long."""
    return bool(state.snapshot.warm or state.snapshot.overdue) and seconds_without_a_result(state, now) > _STALL_SECONDS
