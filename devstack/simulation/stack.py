"""The real handlers on the in-memory AWS, wired from the synthesised template, with its IAM policies enforced."""

import io
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, cast
from unittest.mock import patch
from wsgiref.types import StartResponse, WSGIEnvironment

import httpx
import time_machine
from botocore.exceptions import ClientError
from werkzeug.wrappers import Request, Response

from devstack.aws.api_gateway import ApiGateway
from devstack.aws.calls import Call, Need, needs_of
from devstack.aws.function_url import FunctionUrl
from devstack.aws.policies import Policies
from devstack.aws.triggers import QueuePoller
from devstack.runpod import api, management
from devstack.runpod.account import Account
from devstack.runpod.settings import EndpointSettings
from devstack.simulation.dynamodb import Dynamodb
from devstack.simulation.faults import Faults, ThrottledError
from devstack.simulation.s3 import S3, URL, refusal
from devstack.simulation.sqs import Sqs
from devstack.simulation.workers import Workers
from devstack.simulation.world import InlineFunction, World
from devstack.stack import for_loopback, schedules_of
from devstack.synthesis import template_for
from devstack.template import Properties, Template, queue_notifications
from lambdas.services import logger
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.leases import LeaseHeldError
from lambdas.stores.table import Table
from pagefleet.cloud.names import ENDPOINT_TYPE, runpod_secret_name
from pagefleet.cloud.runpod import Connection
from pagefleet.config import Config
from pagefleet.documents import sandboxed

_S3_ACTIONS = {
    "head": "GetObject",
    "get": "GetObject",
    **dict.fromkeys(("put", "create", "upload", "complete"), "PutObject"),
    "delete": "DeleteObject",
    "list": "ListBucket",
}
_READS = ("get_", "batch_get_", "head_", "list_", "query")


class Client:
    """A boto3 client for one service and one role. It checks each call's permissions, and injects faults."""

    def __init__(self, stack: "MemoryStack", role: str, name: str) -> None:
        self._stack, self._role, self.name, self._service = stack, role, name, getattr(stack, name)
        self.exceptions = Dynamodb.exceptions

    def get_paginator(self, operation: str) -> SimpleNamespace:
        return SimpleNamespace(paginate=lambda **parameters: [getattr(self, operation)(**parameters)])

    def generate_presigned_url(self, operation: str, where: dict[str, str], seconds: float) -> str:
        self._check(operation, where)
        return self._stack.s3.generate_presigned_url(operation, where, seconds)

    def generate_presigned_post(self, bucket: str, key: str, *options: object) -> dict[str, Any]:
        self._check("put_object", {"Bucket": bucket, "Key": key})
        return self._stack.s3.generate_presigned_post(bucket, key, *options)

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        def throttled() -> NoReturn:
            raise ThrottledError

        def call(**parameters: Any) -> Any:
            checked = self._check(operation, parameters)
            try:
                make_call = partial(getattr(self._service, operation), **parameters)
                return self._stack.faults.call(make_call, writes=not operation.startswith(_READS), throttled=throttled)
            except ClientError as error:
                if error.response["Error"]["Code"] == "NoSuchKey" and not self._stack.policies.may_list(checked):
                    raise refusal("AccessDenied") from None
                raise

        return call

    def _check(self, operation: str, parameters: dict[str, Any]) -> Call:
        if self.name == "s3":
            resource = "/".join(parameters[part] for part in ("Bucket", "Key") if part in parameters)
            action = _S3_ACTIONS[operation.partition("_")[0]]
            needs = [Need(f"s3:{action}", f"arn:aws:s3:::{resource}", parameters.get("Prefix"))]
        else:
            needs = needs_of(self.name, operation.title().replace("_", ""), parameters)
        call = Call(self.name, operation, self._role, needs)
        if lacking := self._stack.policies.lacking(call):
            self._stack.errors.append(f"{self._role} may not {lacking}")
        return call


