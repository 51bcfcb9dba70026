"""What the queues carry. A message is only a hint to look at the table, so any may come twice or late."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import unquote_plus

from pydantic import BaseModel, Field, TypeAdapter

from lambdas.model.job import Step
from pagefleet.cloud.names import UPLOADS
from pagefleet.schemas.events import Event


class BaseMessage(BaseModel):
    version: Literal[1] = 1


class FileArrived(BaseMessage):
    kind: Literal["file_arrived"] = "file_arrived"
    bucket: str
    key: str


class UploadArrived(BaseMessage):
    """It comes to collect, since S3 sends a prefix's events to one queue only, and split needs it in two."""

    kind: Literal["upload_arrived"] = "upload_arrived"
    bucket: str
    key: str


class Greeting(BaseMessage):
    """What S3 sends when a deploy has set up a bucket's events."""

    kind: Literal["greeting"] = "greeting"


class RunJobStep(BaseMessage):
    kind: Literal["job_step"] = "job_step"
    job_id: str
    step: Step
    """The job's next step when this was sent. The receiver asks `next_step` again."""


class RunDispatch(BaseMessage):
    kind: Literal["dispatch"] = "dispatch"
    model: str
    own_wakes: int = 0
    """How many times in a row dispatch has woken itself."""
    has_new_pages: bool = False


class CancelPages(BaseMessage):
    kind: Literal["cancel_pages"] = "cancel_pages"
    model: str
    stopped_job: str
    own_wakes: int = 0


class ReadingWritten(BaseMessage):
    kind: Literal["reading_written"] = "reading_written"
    key: str
    time: datetime


class RunBatchStep(BaseMessage):
    kind: Literal["batch_step"] = "batch_step"
    batch_id: str


class RunErasures(BaseMessage):
    kind: Literal["erasures"] = "erasures"


class DeliverWebhook(BaseMessage):
    kind: Literal["webhook"] = "webhook"
    webhook: str
    event: Event


class ReadPage(BaseMessage):
    """The only message in the page queues. It is not routed, since dispatch takes just as many as RunPod can hold."""

    kind: Literal["page"] = "page"
    job_id: str
    page: int


Message = (
    FileArrived
    | UploadArrived
    | Greeting
    | RunJobStep
    | RunDispatch
    | CancelPages
    | ReadingWritten
    | RunBatchStep
    | RunErasures
    | DeliverWebhook
)
_MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])


def parse_message(queue: str, body: str) -> Message:
    """Raises ValueError for a body that is no message."""
    fields = json.loads(body)
    is_untagged = isinstance(fields, dict) and "kind" not in fields
    return _MESSAGE.validate_python(_tagged(queue, fields) if is_untagged else fields)


def _tagged(queue: str, fields: dict[str, Any]) -> dict[str, Any]:
    """S3's events have no tag, and neither had the messages of the first release."""
    match queue, fields:
        case "split", {"detail": {"bucket": {"name": bucket}, "object": {"key": key}}}:
            return {"kind": "file_arrived", "bucket": bucket, "key": key}
        case "collect", {"detail": {"object": {"key": key}}, "time": time}:
            return {"kind": "reading_written", "key": key, "time": time}
        case "collect", {"Records": [{"eventTime": time, "s3": {"bucket": {"name": name}, "object": {"key": key}}}]}:
            key = unquote_plus(str(key))
            kind = "upload_arrived" if key.startswith(UPLOADS) else "reading_written"
            return {"kind": kind, "bucket": name, "key": key, "time": time}
        case "collect", {"Event": "s3:TestEvent"}:
            return {"kind": "greeting"}
        case "assemble", {"batch_id": _}:
            return fields | {"kind": "batch_step"}
        case "split" | "assemble", _:
            return fields | {"kind": "job_step", "step": queue}
        case "dispatch", _:
            return fields | {"kind": "cancel_pages" if fields.get("stopped_job") else "dispatch"}
        case "webhooks", _:
            return fields | {"kind": "webhook"}
    return fields
