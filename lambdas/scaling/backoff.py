"""How long dispatch waits after RunPod has refused a submission."""

from lambdas.scaling.state import Refusal
from pagefleet.cloud.runpod import RunpodError

_LONGEST_BACKOFF_SECONDS = 60


def after_submitting(
    last: Refusal | None, error: RunpodError | None, now: float, *, any_accepted: bool
) -> Refusal | None:
    """What to record, if anything. Unless RunPod asks for a wait, there is none until it refuses two whole cycles."""
    if error is None:
        return last.model_copy(update={"cycles": 0}) if last and last.cycles else None
    cycles = 0 if any_accepted else 1 + (last.cycles if last else 0)
    backoff = min(2 ** min(cycles - 2, 10), _LONGEST_BACKOFF_SECONDS) if cycles > 1 else 0
    return Refusal(
        at=now, until=now + (error.retry_after or backoff), cause=str(error), status=error.status, cycles=cycles
    )
