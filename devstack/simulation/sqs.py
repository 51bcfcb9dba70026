"""SQS in memory, with delays, visibility timeouts, retention and dead-letter queues."""

import heapq
import time
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

from devstack.simulation.faults import Faults
from devstack.template import Properties, name_in


@dataclass
class Message:
    id: str
    body: str
    sent_at: float
    deliveries: int = 0
    visible_at: float = 0


class Queue:
    def __init__(self, properties: Properties) -> None:
        self.properties = properties
        self.ready: deque[Message] = deque()
        self.hidden: dict[str, Message] = {}
        self._due: list[tuple[float, int]] = []

    def hide(self, message: Message, seconds: float) -> None:
        message.visible_at = time.time() + seconds
        self.hidden[message.id] = message
        heapq.heappush(self._due, (message.visible_at, int(message.id)))

    def reveal(self) -> Self:
        """Make the messages that are due visible, and drop those past the retention period."""
        while self._due and self._due[0][0] <= time.time():
            at, number = heapq.heappop(self._due)
            if (message := self.hidden.get(str(number))) and message.visible_at == at:
                self.ready.append(self.hidden.pop(message.id))
        while self.ready and time.time() - self.ready[0].sent_at > self.properties["MessageRetentionPeriod"]:
            self.ready.popleft()
        return self


class Sqs:
    def __init__(self, queues: dict[str, Properties], faults: Faults) -> None:
        self.queues = {name: Queue(properties) for name, properties in queues.items()}
        self._faults, self._numbers = faults, count()

    def send_message(
        self, QueueUrl: str, MessageBody: str, DelaySeconds: float = 0, late_by: float = 0, **_: object
    ) -> None:
        for lateness in self._faults.deliveries():
            message = Message(str(next(self._numbers)), MessageBody, time.time() + late_by)
            self.queues[name_in(QueueUrl)].hide(message, DelaySeconds + late_by + lateness)

    def send_message_batch(self, QueueUrl: str, Entries: list[dict[str, Any]]) -> dict[str, Any]:
        assert 1 <= len(Entries) <= 10
        for entry in Entries:
            self.send_message(QueueUrl, **entry)
        return {}

    def receive_message(
        self, QueueUrl: str, MaxNumberOfMessages: int, WaitTimeSeconds: int, **_: object
    ) -> dict[str, Any]:
        assert 1 <= MaxNumberOfMessages <= 10
        if not WaitTimeSeconds and self._faults.running and self._faults.short_poll_misses():
            return {"Messages": []}
        queue, taken = self.queues[name_in(QueueUrl)].reveal(), list[dict[str, Any]]()
        policy = queue.properties.get("RedrivePolicy")
        while queue.ready and len(taken) < MaxNumberOfMessages:
            message = queue.ready.popleft()
            message.deliveries += 1
            if policy and message.deliveries > policy["maxReceiveCount"]:
                self.queues[name_in(policy["deadLetterTargetArn"])].ready.append(message)
                continue
            queue.hide(message, queue.properties.get("VisibilityTimeout", 30))
            attributes = {
                "ApproximateReceiveCount": str(message.deliveries),
                "SentTimestamp": f"{1000 * message.sent_at:.0f}",
            }
            names = {"MessageId": message.id, "ReceiptHandle": message.id, "MD5OfBody": ""}
            taken.append({**names, "Body": message.body, "Attributes": attributes})
        return {"Messages": taken}

    def delete_message_batch(self, QueueUrl: str, Entries: list[dict[str, str]]) -> None:
        for entry in Entries:
            self.queues[name_in(QueueUrl)].hidden.pop(entry["ReceiptHandle"], None)

    def change_message_visibility(self, QueueUrl: str, ReceiptHandle: str, VisibilityTimeout: float) -> None:
        queue = self.queues[name_in(QueueUrl)]
        if message := queue.hidden.get(ReceiptHandle):
            queue.hide(message, VisibilityTimeout)

    def get_queue_attributes(self, QueueUrl: str, AttributeNames: list[str]) -> dict[str, dict[str, int]]:
        queue = self.queues[name_in(QueueUrl)].reveal()
        delayed = sum(not message.deliveries for message in queue.hidden.values())
        counts = {"": len(queue.ready), "Delayed": delayed, "NotVisible": len(queue.hidden) - delayed}
        return {
            "Attributes": {name: counts[name.removeprefix("ApproximateNumberOfMessages")] for name in AttributeNames}
        }
