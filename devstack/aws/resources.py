"""The template's buckets, queues, table, secrets and rules, created in moto."""

import json

from devstack.aws.credentials import aws_client
from devstack.template import ACCOUNT, REGION, Properties, Template, name_in, queue_notifications


def create_resources(template: Template, url: str) -> None:
    _create_queues(template, url)
    _create_buckets(template, url)
    dynamodb = aws_client("dynamodb", url)
    for name, table in template.of_type("AWS::DynamoDB::Table").items():
        parts = ("AttributeDefinitions", "KeySchema", "BillingMode", "GlobalSecondaryIndexes")
        dynamodb.create_table(TableName=name, **{part: table[part] for part in parts})
    secrets = aws_client("secretsmanager", url)
    for secret in template.of_type("AWS::SecretsManager::Secret").values():
        value = secrets.get_random_password(**secret["GenerateSecretString"])["RandomPassword"]
        secrets.create_secret(Name=secret["Name"], SecretString=value)
    events = aws_client("events", url)
    for name, rule in template.of_type("AWS::Events::Rule").items():
        if "EventPattern" in rule:
            events.put_rule(Name=name, EventPattern=json.dumps(rule["EventPattern"]), State=rule["State"])
            targets = [{"Id": target["Id"], "Arn": target["Arn"]} for target in rule["Targets"]]
            for target in targets:
                source = {"ArnEquals": {"aws:SourceArn": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{name}"}}
                _check_may_send(template, "events", source, target["Arn"])
            events.put_targets(Rule=name, Targets=targets)


def _create_buckets(template: Template, url: str) -> None:
    s3 = aws_client("s3", url)
    for name, bucket in template.of_type("AWS::S3::Bucket").items():
        s3.create_bucket(Bucket=name)
        if bucket.get("NotificationConfiguration", {}).get("EventBridgeConfiguration", {}).get("EventBridgeEnabled"):
            s3.put_bucket_notification_configuration(
                Bucket=name, NotificationConfiguration={"EventBridgeConfiguration": {}}
            )
        if wanted := queue_notifications(bucket):
            for queue_arn in wanted.values():
                _check_may_send(template, "s3", {"StringEquals": {"aws:SourceAccount": ACCOUNT}}, queue_arn)
            queues = [
                {
                    "QueueArn": queue_arn,
                    "Events": ["s3:ObjectCreated:*"],
                    "Filter": {"Key": {"FilterRules": [{"Name": "prefix", "Value": prefix}]}},
                }
                for prefix, queue_arn in wanted.items()
            ]
            s3.put_bucket_notification_configuration(
                Bucket=name, NotificationConfiguration={"QueueConfigurations": queues}
            )


def _create_queues(template: Template, url: str) -> None:
    sqs = aws_client("sqs", url)
    # Dead-letter queues first, since the others name them.
    for name, queue in sorted(template.of_type("AWS::SQS::Queue").items(), key=lambda item: "RedrivePolicy" in item[1]):
        parts = ("VisibilityTimeout", "MessageRetentionPeriod", "DelaySeconds", "RedrivePolicy")
        sqs.create_queue(QueueName=name, Attributes={part: json.dumps(queue[part]) for part in parts if part in queue})


def _check_may_send(template: Template, service: str, condition: Properties, queue_arn: str) -> None:
    """moto delivers whatever a queue's policy says; AWS would silently drop the event."""

    def allows(statement: Properties) -> bool:
        is_its = (
            statement["Principal"] == {"Service": f"{service}.amazonaws.com"} and statement["Condition"] == condition
        )
        return is_its and statement["Resource"] == queue_arn and "sqs:SendMessage" in statement["Action"]

    policies = template.of_type("AWS::SQS::QueuePolicy").values()
    if not any(allows(statement) for policy in policies for statement in policy["PolicyDocument"]["Statement"]):
        raise PermissionError(f"No policy lets {service} send to {name_in(queue_arn)}")
