"""A CloudFormation template with its references resolved, as a deployment would resolve them."""

import json
from pathlib import Path
from typing import Any

from pagefleet.cloud.names import ENDPOINT_TYPE

REGION = "us-east-1"
ACCOUNT = "123456789012"
Properties = dict[str, Any]

_PSEUDO = {"AWS::Partition": "aws", "AWS::Region": REGION, "AWS::AccountId": ACCOUNT}
_ARNS = {
    "AWS::S3::Bucket": "arn:aws:s3:::{name}",
    "AWS::SQS::Queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{{name}}",
    "AWS::DynamoDB::Table": f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{{name}}",
    "AWS::Lambda::Function": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{{name}}",
    "AWS::Events::Rule": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{{name}}",
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/{{name}}",
    "AWS::Logs::LogGroup": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:{{name}}:*",
}
# A resource of any other type stops the stack, so that nothing in infra/ is silently ignored.
_OTHER_KNOWN_TYPES = {
    "AWS::ApiGatewayV2::Api",
    "AWS::ApiGatewayV2::Integration",
    "AWS::ApiGatewayV2::Route",
    "AWS::ApiGatewayV2::Stage",
    "AWS::IAM::ManagedPolicy",
    "AWS::IAM::Policy",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Lambda::Permission",
    "AWS::Lambda::Url",
    "AWS::S3::BucketPolicy",
    "AWS::SQS::QueuePolicy",
    "AWS::SecretsManager::Secret",
    ENDPOINT_TYPE,
    # These are only for monitoring, and only the tests evaluate the alarms.
    "AWS::CloudWatch::Alarm",
    "AWS::CloudWatch::Dashboard",
    "AWS::SNS::Subscription",
    "AWS::SNS::Topic",
    "AWS::SNS::TopicPolicy",
}


class Template:
    def __init__(self, path: Path, aws_url: str, addresses: dict[str, str]) -> None:
        """`addresses` maps each external URL in the template to the URL of its fake."""
        self._body = json.loads(path.read_text())
        self._resources: dict[str, Properties] = self._body["Resources"]
        self._aws_url, self._addresses = aws_url, addresses
        self.attributes: dict[str, Properties] = {}
        """The attributes that each custom resource returned."""
        if unknown := {resource["Type"] for resource in self._resources.values()} - {*_ARNS, *_OTHER_KNOWN_TYPES}:
            raise NotImplementedError(f"The local stack has no fake for {', '.join(sorted(unknown))}")

    def of_type(self, kind: str) -> dict[str, Properties]:
        """The properties of each resource of that type, by its physical name."""
        return {
            self._name(logical_id): self._resolve(resource.get("Properties", {}))
            for logical_id, resource in self._resources.items()
            if resource["Type"] == kind
        }

    def output(self, name: str) -> str:
        return str(self._resolve(self._body["Outputs"][name]["Value"]))

    def properties(self, name: str) -> Properties:
        (resource,) = (resource for logical_id, resource in self._resources.items() if self._name(logical_id) == name)
        return dict(self._resolve(resource["Properties"]))

    def queue_url(self, name_or_arn: str) -> str:
        return f"{self._aws_url}/{ACCOUNT}/{name_in(name_or_arn)}"

    def _name(self, logical_id: str) -> str:
        resource = self._resources[logical_id]
        if resource["Type"] == "AWS::S3::Bucket":
            return str(resource["Properties"].get("BucketName", logical_id.lower()))
        return logical_id[-64:]

    def _resolve(self, value: Any) -> Any:
        match value:
            case {"Ref": name} if name in _PSEUDO:
                return _PSEUDO[name]
            case {"Ref": name}:
                is_queue = self._resources[name]["Type"] == "AWS::SQS::Queue"
                return self.queue_url(self._name(name)) if is_queue else self._name(name)
            case {"Fn::GetAtt": [name, "Arn"]}:
                return _ARNS[self._resources[name]["Type"]].format(name=self._name(name))
            case {"Fn::GetAtt": [name, "QueueName"]}:
                return self._name(name)
            case {"Fn::GetAtt": [name, attribute]} if self._resources[name]["Type"] == ENDPOINT_TYPE:
                return self.attributes.get(self._name(name), {}).get(attribute, "not-created")
            case str():
                return self._addresses.get(value, value)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self._resolve(parts))
            case dict():
                return {key: self._resolve(item) for key, item in value.items()}
            case list():
                return [self._resolve(item) for item in value]
        return value


def name_in(arn: str) -> str:
    return arn.replace("/", ":").rpartition(":")[2]


def queue_notifications(bucket: Properties) -> dict[str, str]:
    """By key prefix, the ARN of the queue that is told of each new object."""
    wanted = bucket.get("NotificationConfiguration", {}).get("QueueConfigurations", [])
    if any(one["Event"] != "s3:ObjectCreated:*" for one in wanted):
        raise NotImplementedError(f"The local stack has no fake for {wanted}")
    return {one["Filter"]["S3Key"]["Rules"][0]["Value"]: one["Queue"] for one in wanted}
