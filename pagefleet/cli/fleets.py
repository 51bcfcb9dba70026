"""`pagefleet status` and `pagefleet resume`."""

from collections.abc import Iterator
from datetime import UTC, datetime

from pagefleet.client.operator import Operator
from pagefleet.schemas.fleets import FleetView, ServerLoad


def resume(client: Operator, model: str | None) -> list[str]:
    names = [model] if model else [one.model for one in client.fleets() if one.limit.code == "paused"]
    return [f"{client.resume_fleet(name).model} is resumed." for name in names] or ["No model is paused."]


def describe(fleet: FleetView) -> Iterator[str]:
    seen = f" (seen {_ago(fleet.workers_seen_at)})" if fleet.workers_seen_at else ""
    yield fleet.model
    yield f"  Pages       {fleet.backlog} waiting, {fleet.in_flight} in flight"
    yield (
        f"  Workers     {fleet.warm} warm, {fleet.booting} booting{seen}; "
        f"worker limit {fleet.ceiling}, max_workers {fleet.max_workers}"
    )
    if fleet.configured_window:
        yield f"  Context     {fleet.configured_window} configured, {fleet.served_window or 'not yet'} served"
    for server in fleet.servers:
        yield f"  Server      {server.worker_id}: {_load(server)} ({_ago(server.reported_at)})"
    yield f"  Limited by  {fleet.limit.code}: {fleet.limit.message}"
    if fleet.bottleneck:
        yield f"  Bottleneck  {fleet.bottleneck.code}: {fleet.bottleneck.message}"


def _load(server: ServerLoad) -> str:
    parts = (("cache {:.0%}", server.cache_use), ("{:.0f} running", server.running), ("{:.0f} queued", server.waiting))
    return ", ".join(form.format(value) for form, value in parts if value is not None)


def _ago(then: datetime) -> str:
    seconds = max(0, (datetime.now(UTC) - then).total_seconds())
    return f"{seconds:.0f} s ago" if seconds < 120 else f"{seconds / 60:.0f} min ago"
