"""The buckets and the table."""

from aws_cdk import Acknowledgment, Duration, RemovalPolicy, Stack, Validations
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_s3 as s3
from constructs import Construct

from pagefleet.cloud.names import BY_OWNER_INDEX, IN_FLIGHT_INDEX, WATCHED_INDEX
from pagefleet.config import Config

# Retained on every update and on destroy. Only a failed first deploy deletes its (empty) buckets and table.
_KEPT = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE


class Storage(Construct):
    def __init__(self, scope: Construct, name: str, config: Config, documents: s3.IBucket | None) -> None:
        super().__init__(scope, name)
        self.documents = documents or self._bucket("Documents", config.documents_bucket)
        if documents:
            _send_events(documents)
        else:
            notify(self.documents, {"EventBridgeConfiguration": {"EventBridgeEnabled": True}})
        self.work = self._bucket("Work", None)
        self.work.add_lifecycle_rule(
            expiration=Duration.days(config.work_days), abort_incomplete_multipart_upload_after=Duration.days(1)
        )
        self.table = dynamodb.Table(
            self,
            "Table",
            partition_key=_text("pk"),
            sort_key=_text("sk"),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute="expires_at",
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=_KEPT,
        )
        self.table.add_global_secondary_index(
            index_name=BY_OWNER_INDEX,
            partition_key=_text("listed_for"),
            sort_key=_text("listed_at"),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
        # Only pages that are at RunPod have these keys, so this index stays as small as the fleet.
        self.table.add_global_secondary_index(
            index_name=IN_FLIGHT_INDEX,
            partition_key=_text("flying_for"),
            sort_key=dynamodb.Attribute(name="due_at", type=dynamodb.AttributeType.NUMBER),
        )
        self.table.add_global_secondary_index(
            index_name=WATCHED_INDEX,
            partition_key=_text("watched"),
            sort_key=dynamodb.Attribute(name="check_at", type=dynamodb.AttributeType.NUMBER),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )

    def _bucket(self, name: str, bucket_name: str | None) -> s3.Bucket:
        bucket = s3.Bucket(
            self,
            name,
            bucket_name=bucket_name,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.S3_MANAGED,
            enforce_ssl=True,
            removal_policy=_KEPT,
        )
        Validations.of(bucket).acknowledge(
            Acknowledgment(id="AwsSolutions-S1", reason="Access logs would copy users' file names to a third bucket.")
        )
        return bucket


def notify(bucket: s3.IBucket, configuration: dict[str, object]) -> None:
    """For a bucket of ours. CDK's own methods for this add a custom resource and a Lambda."""
    resource = bucket.node.default_child
    assert isinstance(resource, s3.CfnBucket)
    resource.add_property_override("NotificationConfiguration", configuration)


def _send_events(bucket: s3.IBucket) -> None:
    """Turn on EventBridge notifications with CDK's custom resource, which keeps the bucket's other notifications."""
    bucket.enable_event_bridge_notification()
    for helper in Stack.of(bucket).node.children:
        if helper.node.id.startswith("BucketNotificationsHandler"):
            policy = "arn:<AWS::Partition>:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole"
            finding = Acknowledgment(id=f"AwsSolutions-IAM4[Policy::{policy}]", reason="CDK writes this role.")
            Validations.of(helper).acknowledge(finding)


def _text(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
