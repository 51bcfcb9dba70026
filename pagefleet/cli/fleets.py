"""`pagefleet status` and `pagefleet resume`."""

from collections.abc import Iterator
from datetime import UTC, datetime

from pagefleet.client import ApiClient
from pagefleet.fleets import FleetView, ServerLoad


async def status(client: ApiClient) -> list[str]:
    return [line for fleet in (await client.fleets()).fleets for line in _describe(fleet)]


async def resume(client: ApiClient, model: str | None) -> list[str]:
    names = [model] if model else [one.model for one in (await client.fleets()).fleets if one.limit.code == "paused"]
    return [f"{(await client.resume(name)).model} is resumed." for name in names] or ["No model is paused."]


def _describe(fleet: FleetView) -> Iterator[str]:
    seen = f" (seen {_ago(fleet.workers_seen_at)})" if fleet.workers_seen_at else ""
    yield fleet.model
    yield f"  Pages       {fleet.backlog} waiting, {fleet.in_flight} in flight"
    yield (
        f"  Workers     {fleet.warm} warm, {fleet.booting} booting{seen}; "
        f"ceiling {fleet.ceiling}, max_workers {fleet.max_workers}"
    )
    if fleet.configured_window:
        yield f"  Window      {fleet.configured_window} configured, {fleet.served_window or 'not yet'} served"
    for server in fleet.servers:
        yield f"  Server      {server.worker_id}: {_load(server)} ({_ago(server.reported_at)})"
    yield f"  Limited by  {fleet.limit.code}: {fleet.limit.message}"


def _load(server: ServerLoad) -> str:
    parts = (("cache {:.0%}", server.cache_use), ("{:.0f} running", server.running), ("{:.0f} queued", server.waiting))
    return ", ".join(form.format(value) for form, value in parts if value is not None)


def _ago(then: datetime) -> str:
    seconds = max(0, (datetime.now(UTC) - then).total_seconds())
    return f"{seconds:.0f} s ago" if seconds < 120 else f"{seconds / 60:.0f} min ago"
