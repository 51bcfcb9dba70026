"""What the functions that a queue feeds have in common."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from lambdas.model.job import Job
from lambdas.services import Services, logger
from lambdas.stores.leases import LeaseHeldError
from pagefleet.cloud.names import TIMEOUT_SECONDS

# A file that kills a function raises nothing. Only a count of tries that never ended can show it.
_MOST_DEATHS = 4
_RETRY_SECONDS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)


class TryAgainError(Exception):
    """The message is to come again, and the cause is already logged."""


def consume(
    services: Services,
    queue: str,
    event: dict[str, Any],
    handle: Callable[[str], None],
    retry_seconds: Sequence[int] = _RETRY_SECONDS,
) -> Any:
    """Handle each message's body. Only the failed ones come again, after each of `retry_seconds` in turn."""

    def handle_record(record: SQSRecord) -> None:
        try:
            handle(record.body)
        except Exception as error:
            if not isinstance(error, LeaseHeldError | TryAgainError):
                logger.exception("A message failed and will come again", queue=queue, message_id=record.message_id)
            deliveries = int(record.attributes.approximate_receive_count)
            services.queues.retry_in(
                queue, record.receipt_handle, retry_seconds[min(deliveries, len(retry_seconds)) - 1]
            )
            raise

    return process_partial_response(
        event, handle_record, BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    )


def created_object(body: str) -> tuple[str, str]:
    """The bucket and key of an EventBridge event. Its other fields may be out of date, so ask S3 for those."""
    detail = json.loads(body)["detail"]
    return detail["bucket"]["name"], detail["object"]["key"]


def work_on_job(services: Services, step: str, job_id: str, work: Callable[[Job, bool], None]) -> bool:
    """Run one step of a job under its lease, telling it whether earlier tries have killed the function.

    Returns False if another holds the lease. Should that one die, its own message comes again, and the sweep's.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(services.leases.hold(f"{step}#{job_id}", TIMEOUT_SECONDS[step]))
        except LeaseHeldError:
            return False
        job = services.jobs.get(job_id)
        if job is None:
            return True
        deaths = getattr(job, f"{step}_tries")
        services.jobs.count_try(job_id, step, deaths + 1)
        try:
            work(job, deaths >= _MOST_DEATHS)
        except MemoryError:
            raise  # As good as a death, so it stays counted.
        except Exception as error:
            error.add_note(f"Job {job_id}")
            services.jobs.count_try(job_id, step, deaths)
            raise
        services.jobs.count_try(job_id, step, 0)
    return True
