"""The API's view of a model's fleet: its pages, its workers, and what limits their number now."""

import time
from datetime import UTC, datetime

from lambdas.scaling.bottleneck import bottleneck
from lambdas.scaling.rules import IDLE
from lambdas.scaling.state import FleetSnapshot
from lambdas.scaling.wait_reason import wait_reason
from lambdas.services import Services
from pagefleet.schemas.fleets import FleetView, ServerLoad
from pagefleet.schemas.reasons import Reason

_LOAD_SHOWN_SECONDS = 900


def fleet_view(services: Services, name: str) -> FleetView:
    model, record, now = services.config.model_named(name), services.fleets.get(name), time.time()
    state, seen = record.state, record.state.snapshot
    backlog, in_flight = services.queues.pages_waiting(name), services.pages.count_in_flight(name)
    limit = wait_reason(name, record, now, has_pages=bool(backlog + in_flight))
    queued = {queue: services.queues.length(queue) for queue in ("split", "collect", "assemble")}
    slowest = None if limit else bottleneck(model.fleet, record, queued, backlog, in_flight, now)
    if limit is None and backlog + in_flight:
        limit = (
            Reason(code="management_trouble", message=state.management_trouble) if state.management_trouble else None
        )
        limit = limit or _with_image_pull_note(state.limit, seen)
    return FleetView(
        model=name,
        backlog=backlog,
        in_flight=in_flight,
        warm=seen.warm,
        booting=len(seen.booting),
        workers_seen_at=datetime.fromtimestamp(seen.at, UTC) if seen.at else None,
        ceiling=state.worker_limit,
        max_workers=model.fleet.max_workers,
        configured_window=model.ctx,
        served_window=record.served_context_length(model),
        servers=[
            ServerLoad(
                worker_id=report.id,
                reported_at=datetime.fromtimestamp(report.result_at, UTC),
                cache_use=report.load.get("cache_use"),
                running=report.load.get("running"),
                waiting=report.load.get("waiting"),
            )
            for report in services.fleets.reports(name)
            if report.load and now - report.result_at < _LOAD_SHOWN_SECONDS
        ],
        limit=limit or IDLE,
        bottleneck=slowest,
    )


def _with_image_pull_note(limit: Reason | None, seen: FleetSnapshot) -> Reason | None:
    """Explain why no worker is warm or booting for some minutes after a deploy, which is normal."""
    if limit is None or seen.started or seen.idle or not seen.initializing:
        return limit
    return Reason(code=limit.code, message=f"{limit.message} RunPod is pulling the image, which it does not bill.")
