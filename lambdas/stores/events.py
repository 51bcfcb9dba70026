"""The account's default EventBridge bus."""

from typing import TYPE_CHECKING

from pagefleet.cloud.names import EVENT_SOURCE
from pagefleet.schemas.events import Event

if TYPE_CHECKING:
    from mypy_boto3_events import EventBridgeClient


class Events:
    def __init__(self, client: "EventBridgeClient") -> None:
        self._bus = client

    def put(self, event: Event) -> None:
        reply = self._bus.put_events(
            Entries=[{"Source": EVENT_SOURCE, "DetailType": event.type, "Detail": event.model_dump_json()}]
        )
        if reply["FailedEntryCount"]:  # It comes with a 200, so boto3 neither raises nor tries again.
            raise RuntimeError(f"EventBridge refused an event: {reply['Entries'][0].get('ErrorCode')}")
