"""The queues, each with a dead-letter queue, and how S3 feeds them."""

from aws_cdk import Acknowledgment, Aws, Duration, Validations
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from infra.storage import Storage, notify
from pagefleet.cloud.names import (
    CONSUMERS,
    FILE_OPENERS,
    INBOX,
    MOST_DELIVERIES,
    PRIORITIES,
    READINGS,
    TIMEOUT_SECONDS,
    UPLOADS,
    express_queue,
    page_queue,
)
from pagefleet.config import Config

_LONGEST_RETENTION = Duration.days(14)
_EXPRESS_RETENTION = Duration.minutes(15)


class Queues(Construct):
    def __init__(self, scope: Construct, name: str, config: Config, storage: Storage) -> None:
        super().__init__(scope, name)
        # The visibility timeout lets a crashed function's lease expire before its message is delivered again.
        self.consumed = [*CONSUMERS, *(["webhooks"] if config.webhooks else [])]
        self.named = {name: self._queue(name, 2 * TIMEOUT_SECONDS[name]) for name in self.consumed}
        # Dispatch polls these itself: an event source mapping cannot take only as many pages as the fleet has room for.
        self.pages = [page_queue(model, priority) for model in config.models for priority in PRIORITIES]
        self.named |= {name: self._queue(name, 2 * TIMEOUT_SECONDS["dispatch"]) for name in self.pages}
        # These hold only copies, so they need no mapping and no dead letters.
        self.express = {name: self._express_queue(name) for name in map(express_queue, FILE_OPENERS)}
        self._route_inbox(storage.documents)
        self._route_work(storage.work)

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

    def _express_queue(self, name: str) -> sqs.Queue:
        queue = sqs.Queue(self, name, retention_period=_EXPRESS_RETENTION, enforce_ssl=True)
        reason = "Each message is a copy of one in a queue that has a dead-letter queue."
        Validations.of(queue).acknowledge(Acknowledgment(id="AwsSolutions-SQS3", reason=reason))
        return queue

    def _route_inbox(self, bucket: s3.IBucket) -> None:
        queue = self.named["split"]
        assert queue.dead_letter_queue
        events.Rule(
            self,
            "Inbox",
            event_pattern=events.EventPattern(
                source=["aws.s3"],
                detail_type=["Object Created"],
                detail={"bucket": {"name": [bucket.bucket_name]}, "object": {"key": [{"prefix": INBOX}]}},
            ),
            targets=[targets.SqsQueue(queue, dead_letter_queue=queue.dead_letter_queue.queue)],
        )

    def _route_work(self, bucket: s3.IBucket) -> None:
        """Straight to SQS, since EventBridge would bill every object of the bucket, and then its expiry."""
        queue = self.named["collect"]
        # S3 checks this policy when the bucket is configured, so it cannot refer to the bucket.
        policy = queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("s3.amazonaws.com")],
                actions=["sqs:SendMessage"],
                resources=[queue.queue_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        ).policy_dependable
        assert policy
        assert bucket.node.default_child
        bucket.node.default_child.node.add_dependency(policy)
        filters = ({"S3Key": {"Rules": [{"Name": "prefix", "Value": prefix}]}} for prefix in (UPLOADS, READINGS))
        wanted = [{"Event": "s3:ObjectCreated:*", "Queue": queue.queue_arn, "Filter": one} for one in filters]
        notify(bucket, {"QueueConfigurations": wanted})
