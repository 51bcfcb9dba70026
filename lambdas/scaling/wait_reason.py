"""Why a model's pages are not being read, in words for a caller."""

from lambdas.scaling.circuit_breaker import is_stalled, pause_reason
from lambdas.scaling.state import FleetRecord
from pagefleet.schemas.reasons import Reason


def wait_reason(name: str, record: FleetRecord, now: float, *, has_pages: bool = True) -> Reason | None:
    """Why no page is being read, if that is so."""
    state = record.state
    paused = pause_reason(name, state, record.signals, now)
    if paused or not has_pages:
        return paused
    if state.held:
        return state.held
    if (refusal := record.signals.refusal) and refusal.cycles:
        return Reason(code="fleet_trouble", message=refusal.cause)
    if state.snapshot.has_no_gpu:
        message = "RunPod has no GPU to offer, and the pages wait. More pools in `gpus` or more `data_centers` help."
        return Reason(code="no_gpu", message=message)
    if is_stalled(state, now):
        return Reason(
            code="stalled", message="Workers are running, but no page has finished for a long time. See their logs."
        )
    return None
