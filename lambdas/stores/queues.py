"""The queues. A message is only a hint to look at the table, so any may come twice or late."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from lambdas.stores.files import Stored
from pagefleet.cloud.names import PRIORITIES, page_queue
from pagefleet.schemas.events import Event

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

MESSAGES_AT_ONCE = 10
RETRY_DELAY_SECONDS = 5
_LONGEST_DELAY_SECONDS = 900
_BUSY_MESSAGES = 20
_WITHDRAW_AGAIN_SECONDS = 11


class Message(BaseModel):
    version: Literal[1] = 1


class JobMessage(Message):
    job_id: str


class PageMessage(JobMessage):
    page: int


class BatchMessage(Message):
    batch_id: str


class WebhookMessage(Message):
    webhook: str
    event: Event


class ModelMessage(Message):
    model: str
    own_wakes: int = 0
    """How often in a row dispatch has woken itself."""
    stopped_job: str | None = None


class Queues:
    def __init__(self, client: "SQSClient", urls: dict[str, str]) -> None:
        self._sqs = client
        self._urls = urls

    def ask_split(self, job_id: str, group: str | None = None) -> None:
        """The group asks SQS to let other work past a batch's many files."""
        self._send("split", JobMessage(job_id=job_id), **({"MessageGroupId": group} if group else {}))

    def ask_batch(self, batch_id: str) -> None:
        self._send("assemble", BatchMessage(batch_id=batch_id))

    def ask_assemble(self, job_id: str) -> None:
        self._send("assemble", JobMessage(job_id=job_id))

    def ask_webhook(self, name: str, event: Event) -> None:
        """The group asks SQS to let other receivers' events past those of one that is slow."""
        self._send("webhooks", WebhookMessage(webhook=name, event=event), MessageGroupId=name)

    def wake_dispatch(self, model: str, delay: int = 0, own_wakes: int = 0) -> None:
        self._send("dispatch", ModelMessage(model=model, own_wakes=own_wakes), min(delay, _LONGEST_DELAY_SECONDS))

    def ask_withdraw(self, model: str, job_id: str, own_wakes: int = 0) -> None:
        message = ModelMessage(model=model, stopped_job=job_id, own_wakes=own_wakes)
        self._send("dispatch", message, _WITHDRAW_AGAIN_SECONDS if own_wakes else 0)

    def tell_of_arrival(self, file: Stored) -> None:
        """In place of S3's own event."""
        event = {"version": "0", "detail": {"bucket": {"name": file.bucket}, "object": {"key": file.key}}}
        self._sqs.send_message(QueueUrl=self._urls["split"], MessageBody=json.dumps(event))

    def queue_pages(
        self, model: str, lane: str, job_id: str, numbers: Sequence[int], *, after_a_pause: bool = False
    ) -> None:
        """At most MESSAGES_AT_ONCE pages. The group asks SQS to share fairly between jobs in one queue."""
        entries: list[Any] = [
            {
                "Id": str(number),
                "MessageBody": PageMessage(job_id=job_id, page=number).model_dump_json(),
                "MessageGroupId": job_id,
                "DelaySeconds": RETRY_DELAY_SECONDS if after_a_pause else 0,
            }
            for number in numbers
        ]
        if failed := self._sqs.send_message_batch(QueueUrl=self._urls[page_queue(model, lane)], Entries=entries).get(
            "Failed"
        ):
            raise RuntimeError(f"SQS refused {len(failed)} page messages: {failed[0]['Code']}")

    def take_pages(self, model: str, lane: str, most: int) -> list[tuple[str, str]]:
        """Each message's body and receipt. Without a wait, SQS may answer empty while pages are queued."""
        reply = self._sqs.receive_message(
            QueueUrl=self._urls[page_queue(model, lane)],
            MaxNumberOfMessages=min(most, MESSAGES_AT_ONCE),
            WaitTimeSeconds=1,
        )
        return [(message["Body"], message["ReceiptHandle"]) for message in reply.get("Messages", [])]

    def drop_pages(self, model: str, lane: str, receipts: Sequence[str]) -> None:
        """One that SQS fails to delete comes again, and is then found to be a duplicate."""
        entries: list[Any] = [{"Id": str(index), "ReceiptHandle": receipt} for index, receipt in enumerate(receipts)]
        if entries:
            self._sqs.delete_message_batch(QueueUrl=self._urls[page_queue(model, lane)], Entries=entries)

    def retry_in(self, queue: str, receipt: str, seconds: int) -> None:
        self._sqs.change_message_visibility(
            QueueUrl=self._urls[queue], ReceiptHandle=receipt, VisibilityTimeout=seconds
        )

    def pages_waiting(self, model: str) -> int:
        return sum(self._count(page_queue(model, lane), "", "Delayed") for lane in PRIORITIES)

    def has_no_pages(self, model: str) -> bool:
        return not any(self._count(page_queue(model, lane), "", "Delayed", "NotVisible") for lane in PRIORITIES)

    def is_busy(self, queue: str) -> bool:
        return self._count(queue, "") > _BUSY_MESSAGES

    def _count(self, queue: str, *kinds: str) -> int:
        """SQS's estimate, which can lag by a minute."""
        names: list[Any] = [f"ApproximateNumberOfMessages{kind}" for kind in kinds]
        reply = self._sqs.get_queue_attributes(QueueUrl=self._urls[queue], AttributeNames=names)
        return sum(map(int, reply["Attributes"].values()))

    def _send(self, queue: str, message: Message, delay: Any = 0, **more: Any) -> None:
        body = message.model_dump_json()
        self._sqs.send_message(QueueUrl=self._urls[queue], MessageBody=body, DelaySeconds=delay, **more)
