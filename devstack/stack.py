"""Starting and stopping the whole stack, wired from the synthesised template."""

import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from moto.moto_api._internal.models import moto_api_backend

from devstack.aws.api_gateway import ApiGateway, check_may_invoke
from devstack.aws.credentials import aws_client, aws_environment
from devstack.aws.functions import Function
from devstack.aws.gate import Gate
from devstack.aws.policies import Policies
from devstack.aws.resources import create_resources
from devstack.aws.triggers import QueuePoller, Schedule
from devstack.loopback import LoopbackServer
from devstack.runpod.api import RunpodApi
from devstack.runpod.endpoint import Endpoint
from devstack.synthesis import template_for
from devstack.template import Template, name_in
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.table import Table
from pagefleet.config import DEFAULT_KEY_NAME, Config, parse_config
from pagefleet.errors import UsageError
from pagefleet.http import is_loopback

# Each worker already uses every core, so a second one would only take memory.
DEFAULT_CONFIG = {"models": {"paddle": {"engine": "paddle", "fleet": {"max_workers": 1}}}}


@dataclass
class Stack:
    template: Template
    gate: Gate
    runpod: RunpodApi
    schedules: list[Schedule]
    table: Table
    aws_url: str
    api_url: str
    api_key: str
    logs: Path

    @property
    def bucket(self) -> str:
        return self.template.output("DocumentsBucket")

    def environment(self) -> dict[str, str]:
        ours = {"PAGEFLEET_API": self.api_url, "PAGEFLEET_API_KEY": self.api_key, "PAGEFLEET_BUCKET": self.bucket}
        return ours | aws_environment(self.aws_url)


@contextmanager
def run_stack(
    config: Config | None, logs: Path, *, boot_seconds: float = 0, say: Callable[[str], None] = lambda _: None
) -> Iterator[Stack]:
    """moto keeps its state in the process, so a process runs one stack at a time."""
    template_path = template_for(_for_loopback(config or parse_config(DEFAULT_CONFIG)), say)
    logs.mkdir(parents=True, exist_ok=True)
    stopping, threads = threading.Event(), list[threading.Thread]()

    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, logs / "homes", ignore_errors=True)
        cleanup.callback(moto_api_backend.reset)
        gate, runpod = Gate(), RunpodApi()
        aws_url = cleanup.enter_context(closing(LoopbackServer(gate.answer))).url
        runpod_url = cleanup.enter_context(closing(LoopbackServer(runpod.answer))).url + "/v2"
        template = Template(template_path, aws_url, runpod_url)
        create_resources(template, aws_url)
        gate.policies = Policies.of(template)
        aws_client("secretsmanager", aws_url).create_secret(
            Name=template.output("RunpodSecret"), SecretString=runpod.key
        )
        table = Table(aws_client("dynamodb", aws_url), template.output("Table"))

        cleanup.callback(_join, threads)
        functions = {
            name: cleanup.enter_context(closing(Function(name, properties, aws_url, logs)))
            for name, properties in template.of_type("AWS::Lambda::Function").items()
        }
        cleanup.callback(stopping.set)
        for endpoint_id, settings in template.endpoints().items():
            runpod.endpoints[endpoint_id] = Endpoint(f"{runpod_url}/{endpoint_id}", settings, boot_seconds, logs)
        schedules = _schedules(template, functions)
        parts: list[Endpoint | QueuePoller | Schedule] = [*runpod.endpoints.values(), *schedules]
        for part in (*parts, *_pollers(template, functions, aws_url)):
            threads.append(threading.Thread(target=part.run, args=(stopping,), daemon=True))
            threads[-1].start()
        api_url = cleanup.enter_context(closing(LoopbackServer(ApiGateway(template, functions).answer))).url
        api_key = ApiKeys(table).create(DEFAULT_KEY_NAME)
        yield Stack(template, gate, runpod, schedules, table, aws_url, api_url, api_key, logs)


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join(15)


def _for_loopback(config: Config) -> Config:
    """The documents bucket gets a name, so that it can be allowed as a source."""
    for name, model in config.models.items():
        if model.server and not is_loopback(urlsplit(model.server).hostname or ""):
            raise UsageError("invalid_config", f"models.{name}.server: the local stack talks only to loopback.")
    bucket = config.documents_bucket or "pagefleet-documents"
    changes = {"documents_bucket": bucket, "allowed_sources": [*config.allowed_sources, f"s3://{bucket}/"]}
    return parse_config(config.model_dump(exclude_unset=True) | changes)


def _pollers(template: Template, functions: dict[str, Function], aws_url: str) -> Iterator[QueuePoller]:
    for mapping in template.of_type("AWS::Lambda::EventSourceMapping").values():
        function = functions[mapping["FunctionName"]]
        sqs = aws_client("sqs", aws_url, function.role)
        yield QueuePoller(mapping, template.queue_url(mapping["EventSourceArn"]), function, sqs)


def _schedules(template: Template, functions: dict[str, Function]) -> list[Schedule]:
    schedules = []
    for rule in template.of_type("AWS::Events::Rule").values():
        for target in rule["Targets"] if "ScheduleExpression" in rule and rule["State"] == "ENABLED" else ():
            function = functions[name_in(target["Arn"])]
            check_may_invoke(template, "events.amazonaws.com", function)
            schedules.append(Schedule(rule, function))
    return schedules
