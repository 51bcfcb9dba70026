"""What the functions that a queue feeds have in common: each message is parsed and routed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lambdas.model.messages import Message, parse_message
from lambdas.pipeline.assemble.webhooks import DeliveryError
from lambdas.pipeline.common.threads import in_threads
from lambdas.pipeline.flow import Router
from lambdas.services import Services, logger
from lambdas.stores.leases import LeaseHeldError
from pagefleet.cloud.names import FILE_OPENERS, express_queue

_RETRY_SECONDS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
_MOST_AT_ONCE, _MB_FOR_A_FILE = 10, 256
# A step may need most of the function's time, so one that has not begun by then is left to a new invocation.
_LAST_START_SECONDS = 30
# A message that has waited this long shows a backlog, which the express queue's messages may pass.
_BACKLOG_SECONDS = 3


@dataclass
class Delivery:
    record: dict[str, Any] | None
    """None for a copy from the express queue."""
    message: Message | None = None
    """What is still to be done for it. None once it is done or has failed."""
    has_failed: bool = False


def consume(
    services: Services, queue: str, event: dict[str, Any], retry_seconds: Sequence[int] = _RETRY_SECONDS
) -> dict[str, Any]:
    """Only the messages that fail come again, after each of `retry_seconds` in order."""
    services.invocation.begin()
    batch = Batch(services, queue, event["Records"])
    batch.run()
    failed = [one.record for one in batch.deliveries if one.has_failed and one.record]
    for record in failed:
        delay = retry_seconds[min(int(record["attributes"]["ApproximateReceiveCount"]), len(retry_seconds)) - 1]
        with batch.guarded():
            services.queues.retry_in(queue, record["receiptHandle"], delay)
    return {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]}


class Batch:
    """The messages of one invocation."""

    def __init__(self, services: Services, queue: str, records: list[dict[str, Any]]) -> None:
        self._services, self._queue = services, queue
        self.deliveries = [Delivery(record) for record in records]
        for delivery, record in zip(self.deliveries, records, strict=True):
            with self.guarded(delivery):
                delivery.message = parse_message(queue, record["body"])
        oldest = min((int(record["attributes"]["SentTimestamp"]) / 1000 for record in records), default=time.time())
        if queue in FILE_OPENERS and time.time() - oldest > _BACKLOG_SECONDS:
            with self.guarded():
                self.deliveries[:0] = [Delivery(None, one) for one in services.queues.take_express(queue)]
        self._copies = [(one, one.message) for one in self.deliveries if one.record is None and one.message]
        self._router = Router(services, [one.message for one in self.deliveries if one.message])

    def run(self) -> None:
        with self.guarded(*self.deliveries):
            self._router.prepare()
            if self._queue in FILE_OPENERS:
                self._run_steps()
            else:  # Dispatch serves each model once, and a webhook's receiver gets one event at a time.
                self._each(self._router.route, _MOST_AT_ONCE if self._queue == "collect" else 1)
            self._router.flush()
        with self.guarded():  # A copy's original may have found the lease held, and ended.
            self._services.queues.hand_back(self._queue, [message for one, message in self._copies if one.has_failed])

    def _run_steps(self) -> None:
        """Small files go together. Then one other step has the function to itself, and the rest are queued again."""
        last_start = self._services.invocation.deadline(_LAST_START_SECONDS)

        def if_small(message: Message) -> Message | None:
            return self._router.route(message, is_alone=False) if time.monotonic() < last_start else message

        if len(self._unfinished()) > 1:
            self._each(if_small, min(_MOST_AT_ONCE, self._services.config.lambda_memory_mb // _MB_FOR_A_FILE))
        kept = self._unfinished()[:1] if time.monotonic() < last_start else []
        others = self._unfinished()[len(kept) :]
        with self.guarded(*others):
            for queue, is_copy in ((self._queue, False), (express_queue(self._queue), True)):
                messages = [one.message for one in others if one.message and (one.record is None) == is_copy]
                self._services.queues.hand_back(queue, messages)
        for one in others:
            one.message = None
        self._each(self._router.route, 1)

    def _unfinished(self) -> list[Delivery]:
        return [one for one in self.deliveries if one.message]

    def _each(self, route: Callable[[Message], Message | None], at_once: int) -> None:
        """A message that came twice is routed once."""
        alike: dict[str, list[Delivery]] = {}
        for one in self._unfinished():
            alike.setdefault(repr(one.message), []).append(one)

        def handle(deliveries: list[Delivery]) -> None:
            assert deliveries[0].message
            with self.guarded(*deliveries):
                left = route(deliveries[0].message)
                for one in deliveries:
                    one.message = left

        in_threads(handle, alike.values(), at_once)

    @contextmanager
    def guarded(self, *deliveries: Delivery) -> Iterator[None]:
        """An exception fails these, and no others."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, LeaseHeldError | DeliveryError):
                ids = [one.record["messageId"] for one in deliveries if one.record]
                logger.exception("A message failed and will come again", queue=self._queue, message_ids=ids)
            for one in deliveries:
                one.message, one.has_failed = None, True