class Bus:
    """EventBridge's default bus."""

    def __init__(self) -> None:
        self.published: list[dict[str, Any]] = []
        """The detail of each event that was published."""
        self.refuses = False

    def put_events(self, Entries: list[dict[str, str]]) -> dict[str, Any]:
        if self.refuses:
            return {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InternalFailure"}]}
        self.published += [json.loads(entry["Detail"]) for entry in Entries]
        return {"FailedEntryCount": 0}


class MemoryFunction(InlineFunction):
    def __init__(self, name: str, properties: Properties, stack: "MemoryStack") -> None:
        self._stack = stack
        super().__init__(name, properties, URL, None)

    def session(self) -> object:
        return SimpleNamespace(client=lambda name, **_: Client(self._stack, self.role, name))

    def invoke(self, event: object, trace: str | None = None) -> Any:
        began, name = time.process_time(), self.short_name
        try:
            return self._stack.faults.invoke(name, partial(super().invoke, event))
        finally:
            self._stack.cpu_seconds.setdefault(name, []).append(time.process_time() - began)


@cache
def _template_path(config_json: str) -> Path:
    return template_for(for_loopback(Config.model_validate_json(config_json)), lambda _: None, here=True)


class MemoryStack:
    api_url, mistral_url = "http://api.test", "http://mistral.test"

    def __init__(self, config: Config, workers: Workers, faults: Faults, objects_folder: Path | None) -> None:
        template = self.template = Template(_template_path(config.model_dump_json(exclude_unset=True)), "sqs", {})
        self.faults, self.policies = faults, Policies.of(template)
        self.errors: list[str] = []
        """Denied calls and unexpected exceptions. Any of them fails the run."""
        self.cpu_seconds: dict[str, list[float]] = {}
        """The CPU time of each invocation, by function."""
        self.log = io.StringIO()
        self.sqs = Sqs(template.of_type("AWS::SQS::Queue"), faults)
        rules = [rule for rule in template.of_type("AWS::Events::Rule").values() if "EventPattern" in rule]
        self.s3 = S3(rules, self.sqs, objects_folder)
        buckets = template.of_type("AWS::S3::Bucket")
        self.s3.notifications = {name: queue_notifications(one) for name, one in buckets.items()}
        ((table_name, table),) = template.of_type("AWS::DynamoDB::Table").items()
        self.dynamodb = Dynamodb(table, faults)
        self.table = Table(cast(Any, self.dynamodb), table_name)
        self.api_key = ApiKeys(self.table).create("default")
        self.bucket = template.output("DocumentsBucket")
        (self.work_bucket,) = set(template.of_type("AWS::S3::Bucket")) - {self.bucket}
        self.runpod = Account(workers)
        self.timeouts: list[float] = []
        """The read timeout of each request to RunPod that timed out."""
        self.secrets = {
            one["Name"]: "Ab3" * 21 + "x" for one in template.of_type("AWS::SecretsManager::Secret").values()
        }
        self.secrets[runpod_secret_name(config.stage)] = self.runpod.key
        self.secretsmanager = SimpleNamespace(
            get_secret_value=lambda SecretId: {"SecretString": self.secrets[SecretId]}
        )
        self.events = Bus()
        for name, properties in template.of_type(ENDPOINT_TYPE).items():
            settings = EndpointSettings.model_validate(json.loads(properties["Settings"]))
            template.attributes[name] = {"Id": self.runpod.add_endpoint(settings.patched({"workers": {"max": 1}})).id}
        functions = template.of_type("AWS::Lambda::Function")
        self.functions = {name: MemoryFunction(name, properties, self) for name, properties in functions.items()}
        self.pollers = [
            QueuePoller(mapping, mapping["EventSourceArn"], self.functions[mapping["FunctionName"]], self.sqs)
            for mapping in template.of_type("AWS::Lambda::EventSourceMapping").values()
        ]
        self.schedules = schedules_of(template, self.functions)
        self.gateway = ApiGateway(template, self.functions)
        self.gateway.throttles = False

    def answer_as_runpod(self, request: httpx.Request) -> httpx.Response:
        self.runpod.platform.hold_request = partial(self._hold, request)
        serve = management.answer if request.url.host.endswith(".io") else api.answer
        make_call = partial(_transport_to(partial(serve, self.runpod)).handle_request, request)
        throttled = partial(httpx.Response, 429, headers={"retry-after": "7"})
        return self.faults.call(make_call, writes=request.method != "GET", throttled=throttled)

    def _hold(self, request: httpx.Request, seconds: float) -> None:
        if seconds > (timeout := request.extensions["timeout"]["read"]):
            self.timeouts.append(timeout)
            raise httpx.ReadTimeout("", request=request)

    def note_exception(self, message: str, **_: object) -> None:
        """The handlers log an exception and continue, so record any that was not injected."""
        if not isinstance(error := sys.exception(), ThrottledError | LeaseHeldError):
            self.errors.append(f"{message}: {error!r}")
        type(logger).exception(logger, message)


def _transport_to(answer: Callable[[Request], Response]) -> httpx.WSGITransport:
    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["RAW_URI"] = environ["PATH_INFO"]
        return answer(Request(environ))(environ, start_response)

    return httpx.WSGITransport(application)


@contextmanager
def thread_pools(replacement: Callable[[int], Executor]) -> Iterator[None]:
    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("lambdas.") and hasattr(module, "ThreadPoolExecutor"):
                patches.enter_context(patch.object(module, "ThreadPoolExecutor", replacement))
        yield


@contextmanager
def open_memory_world(
    config: Config, faults: Faults | None = None, workers: Workers | None = None, objects_folder: Path | None = None
) -> Iterator[World[MemoryStack]]:
    """A World on the in-memory AWS. Requests to RunPod's URLs are also served in this process: no socket is opened."""
    workers = workers or Workers()
    with ExitStack() as cleanup:
        clock = cleanup.enter_context(time_machine.travel(1_800_000_000, tick=False))
        stack = MemoryStack(config, workers, faults or Faults(), objects_folder)
        for function in stack.functions.values():
            cleanup.enter_context(closing(function))
        runpod = httpx.Client(transport=httpx.MockTransport(lambda request: stack.answer_as_runpod(request)))
        cleanup.enter_context(patch.object(Connection, "_http", runpod))
        cleanup.enter_context(patch.object(logger, "exception", stack.note_exception))
        cleanup.enter_context(patch.object(logger.registered_handler, "stream", stack.log))
        cleanup.enter_context(patch.object(tempfile, "tempdir", cleanup.enter_context(tempfile.TemporaryDirectory())))
        cleanup.callback(sandboxed._opener.end)  # One that was started here would lose its temporary folder.
        cleanup.enter_context(redirect_stdout(stack.log))
        cleanup.enter_context(thread_pools(stack.faults.thread_pool))
        hosts = {
            stack.api_url: _transport_to(stack.gateway.answer),
            stack.mistral_url: _transport_to(FunctionUrl(stack.template, stack.functions).answer),
            URL: httpx.MockTransport(lambda one: stack.s3.answer(one)),
        }
        yield World(stack, workers, clock, httpx.Client(mounts=hosts, transport=httpx.BaseTransport()))
        assert stack.errors == [], stack.errors[:3]
