"""How the stack reaches RunPod: one endpoint a model, and what each endpoint must be set up with."""

import hashlib
import json
import re

from aws_cdk import CfnOutput, CfnParameter
from constructs import Construct

from pagefleet.config import Config
from pagefleet.tasks import BOOT_LIMIT_SECONDS, BOOT_LIMIT_VARIABLE, WORKER_CONFIG_VARIABLE, Deadlines, WorkerConfig


class Fleets(Construct):
    def __init__(self, scope: Construct, name: str, config: Config) -> None:
        super().__init__(scope, name)
        self.secret_name = f"pagefleet/{config.stage}/runpod-api-key"
        self.api_url = self._parameter("RunpodUrl", "RunPod's job API", "https://api.runpod.ai/v2")
        self.endpoint_ids = {}
        for model in config.models:
            logical_id = _logical_id(model)
            self.endpoint_ids[model] = self._parameter(f"EndpointId{logical_id}", f"The RunPod endpoint of {model}")
            output(self, f"Endpoint{logical_id}", json.dumps(_endpoint_settings(config, model)))
        output(self, "RunpodSecret", self.secret_name)

    def _parameter(self, name: str, description: str, default: str | None = None) -> str:
        parameter = CfnParameter(self, name, description=description, default=default)
        parameter.override_logical_id(name)
        return parameter.value_as_string


def output(scope: Construct, name: str, value: str) -> None:
    CfnOutput(scope, f"{name}Output", key=name, value=value)


def _logical_id(model: str) -> str:
    """Names such as `a-b` and `a_b` must not meet."""
    return re.sub("[^A-Za-z0-9]", "", model).capitalize() + hashlib.sha256(model.encode()).hexdigest()[:4]


def _endpoint_settings(config: Config, name: str) -> dict[str, object]:
    """In the words of RunPod's REST v2."""
    model = config.model_named(name)
    return {
        "name": f"pagefleet-{config.stage}-{name}",
        "type": "QUEUE",
        "gpu": {"pools": model.fleet.gpus},
        "workers": {"min": 0, "max": model.fleet.max_workers},
        "scaling": {"type": "REQUEST_COUNT", "requestCount": model.fleet.pages_per_worker},
        "timeout": Deadlines(model.page_seconds).execution * 1000,
        "env": {
            WORKER_CONFIG_VARIABLE: WorkerConfig.of(config, name).model_dump_json(),
            BOOT_LIMIT_VARIABLE: str(BOOT_LIMIT_SECONDS),
        },
    }
