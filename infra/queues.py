"""The queues, each with a dead-letter queue, and the rules that feed them from S3."""

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from infra.storage import Storage
from pagefleet.cloud.names import (
    CONSUMERS,
    INBOX,
    MOST_DELIVERIES,
    PRIORITIES,
    READINGS,
    TIMEOUT_SECONDS,
    UPLOADS,
    page_queue,
)
from pagefleet.config import Config

_LONGEST_RETENTION = Duration.days(14)


class Queues(Construct):
    def __init__(self, scope: Construct, name: str, config: Config, storage: Storage) -> None:
        super().__init__(scope, name)
        # The visibility timeout lets a crashed function's lease expire before its message is delivered again.
        self.consumed = [*CONSUMERS, *(["webhooks"] if config.webhooks else [])]
        self.named = {name: self._queue(name, 2 * TIMEOUT_SECONDS[name]) for name in self.consumed}
        # Dispatch polls these itself: an event source mapping cannot take only as many pages as the fleet has room for.
        self.pages = [page_queue(model, priority) for model in config.models for priority in PRIORITIES]
        self.named |= {name: self._queue(name, 2 * TIMEOUT_SECONDS["dispatch"]) for name in self.pages}
        self._route("Inbox", storage.documents, INBOX, "split")
        self._route("Uploads", storage.work, UPLOADS, "split")
        self._route("Readings", storage.work, READINGS, "collect")

    def _queue(self, name: str, visibility_seconds: int) -> sqs.Queue:
        dead_letters = sqs.Queue(self, f"{name} dead letters", retention_period=_LONGEST_RETENTION, enforce_ssl=True)
        return sqs.Queue(
            self,
            name,
            visibility_timeout=Duration.seconds(visibility_seconds),
            retention_period=_LONGEST_RETENTION,
            enforce_ssl=True,
            dead_letter_queue=sqs.DeadLetterQueue(queue=dead_letters, max_receive_count=MOST_DELIVERIES),
        )

    def _route(self, name: str, bucket: s3.IBucket, prefix: str, consumer: str) -> None:
        queue = self.named[consumer]
        assert queue.dead_letter_queue
        events.Rule(
            self,
            name,
            event_pattern=events.EventPattern(
                source=["aws.s3"],
                detail_type=["Object Created"],
                detail={"bucket": {"name": [bucket.bucket_name]}, "object": {"key": [{"prefix": prefix}]}},
            ),
            targets=[targets.SqsQueue(queue, dead_letter_queue=queue.dead_letter_queue.queue)],
        )
