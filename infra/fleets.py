"""Each model's RunPod endpoint, as a resource of the stack."""

import hashlib
import json
import re
from collections.abc import Mapping

from aws_cdk import CustomResource, Duration
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from infra.endpoint_settings import endpoint_settings
from infra.runtime import Function, secret_statement
from pagefleet.cloud.names import ENDPOINT_TYPE, TIMEOUT_SECONDS, runpod_secret_name
from pagefleet.cloud.runpod import MANAGEMENT_URL
from pagefleet.config import Config
from pagefleet.errors import UsageError


class Fleets(Construct):
    def __init__(
        self, scope: Construct, name: str, config: Config, code: lambda_.Code, images: Mapping[str, str]
    ) -> None:
        super().__init__(scope, name)
        environment = {
            "PAGEFLEET_RUNPOD_MANAGEMENT_URL": MANAGEMENT_URL,
            "PAGEFLEET_RUNPOD_SECRET": runpod_secret_name(config.stage),
        }
        provider = Function(
            self, "endpoints", code, environment, [secret_statement(self, runpod_secret_name(config.stage))]
        ).function
        self.endpoint_ids = {}
        for model in config.models:
            image = config.models[model].image or images.get(model)
            if image is None:
                raise UsageError(
                    "invalid_config", f"models.{model} has no image. Set `image`, or let `make deploy` build it."
                )
            endpoint = CustomResource(
                self,
                _construct_id(model),
                resource_type=ENDPOINT_TYPE,
                service_token=provider.function_arn,
                # Lambda tries a failed event twice more, minutes apart. CloudFormation's own limit is an hour.
                service_timeout=Duration.seconds(3 * TIMEOUT_SECONDS["endpoints"] + 300),
                # One JSON value, since CloudFormation turns numbers and booleans into strings.
                properties={"Settings": json.dumps(endpoint_settings(config, model, image))},
            )
            self.endpoint_ids[model] = endpoint.get_att_string("Id")


def _construct_id(model: str) -> str:
    """The hash keeps names such as `a-b` and `a_b` from colliding."""
    return re.sub("[^A-Za-z0-9]", "", model).capitalize() + hashlib.sha256(model.encode()).hexdigest()[:4]
