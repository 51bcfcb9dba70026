import heapq
import time
from collections import deque
from dataclasses import dataclass
from itertools import count

from devstack.template import name_in


@dataclass
class Message:
    id: str
    body: str
    sent_at: float
    deliveries: int = 0
    visible_at: float = 0


class Queue:
    def __init__(self, properties):
        self.properties, self.ready, self.hidden, self._due = properties, deque(), {}, []

    def hide(self, message, seconds):
        message.visible_at = time.time() + seconds
        self.hidden[message.id] = message
        heapq.heappush(self._due, (message.visible_at, int(message.id)))

    def reveal(self):
        while self._due and self._due[0][0] <= time.time():
            at, number = heapq.heappop(self._due)
            if (message := self.hidden.get(str(number))) and message.visible_at == at:
                self.ready.append(self.hidden.pop(message.id))
        while self.ready and time.time() - self.ready[0].sent_at > self.properties["MessageRetentionPeriod"]:
            self.ready.popleft()
        return self


class Sqs:
    def __init__(self, queues, faults):
        self.queues = {name: Queue(properties) for name, properties in queues.items()}
        self._faults, self._numbers = faults, count()

    def send_message(self, QueueUrl, MessageBody, DelaySeconds=0, **_):
        for lateness in self._faults.deliveries():
            message = Message(str(next(self._numbers)), MessageBody, time.time())
            self.queues[name_in(QueueUrl)].hide(message, DelaySeconds + lateness)

    def send_message_batch(self, QueueUrl, Entries):
        assert 1 <= len(Entries) <= 10
        for entry in Entries:
            self.send_message(QueueUrl, **entry)
        return {}

    def receive_message(self, QueueUrl, MaxNumberOfMessages, **_):
        queue, taken = self.queues[name_in(QueueUrl)].reveal(), []
        policy = queue.properties["RedrivePolicy"]
        while queue.ready and len(taken) < MaxNumberOfMessages:
            message = queue.ready.popleft()
            message.deliveries += 1
            if message.deliveries > policy["maxReceiveCount"]:
                self.queues[name_in(policy["deadLetterTargetArn"])].ready.append(message)
                continue
            queue.hide(message, queue.properties["VisibilityTimeout"])
            attributes = {"ApproximateReceiveCount": str(message.deliveries)}
            names = {"MessageId": message.id, "ReceiptHandle": message.id, "MD5OfBody": ""}
            taken.append({**names, "Body": message.body, "Attributes": attributes})
        return {"Messages": taken}

    def delete_message_batch(self, QueueUrl, Entries):
        for entry in Entries:
            self.queues[name_in(QueueUrl)].hidden.pop(entry["ReceiptHandle"], None)

    def change_message_visibility(self, QueueUrl, ReceiptHandle, VisibilityTimeout):
        queue = self.queues[name_in(QueueUrl)]
        if message := queue.hidden.get(ReceiptHandle):
            queue.hide(message, VisibilityTimeout)

    def get_queue_attributes(self, QueueUrl, AttributeNames):
        queue = self.queues[name_in(QueueUrl)].reveal()
        delayed = sum(not message.deliveries for message in queue.hidden.values())
        counts = {"": len(queue.ready), "Delayed": delayed, "NotVisible": len(queue.hidden) - delayed}
        return {
            "Attributes": {name: counts[name.removeprefix("ApproximateNumberOfMessages")] for name in AttributeNames}
        }
