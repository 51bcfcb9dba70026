"""Starting and stopping the whole stack, wired from the synthesised template."""

import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from moto.moto_api._internal.models import moto_api_backend

from devstack.aws.api_gateway import ApiGateway, check_may_invoke
from devstack.aws.credentials import aws_client, aws_environment
from devstack.aws.custom_resources import send_event
from devstack.aws.function_url import FunctionUrl
from devstack.aws.functions import Function, Invokable
from devstack.aws.policies import Policies
from devstack.aws.proxy import AwsProxy
from devstack.aws.resources import create_resources
from devstack.aws.triggers import QueuePoller, Schedule
from devstack.loopback import LoopbackServer
from devstack.runpod.account import Account
from devstack.runpod.containers import Containers, Processes
from devstack.runpod.servers import open_account
from devstack.synthesis import template_for
from devstack.template import Properties, Template, name_in
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.table import Table
from pagefleet.addresses import is_loopback
from pagefleet.cloud.names import ENDPOINT_TYPE, runpod_secret_name
from pagefleet.cloud.runpod import JOBS_URL, MANAGEMENT_URL
from pagefleet.config import DEFAULT_KEY_NAME, Config, parse_config
from pagefleet.errors import UsageError

# Each worker already uses every core, so a second one would only take memory.
DEFAULT_CONFIG = {"models": {"paddle": {"engine": "paddle", "fleet": {"max_workers": 1}}}}


@dataclass
class Stack:
    template: Template
    aws_proxy: AwsProxy
    gateway: ApiGateway
    runpod: Account
    functions: Mapping[str, Invokable]
    pollers: list[QueuePoller]
    schedules: list[Schedule]
    table: Table
    aws_url: str
    api_url: str
    mistral_url: str
    api_key: str
    logs: Path

    @property
    def bucket(self) -> str:
        return self.template.output("DocumentsBucket")

    def environment(self) -> dict[str, str]:
        ours = {"PAGEFLEET_API": self.api_url, "PAGEFLEET_API_KEY": self.api_key, "PAGEFLEET_BUCKET": self.bucket}
        ours |= {"PAGEFLEET_TABLE": self.template.output("Table"), "PAGEFLEET_MISTRAL_URL": self.mistral_url}
        return ours | aws_environment(self.aws_url)


@contextmanager
def run_stack(
    config: Config | None, logs: Path, *, boot_seconds: float = 0, say: Callable[[str], None] = lambda _: None
) -> Iterator[Stack]:
    config = config or parse_config(DEFAULT_CONFIG)
    stopping, threads = threading.Event(), list[threading.Thread]()
    with build_stack(config, logs, Function, Processes(logs, boot_seconds), say) as stack:
        try:
            parts: list[Account | QueuePoller | Schedule] = [stack.runpod, *stack.schedules, *stack.pollers]
            for part in parts:
                threads.append(threading.Thread(target=part.run, args=(stopping,), daemon=True))
                threads[-1].start()
            yield stack
        finally:
            stopping.set()
            for function in stack.functions.values():  # First, since a poller may be waiting for one.
                function.close()
            for thread in threads:
                thread.join(15)


@contextmanager
def build_stack(
    config: Config,
    logs: Path,
    make_function: Callable[[str, Properties, str, Path], Invokable],
    containers: Containers,
    say: Callable[[str], None],
) -> Iterator[Stack]:
    """Deploy the stack, but start no pollers or schedules. moto's state is global, so only one can exist at a time."""
    template_path = template_for(for_loopback(config), say)
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, logs / "homes", ignore_errors=True)
        cleanup.callback(moto_api_backend.reset)
        aws_proxy = AwsProxy()
        aws_url = cleanup.enter_context(closing(LoopbackServer(aws_proxy.answer))).url
        runpod = cleanup.enter_context(open_account(containers))
        template = Template(template_path, aws_url, {JOBS_URL: runpod.jobs_url, MANAGEMENT_URL: runpod.management_url})
        create_resources(template, aws_url)
        aws_proxy.policies = Policies.of(template)
        secrets = aws_client("secretsmanager", aws_url)
        secrets.create_secret(Name=runpod_secret_name(config.stage), SecretString=runpod.key)

        def start(name: str) -> Invokable:
            return cleanup.enter_context(closing(make_function(name, template.properties(name), aws_url, logs)))

        _create_endpoints(template, start)
        functions = {name: start(name) for name in template.of_type("AWS::Lambda::Function")}
        table = Table(aws_client("dynamodb", aws_url), template.output("Table"))
        gateway = ApiGateway(template, functions)
        api_url = cleanup.enter_context(closing(LoopbackServer(gateway.answer))).url
        mistral_url = cleanup.enter_context(closing(LoopbackServer(FunctionUrl(template, functions).answer))).url
        pollers, schedules = list(_pollers(template, functions, aws_url)), schedules_of(template, functions)
        api_key = ApiKeys(table).create(DEFAULT_KEY_NAME)
        yield Stack(
            template,
            aws_proxy,
            gateway,
            runpod,
            functions,
            pollers,
            schedules,
            table,
            aws_url,
            api_url,
            mistral_url,
            api_key,
            logs,
        )


def for_loopback(config: Config) -> Config:
    """Adapt a configuration: name the documents bucket, allow it as a source, and turn on the Mistral API."""
    urls = {f"models.{name}.server": model.server for name, model in config.models.items()}
    urls |= {f"webhooks.{name}.url": webhook.url for name, webhook in config.webhooks.items()}
    for setting, url in urls.items():
        if url and not is_loopback(urlsplit(url).hostname or ""):
            raise UsageError("invalid_config", f"{setting}: the local stack talks only to loopback.")
    bucket = config.documents_bucket or "pagefleet-documents"
    changes = {"documents_bucket": bucket, "allowed_sources": [*config.allowed_sources, f"s3://{bucket}/"]}
    return parse_config({"mistral": {}} | config.model_dump(exclude_unset=True, exclude={"region"}) | changes)


def _create_endpoints(template: Template, start: Callable[[str], Invokable]) -> None:
    endpoints = template.of_type(ENDPOINT_TYPE)
    (provider,) = {name_in(properties["ServiceToken"]) for properties in endpoints.values()}
    with closing(start(provider)) as function:
        for name, properties in endpoints.items():
            answer = send_event(function, "Create", name, properties)
            if answer["Status"] != "SUCCESS":
                raise UsageError("invalid_config", f"A RunPod endpoint cannot be created. {answer['Reason']}")
            template.attributes[name] = answer["Data"]


def _pollers(template: Template, functions: Mapping[str, Invokable], aws_url: str) -> Iterator[QueuePoller]:
    for mapping in template.of_type("AWS::Lambda::EventSourceMapping").values():
        function = functions[mapping["FunctionName"]]
        sqs = aws_client("sqs", aws_url, function.role)
        yield QueuePoller(mapping, template.queue_url(mapping["EventSourceArn"]), function, sqs)


def schedules_of(template: Template, functions: Mapping[str, Invokable]) -> list[Schedule]:
    schedules = []
    for rule in template.of_type("AWS::Events::Rule").values():
        for target in rule["Targets"] if "ScheduleExpression" in rule and rule["State"] == "ENABLED" else ():
            function = functions[name_in(target["Arn"])]
            check_may_invoke(template, "events.amazonaws.com", function)
            schedules.append(Schedule(rule, function))
    return schedules
