"""The SQS queues."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from lambdas.model.job import Job, Step, next_step
from lambdas.model.messages import (
    BaseMessage,
    CancelPages,
    DeliverWebhook,
    FileArrived,
    Message,
    ReadPage,
    RunBatchStep,
    RunDispatch,
    RunErasures,
    RunJobStep,
    parse_message,
)
from lambdas.model.objects import S3Object
from pagefleet.cloud.names import PRIORITIES, express_queue, page_queue
from pagefleet.schemas.events import Event

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

MESSAGES_AT_ONCE = 10
RETRY_DELAY_SECONDS = 5
INDEX_LAG_SECONDS = 2
_LONGEST_DELAY_SECONDS = 900
_BUSY_MESSAGES = 20
_WAKE_EVERY_SECONDS = 1
# Without a backlog nobody takes the copies, so a new one may lie behind many whose jobs are done.
_MOST_COPIES = 100
_CANCEL_AGAIN_SECONDS = 11
_QUEUE_OF = {Step.SPLIT: "split"} | dict.fromkeys(
    (Step.ASSEMBLE, Step.EXPORT_REVIEWS, Step.NOTIFY, Step.ERASE), "assemble"
)


class Queues:
    def __init__(self, client: "SQSClient", urls: dict[str, str]) -> None:
        """Each URL may be relative to the first."""
        self._sqs = client
        self._urls = {name: urljoin(next(iter(urls.values())), url) for name, url in urls.items()}
        self._next_wake: dict[tuple[str, bool], float] = {}

    def request_step(self, job_id: str, step: Step, group: str | None = None, *, express: bool = False) -> None:
        """The group asks SQS to let other work past a batch's many files. `express` is for what a person waits for."""
        for queue in (_QUEUE_OF[step], *([express_queue(_QUEUE_OF[step])] if express else [])):
            self._send(queue, RunJobStep(job_id=job_id, step=step), group=group)

    def request_next_step(self, *jobs: Job | None) -> None:
        """Sends nothing for a job that is gone or done, or waits for its upload or its pages."""
        messages: dict[str, list[BaseMessage]] = {}
        for job in jobs:
            if job and (step := next_step(job)) in _QUEUE_OF:
                for queue in (_QUEUE_OF[step], *([] if job.low_priority else [express_queue(_QUEUE_OF[step])])):
                    messages.setdefault(queue, []).append(RunJobStep(job_id=job.id, step=step))
        for queue, some in messages.items():
            self._send_all(queue, some)

    def take_express(self, queue: str) -> list[Message]:
        """They are deleted at once, since each is a copy of a message that is in the queue itself."""
        messages: list[Message] = []
        while len(messages) < _MOST_COPIES and (taken := self._receive(express_queue(queue), MESSAGES_AT_ONCE, 0)):
            self._delete(express_queue(queue), [receipt for _, receipt in taken])
            messages += [parse_message(queue, body) for body, _ in taken]
        return messages

    def hand_back(self, queue: str, messages: Sequence[BaseMessage]) -> None:
        """As new messages, which do not count as failed deliveries. Each is sent once, or duplicates would multiply."""
        self._send_all(queue, list({repr(message): message for message in messages}.values()))

    def request_batch_step(self, batch_id: str, delay: int = 0) -> None:
        self._send("assemble", RunBatchStep(batch_id=batch_id), delay)

    def request_erasures(self, delay: int = 0) -> None:
        """Delayed, so that the indexes have the erasure, and every job that was created before it."""
        self._send("assemble", RunErasures(), INDEX_LAG_SECONDS + 1 + delay)

    def request_webhook(self, name: str, event: Event) -> None:
        """The group asks SQS to let other receivers' events past those of one that is slow."""
        self._send("webhooks", DeliverWebhook(webhook=name, event=event), group=name)

    def wake_dispatch(self, model: str, delay: int = 0, own_wakes: int = 0, *, has_new_pages: bool = False) -> None:
        message = RunDispatch(model=model, own_wakes=own_wakes, has_new_pages=has_new_pages)
        self._send("dispatch", message, min(delay, _LONGEST_DELAY_SECONDS))

    def wake_dispatch_soon(self, model: str, *, has_new_pages: bool = False) -> None:
        """At once after a quiet second. Otherwise one delayed wake serves all who ask before it is due."""
        now, due = time.time(), self._next_wake.get((model, has_new_pages), 0)
        if now >= due:
            delay = _WAKE_EVERY_SECONDS if now - due < _WAKE_EVERY_SECONDS else 0
            self.wake_dispatch(model, delay, has_new_pages=has_new_pages)
            self._next_wake[model, has_new_pages] = now + delay

    def request_cancel(self, model: str, job_id: str, own_wakes: int = 0) -> None:
        message = CancelPages(model=model, stopped_job=job_id, own_wakes=own_wakes)
        self._send("dispatch", message, _CANCEL_AGAIN_SECONDS if own_wakes else 0)

    def report_upload(self, bucket: str, key: str) -> None:
        for queue in ("split", express_queue("split")):
            self._send(queue, FileArrived(bucket=bucket, key=key))

    def report_arrival(self, file: S3Object) -> None:
        """In place of S3's own event, which was lost."""
        self._send("split", FileArrived(bucket=file.bucket, key=file.key))

    def queue_pages(self, model: str, priority: str, job_id: str, numbers: Sequence[int], delay: int = 0) -> None:
        """The group asks SQS to share fairly between the jobs in one queue."""
        messages = [ReadPage(job_id=job_id, page=number) for number in numbers]
        self._send_all(page_queue(model, priority), messages, MessageGroupId=job_id, DelaySeconds=delay)

    def take_pages(
        self, model: str, priority: str, most: int = MESSAGES_AT_ONCE, wait_seconds: int = 0
    ) -> list[tuple[str, str]]:
        """Each message's body and receipt. Without a wait, SQS may answer empty while pages are queued."""
        return self._receive(page_queue(model, priority), most, wait_seconds)

    def drop_pages(self, model: str, priority: str, receipts: Sequence[str]) -> None:
        """One that SQS fails to delete comes again, and is then found to be a duplicate."""
        self._delete(page_queue(model, priority), receipts)

    def put_back_pages(self, model: str, priority: str, receipts: Sequence[str]) -> None:
        for receipt in receipts:
            self.retry_in(page_queue(model, priority), receipt, 0)

    def retry_in(self, queue: str, receipt: str, seconds: int) -> None:
        self._sqs.change_message_visibility(
            QueueUrl=self._urls[queue], ReceiptHandle=receipt, VisibilityTimeout=seconds
        )

    def pages_waiting(self, model: str) -> int:
        return sum(self.pages_waiting_in(model, priority) for priority in PRIORITIES)

    def pages_waiting_in(self, model: str, priority: str) -> int:
        return self._count(page_queue(model, priority), "", "Delayed")

    def has_no_pages(self, model: str) -> bool:
        return not any(self._count(page_queue(model, priority), "", "Delayed", "NotVisible") for priority in PRIORITIES)

    def is_busy(self, queue: str) -> bool:
        return self.length(queue) > _BUSY_MESSAGES

    def length(self, queue: str) -> int:
        return self._count(queue, "")

    def _count(self, queue: str, *kinds: str) -> int:
        """SQS's estimate, which can lag by a minute."""
        names: list[Any] = [f"ApproximateNumberOfMessages{kind}" for kind in kinds]
        reply = self._sqs.get_queue_attributes(QueueUrl=self._urls[queue], AttributeNames=names)
        return sum(map(int, reply["Attributes"].values()))

    def _send(self, queue: str, message: BaseMessage, delay: int = 0, group: str | None = None) -> None:
        grouped: dict[str, Any] = {"MessageGroupId": group} if group else {}
        body = message.model_dump_json()
        self._sqs.send_message(QueueUrl=self._urls[queue], MessageBody=body, DelaySeconds=delay, **grouped)

    def _send_all(self, queue: str, messages: Sequence[BaseMessage], **options: object) -> None:
        entries: list[Any] = [
            {"Id": str(index), "MessageBody": message.model_dump_json(), **options}
            for index, message in enumerate(messages)
        ]
        for start in range(0, len(entries), MESSAGES_AT_ONCE):
            some = entries[start : start + MESSAGES_AT_ONCE]
            if failed := self._sqs.send_message_batch(QueueUrl=self._urls[queue], Entries=some).get("Failed"):
                raise RuntimeError(f"SQS refused {len(failed)} messages: {failed[0]['Code']}")

    def _receive(self, queue: str, most: int, wait_seconds: int) -> list[tuple[str, str]]:
        url = self._urls[queue]
        reply = self._sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=most, WaitTimeSeconds=wait_seconds)
        return [(message["Body"], message["ReceiptHandle"]) for message in reply.get("Messages", [])]

    def _delete(self, queue: str, receipts: Sequence[str]) -> None:
        entries: list[Any] = [{"Id": str(index), "ReceiptHandle": receipt} for index, receipt in enumerate(receipts)]
        if entries:
            self._sqs.delete_message_batch(QueueUrl=self._urls[queue], Entries=entries)
