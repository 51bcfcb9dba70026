"""The queues. A message is only a hint to look at the table, so any may come twice or late."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

BATCH = 10
_RETRY_DELAY_SECONDS = 5


class Message(BaseModel):
    version: Literal[1] = 1


class JobMessage(Message):
    job_id: str


class PageMessage(JobMessage):
    page: int
    ended_submission: int = 0


class ModelMessage(Message):
    model: str


class Queues:
    def __init__(self, client: "SQSClient", urls: dict[str, str]) -> None:
        self._sqs = client
        self._urls = urls

    def ask_split(self, job_id: str) -> None:
        self._send("split", JobMessage(job_id=job_id))

    def ask_assemble(self, job_id: str) -> None:
        self._send("assemble", JobMessage(job_id=job_id))

    def wake_dispatch(self, model: str) -> None:
        self._send("dispatch", ModelMessage(model=model))

    def queue_pages(self, model: str, job_id: str, numbers: Sequence[int], ended_submission: int = 0) -> None:
        """At most BATCH pages. The group makes SQS share fairly between a long job and a short one."""
        entries: list[Any] = [
            {
                "Id": str(number),
                "MessageBody": PageMessage(
                    job_id=job_id, page=number, ended_submission=ended_submission
                ).model_dump_json(),
                "MessageGroupId": job_id,
                "DelaySeconds": _RETRY_DELAY_SECONDS if ended_submission else 0,
            }
            for number in numbers
        ]
        if failed := self._sqs.send_message_batch(QueueUrl=self._pages_url(model), Entries=entries).get("Failed"):
            raise RuntimeError(f"SQS refused {len(failed)} page messages: {failed[0]['Code']}")

    def take_pages(self, model: str, most: int) -> list[tuple[str, str]]:
        """Each message's body and receipt. Without a wait, SQS may answer empty while pages are queued."""
        reply = self._sqs.receive_message(
            QueueUrl=self._pages_url(model), MaxNumberOfMessages=min(most, BATCH), WaitTimeSeconds=1
        )
        return [(message["Body"], message["ReceiptHandle"]) for message in reply.get("Messages", [])]

    def drop_pages(self, model: str, receipts: Sequence[str]) -> None:
        """One that SQS fails to delete comes again, and is then found to be a duplicate."""
        if entries := [{"Id": str(index), "ReceiptHandle": receipt} for index, receipt in enumerate(receipts)]:
            self._sqs.delete_message_batch(QueueUrl=self._pages_url(model), Entries=entries)  # type: ignore[arg-type]

    def retry_in(self, queue: str, receipt: str, seconds: int) -> None:
        self._sqs.change_message_visibility(
            QueueUrl=self._urls[queue], ReceiptHandle=receipt, VisibilityTimeout=seconds
        )

    def _pages_url(self, model: str) -> str:
        return self._urls[f"pages/{model}"]

    def _send(self, queue: str, message: Message) -> None:
        self._sqs.send_message(QueueUrl=self._urls[queue], MessageBody=message.model_dump_json())
