"""Which stage limits a model's throughput now, and the setting that lifts that limit."""

from collections.abc import Mapping

from lambdas.scaling.state import FleetRecord
from pagefleet.cloud.names import MODEL_PAGES_A_SECOND
from pagefleet.config import FleetConfig
from pagefleet.schemas.reasons import Reason

# More messages than this are some seconds' work for a stage, and so no passing burst.
_LONG_QUEUE = 100
_RECENT_SECONDS = 60
# Dispatch aims at two pages in flight for a slot, since some are on their way to the worker or back.
_WELL_SUPPLIED = 1.5
_RAISE = "Raise lambda_concurrency."


def bottleneck(
    fleet: FleetConfig, record: FleetRecord, queued: Mapping[str, int], backlog: int, in_flight: int, now: float
) -> Reason | None:
    """`queued` is the length of each function's queue. The last stage that is behind is the one that sets the pace."""
    refusal, warm_slots = record.signals.refusal, record.state.snapshot.warm * fleet.pages_per_worker
    if queued["assemble"] > _LONG_QUEUE:
        return Reason(code="assemble_behind", message=f"{queued['assemble']} files wait for assemble. {_RAISE}")
    if queued["collect"] > _LONG_QUEUE:
        return Reason(code="collect_behind", message=f"{queued['collect']} page results wait for collect. {_RAISE}")
    if backlog and refusal and refusal.status == 429 and now - refusal.at < _RECENT_SECONDS:
        return Reason(code="runpod_rate_limit", message="RunPod takes no more jobs a second. Raise pages_per_job.")
    if backlog > _LONG_QUEUE and in_flight < _WELL_SUPPLIED * warm_slots and not record.state.management_trouble:
        message = f"{backlog} pages wait for dispatch, with {in_flight} in flight for {warm_slots} slots. {_RAISE}"
        return Reason(code="dispatch_behind", message=message)
    if queued["split"] > _LONG_QUEUE and backlog + in_flight < fleet.slots:
        return Reason(code="split_behind", message=f"{queued['split']} files wait for split. {_RAISE}")
    speed = warm_slots / record.state.snapshot.expected_page_latency(fleet)
    if backlog > _LONG_QUEUE and speed > MODEL_PAGES_A_SECOND:
        message = (
            f"The workers can read {speed:.0f} pages a second, but one model passes at most {MODEL_PAGES_A_SECOND}. "
            "Divide the work among several models."
        )
        return Reason(code="model_rate_limit", message=message)
    if backlog + in_flight > fleet.slots:
        return Reason(code="fleet_full", message="The pipeline keeps up, and pages wait for GPUs. Raise max_workers.")
    return None
