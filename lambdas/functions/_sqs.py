"""What the functions that a queue feeds have in common: each message is parsed and routed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from lambdas.model.messages import parse_message
from lambdas.pipeline.assemble.webhooks import DeliveryError
from lambdas.pipeline.flow import Router
from lambdas.services import Services, logger
from lambdas.stores.leases import LeaseHeldError

_RETRY_SECONDS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)


def consume(
    services: Services, queue: str, event: dict[str, Any], retry_seconds: Sequence[int] = _RETRY_SECONDS
) -> Any:
    """Only the messages that fail come again, after each of `retry_seconds` in order."""
    services.invocation.begin()
    messages = []
    for record in event["Records"]:
        with suppress(ValueError):  # It fails below, by itself.
            messages.append(parse_message(queue, record["body"]))
    router = Router(services, messages)

    def handle(record: SQSRecord) -> None:
        try:
            router.route(parse_message(queue, record.body))
        except Exception as error:
            if not isinstance(error, LeaseHeldError | DeliveryError):
                logger.exception("A message failed and will come again", queue=queue, message_id=record.message_id)
            deliveries = int(record.attributes.approximate_receive_count)
            delay = retry_seconds[min(deliveries, len(retry_seconds)) - 1]
            services.queues.retry_in(queue, record.receipt_handle, delay)
            raise

    reply = process_partial_response(event, handle, BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False))
    router.flush()
    return reply
