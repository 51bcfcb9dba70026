"""The SQS queues."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lambdas.model.job import Job, Step, next_step
from lambdas.model.messages import (
    BaseMessage,
    CancelPages,
    DeliverWebhook,
    FileArrived,
    ReadPage,
    RunBatchStep,
    RunDispatch,
    RunErasures,
    RunJobStep,
)
from lambdas.model.objects import S3Object
from pagefleet.cloud.names import PRIORITIES, page_queue
from pagefleet.schemas.events import Event

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

MESSAGES_AT_ONCE = 10
RETRY_DELAY_SECONDS = 5
INDEX_LAG_SECONDS = 2
_LONGEST_DELAY_SECONDS = 900
_BUSY_MESSAGES = 20
_CANCEL_AGAIN_SECONDS = 11
_QUEUE_OF = {Step.SPLIT: "split"} | dict.fromkeys(
    (Step.ASSEMBLE, Step.EXPORT_REVIEWS, Step.NOTIFY, Step.ERASE), "assemble"
)


class Queues:
    def __init__(self, client: "SQSClient", urls: dict[str, str]) -> None:
        self._sqs = client
        self._urls = urls

    def request_step(self, job_id: str, step: Step, group: str | None = None) -> None:
        """The group asks SQS to let other work past a batch's many files."""
        self._send(_QUEUE_OF[step], RunJobStep(job_id=job_id, step=step), group=group)

    def request_next_step(self, job: Job | None) -> None:
        """Sends nothing if the job is gone or done, or waits for its upload or its pages."""
        if job and (step := next_step(job)) in _QUEUE_OF:
            self.request_step(job.id, step)

    def request_batch_step(self, batch_id: str) -> None:
        self._send("assemble", RunBatchStep(batch_id=batch_id))

    def request_erasures(self, delay: int = 0) -> None:
        """Delayed, so that the indexes have the erasure, and every job that was created before it."""
        self._send("assemble", RunErasures(), INDEX_LAG_SECONDS + 1 + delay)

    def request_webhook(self, name: str, event: Event) -> None:
        """The group asks SQS to let other receivers' events past those of one that is slow."""
        self._send("webhooks", DeliverWebhook(webhook=name, event=event), group=name)

    def wake_dispatch(self, model: str, delay: int = 0, own_wakes: int = 0) -> None:
        self._send("dispatch", RunDispatch(model=model, own_wakes=own_wakes), min(delay, _LONGEST_DELAY_SECONDS))

    def request_cancel(self, model: str, job_id: str, own_wakes: int = 0) -> None:
        message = CancelPages(model=model, stopped_job=job_id, own_wakes=own_wakes)
        self._send("dispatch", message, _CANCEL_AGAIN_SECONDS if own_wakes else 0)

    def report_arrival(self, file: S3Object) -> None:
        """In place of S3's own event, which was lost."""
        self._send("split", FileArrived(bucket=file.bucket, key=file.key))

    def queue_pages(self, model: str, priority: str, job_id: str, numbers: Sequence[int], delay: int = 0) -> None:
        """The group asks SQS to share fairly between the jobs in one queue."""
        url = self._urls[page_queue(model, priority)]
        for start in range(0, len(numbers), MESSAGES_AT_ONCE):
            entries: list[Any] = [
                {
                    "Id": str(number),
                    "MessageBody": ReadPage(job_id=job_id, page=number).model_dump_json(),
                    "MessageGroupId": job_id,
                    "DelaySeconds": delay,
                }
                for number in numbers[start : start + MESSAGES_AT_ONCE]
            ]
            if failed := self._sqs.send_message_batch(QueueUrl=url, Entries=entries).get("Failed"):
                raise RuntimeError(f"SQS refused {len(failed)} page messages: {failed[0]['Code']}")

    def take_pages(self, model: str, priority: str, most: int) -> list[tuple[str, str]]:
        """Each message's body and receipt. Without a wait, SQS may answer empty while pages are queued."""
        reply = self._sqs.receive_message(
            QueueUrl=self._urls[page_queue(model, priority)],
            MaxNumberOfMessages=min(most, MESSAGES_AT_ONCE),
            WaitTimeSeconds=1,
        )
        return [(message["Body"], message["ReceiptHandle"]) for message in reply.get("Messages", [])]

    def drop_pages(self, model: str, priority: str, receipts: Sequence[str]) -> None:
        """One that SQS fails to delete comes again, and is then found to be a duplicate."""
        entries: list[Any] = [{"Id": str(index), "ReceiptHandle": receipt} for index, receipt in enumerate(receipts)]
        if entries:
            self._sqs.delete_message_batch(QueueUrl=self._urls[page_queue(model, priority)], Entries=entries)

    def retry_in(self, queue: str, receipt: str, seconds: int) -> None:
        self._sqs.change_message_visibility(
            QueueUrl=self._urls[queue], ReceiptHandle=receipt, VisibilityTimeout=seconds
        )

    def pages_waiting(self, model: str) -> int:
        return sum(self._count(page_queue(model, priority), "", "Delayed") for priority in PRIORITIES)

    def has_no_pages(self, model: str) -> bool:
        return not any(self._count(page_queue(model, priority), "", "Delayed", "NotVisible") for priority in PRIORITIES)

    def is_busy(self, queue: str) -> bool:
        return self._count(queue, "") > _BUSY_MESSAGES

    def _count(self, queue: str, *kinds: str) -> int:
        """SQS's estimate, which can lag by a minute."""
        names: list[Any] = [f"ApproximateNumberOfMessages{kind}" for kind in kinds]
        reply = self._sqs.get_queue_attributes(QueueUrl=self._urls[queue], AttributeNames=names)
        return sum(map(int, reply["Attributes"].values()))

    def _send(self, queue: str, message: BaseMessage, delay: int = 0, group: str | None = None) -> None:
        grouped: dict[str, Any] = {"MessageGroupId": group} if group else {}
        body = message.model_dump_json()
        self._sqs.send_message(QueueUrl=self._urls[queue], MessageBody=body, DelaySeconds=delay, **grouped)
