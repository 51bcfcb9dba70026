"""The AWS account and region of a stage, and what is already deployed there."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import boto3
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError

from pagefleet.cloud.names import ENDPOINT_TYPE, runpod_secret_name, stack_name
from pagefleet.config import Config
from pagefleet.errors import UsageError

_BOOTSTRAP_PARAMETER = "/cdk-bootstrap/hnb659fds/version"
# The statuses that a failed first deploy leaves. CDK deletes such a stack and starts again.
_NEVER_CREATED = ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED", "REVIEW_IN_PROGRESS", "DELETE_COMPLETE")


@dataclass(frozen=True)
class DeployedStack:
    id: str
    outputs: dict[str, str]
    resources: dict[str, Any]
    is_settled: bool = True
    """The last update has finished or been fully rolled back, so `resources` describes what is running."""

    @property
    def images(self) -> list[str]:
        endpoints = (one for one in self.resources.values() if one["Type"] == ENDPOINT_TYPE)
        return [json.loads(one["Properties"]["Settings"])["image"] for one in endpoints]

    @property
    def queues(self) -> dict[str, str]:
        return dict(json.loads(self.outputs.get("Queues", "{}")))

    @property
    def owns_documents_bucket(self) -> bool:
        return any(name.startswith("PagefleetStorageDocuments") for name in self.resources)


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


class Account:
    def __init__(self, config: Config) -> None:
        self.stack_name, self._secret_name = stack_name(config.stage), runpod_secret_name(config.stage)
        try:
            self._session = boto3.Session(region_name=config.region or os.environ.get("AWS_REGION"))
            if not self._session.region_name:
                raise UsageError("no_region", "Name the AWS region: `region` in the configuration, or AWS_REGION.")
            self.region: str = self._session.region_name
            self.id: str = self.client("sts").get_caller_identity()["Account"]
        except (BotoCoreError, ClientError) as error:
            message = f"Cannot access AWS ({error}). Sign in, for example with `aws configure` or AWS_PROFILE."
            raise UsageError("no_credentials", message) from None

    def client(self, service: Any) -> Any:
        return self._session.client(service, config=ClientConfig(retries={"mode": "standard"}, connect_timeout=10))

    @cached_property
    def deployed(self) -> DeployedStack | None:
        """The stack as it was at the first access, before this command changed it."""
        return self.read_stack()

    def read_stack(self, *, even_failed: bool = False) -> DeployedStack | None:
        cloudformation = self.client("cloudformation")
        try:
            (stack,) = cloudformation.describe_stacks(StackName=self.stack_name)["Stacks"]
        except ClientError as error:
            if "does not exist" in str(error):
                return None
            raise
        if stack["StackStatus"] in _NEVER_CREATED and not even_failed:
            return None
        template = cloudformation.get_template(StackName=self.stack_name)["TemplateBody"]
        resources = (json.loads(template) if isinstance(template, str) else template)["Resources"]
        outputs = {one["OutputKey"]: one["OutputValue"] for one in stack.get("Outputs", [])}
        return DeployedStack(stack["StackId"], outputs, resources, stack["StackStatus"].endswith("_COMPLETE"))

    def is_bootstrapped(self) -> bool:
        ssm = self.client("ssm")
        try:
            ssm.get_parameter(Name=_BOOTSTRAP_PARAMETER)
        except ssm.exceptions.ParameterNotFound:
            return False
        return True

    def stored_runpod_key(self) -> str | None:
        secrets = self.client("secretsmanager")
        try:
            return str(secrets.get_secret_value(SecretId=self._secret_name)["SecretString"]).strip()
        except secrets.exceptions.ResourceNotFoundException:
            return None

    def store_runpod_key(self, key: str) -> None:
        stored, secrets = self.stored_runpod_key(), self.client("secretsmanager")
        if stored is None:
            secrets.create_secret(Name=self._secret_name, SecretString=key)
        elif stored != key:
            secrets.put_secret_value(SecretId=self._secret_name, SecretString=key)

    def bucket_region(self, name: str) -> str | None:
        """None if there is no such bucket."""
        try:
            reply = self.client("s3").get_bucket_location(Bucket=name, ExpectedBucketOwner=self.id)
        except ClientError as error:
            if error_code(error) == "NoSuchBucket":
                return None
            message = (
                f"The bucket {name} belongs to another account, or you may not access it. "
                "Choose another `documents_bucket`."
            )
            raise UsageError("invalid_config", message) from None
        location = reply["LocationConstraint"]
        return str({None: "us-east-1", "": "us-east-1", "EU": "eu-west-1"}.get(location, location))
