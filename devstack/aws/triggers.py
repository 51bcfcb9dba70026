"""What invokes the functions: SQS event source mappings and schedules."""

import logging
import re
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from devstack.aws.functions import InvocationError, Invokable, new_trace
from devstack.aws.proxy import TRACE_HEADER
from devstack.template import ACCOUNT, REGION, Properties

logger = logging.getLogger(__name__)

# Lambda's recursive loop detection stops a function that is invoked this often in one chain of messages.
MOST_HOPS = 16


class QueuePoller:
    """An event source mapping. The `sqs` client must use the function's own role, as Lambda's pollers do."""

    def __init__(self, mapping: Properties, queue_url: str, function: Invokable, sqs: Any) -> None:
        self._mapping, self._url, self._function, self._sqs = mapping, queue_url, function, sqs

    @property
    def function(self) -> Invokable:
        return self._function

    def run(self, stopping: threading.Event) -> None:
        concurrency = self._mapping.get("ScalingConfig", {}).get("MaximumConcurrency", 5)
        slots = threading.Semaphore(concurrency)
        with ThreadPoolExecutor(concurrency) as threads:
            while not stopping.is_set():
                if not slots.acquire(timeout=1):
                    continue
                try:
                    messages = self.receive(wait_seconds=1)
                except (BotoCoreError, ClientError) as error:
                    messages = []
                    if not stopping.wait(1):
                        logger.warning("Cannot poll %s: %s", self._url, error)
                threads.submit(self.deliver, messages).add_done_callback(lambda _: slots.release())

    def receive(self, wait_seconds: int = 0) -> list[Properties]:
        reply = self._sqs.receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=min(10, self._mapping.get("BatchSize", 10)),
            WaitTimeSeconds=wait_seconds,
            MessageSystemAttributeNames=["All"],
        )
        return list(reply.get("Messages", []))

    def deliver(self, messages: list[Properties]) -> None:
        """A failed message is not deleted, so SQS redelivers it and in the end moves it to the dead-letter queue."""
        hops = Counter[str]()
        for message in messages:
            hops |= _hops(message)
        if not messages:
            return
        if hops[self._function.name] >= MOST_HOPS and not self._function.allows_loops:
            logger.warning("%s was stopped: it ran %d times in one chain of messages", self._function.name, MOST_HOPS)
            return
        hops[self._function.name] += 1
        trace = f"{new_trace()};Lineage={','.join(f'{name}:{count}' for name, count in hops.items())}"
        try:
            response = self._function.invoke({"Records": [self._record(message) for message in messages]}, trace)
        except InvocationError as error:
            logger.info("%s", error)
            return
        failed = self._failed_ids(response, {message["MessageId"] for message in messages})
        done = [
            {"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]}
            for message in messages
            if message["MessageId"] not in failed
        ]
        if done:
            self._sqs.delete_message_batch(QueueUrl=self._url, Entries=done)

    def _failed_ids(self, response: Any, all_ids: set[str]) -> set[str]:
        if "ReportBatchItemFailures" not in self._mapping.get("FunctionResponseTypes", []):
            return set()
        try:
            failed = {failure["itemIdentifier"] for failure in (response or {}).get("batchItemFailures") or []}
        except (AttributeError, KeyError, TypeError):
            return all_ids
        return failed if failed <= all_ids else all_ids

    def _record(self, message: Properties) -> Properties:
        return {
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "messageAttributes": {},
            "md5OfBody": message["MD5OfBody"],
            "eventSource": "aws:sqs",
            "eventSourceARN": self._mapping["EventSourceArn"],
            "awsRegion": REGION,
        }


def _hops(message: Properties) -> Counter[str]:
    lineage = message["Attributes"].get(TRACE_HEADER, "").partition("Lineage=")[2]
    return Counter({name: int(count) for name, count in re.findall(r"([\w-]+):(\d+)", lineage)})


class Schedule:
    def __init__(self, rule: Properties, function: Invokable) -> None:
        rate = re.fullmatch(r"rate\((\d+) minutes?\)", rule["ScheduleExpression"])
        if rate is None:
            raise NotImplementedError(f"The local stack does not support the schedule {rule['ScheduleExpression']}")
        self._seconds, self._function = 60 * int(rate[1]), function

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(self._seconds):
            try:
                self.fire()
            except InvocationError as error:
                logger.info("%s", error)

    def fire(self) -> None:
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {"version": "0", "id": str(uuid.uuid4()), "detail-type": "Scheduled Event", "source": "aws.events"}
        self._function.invoke(
            {**event, "account": ACCOUNT, "time": time, "region": REGION, "resources": [], "detail": {}}
        )
