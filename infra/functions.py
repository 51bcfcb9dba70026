"""The pipeline's functions: the environment variables and IAM statements of each."""

import json
from collections.abc import Iterator

from aws_cdk import Aws, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from infra.access import ACCESS, PAGE_QUEUES, Access
from infra.fleets import Fleets
from infra.queues import Queues
from infra.runtime import Function, allow, secret_statement
from infra.storage import Storage
from pagefleet.cloud.names import (
    EVENT_SOURCE,
    FILE_OPENERS,
    LEAST_MEMORY_MB,
    EcrRepository,
    express_queue,
    runpod_secret_name,
    webhook_secret_name,
)
from pagefleet.cloud.runpod import JOBS_URL, MANAGEMENT_URL
from pagefleet.config import Config
from pagefleet.errors import UsageError

# Lambda allows 4 KB of variables. Resource names are not known until deployment, so these estimates are generous.
_VARIABLE_BYTES = 4096
_FIXED_VARIABLE_BYTES = 1200
_VARIABLE_BYTES_A_MODEL = 330
_VARIABLE_BYTES_A_QUEUE = 150
_SPOOL_MB = 9216
# A whole core, since a model's cycles run one at a time.
_DISPATCH_MB = 1769
_DEPLOY_ONLY_OF_A_MODEL = {"registry": True, "fleet": {"excluded_gpus"}}
_DEPLOY_ONLY = {"region": True, "alarm_email": True, "kms_keys": True, "models": {"__all__": _DEPLOY_ONLY_OF_A_MODEL}}


class Functions(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        config: Config,
        code: lambda_.Code,
        storage: Storage,
        queues: Queues,
        fleets: Fleets,
    ) -> None:
        super().__init__(scope, name)
        self._config, self._storage, self._queues, self._fleets = config, storage, queues, fleets
        # Room for a signed file, and for its content after each of two signature envelopes is removed.
        split_disk_mb = min(3 * config.limits.max_bytes // 2**20, _SPOOL_MB)
        is_wanted = {"webhooks": bool(config.webhooks), "mistral": config.mistral is not None}
        memory_mb = dict.fromkeys(FILE_OPENERS, config.lambda_memory_mb)
        memory_mb["dispatch"] = min(_DISPATCH_MB, config.lambda_memory_mb)
        self.named = {
            name: Function(
                self,
                name,
                code,
                self._environment(name, access),
                self._statements(name, access),
                extra_disk_mb={"split": split_disk_mb, "assemble": _SPOOL_MB}.get(name, 0),
                memory_mb=memory_mb.get(name, LEAST_MEMORY_MB),
                queues_its_own_work=name in FILE_OPENERS,
            ).function
            for name, access in ACCESS.items()
            if is_wanted.get(name, True)
        }

    def _environment(self, name: str, access: Access) -> dict[str, str]:
        stack, queues = Stack.of(self), self._queues.named | self._queues.express
        used = self._queue_names([*access.sends_to, *access.counts, *([name] if name in queues else [])])
        # To save room, each queue's URL is relative to the first one's.
        urls = {one: queues[one].queue_url if one == used[0] else queues[one].queue_name for one in used}
        environment = {
            "PAGEFLEET_CONFIG": _as_variable(self._config),
            "PAGEFLEET_TABLE": self._storage.table.table_name,
            "PAGEFLEET_DOCUMENTS_BUCKET": self._storage.documents.bucket_name,
            "PAGEFLEET_WORK_BUCKET": self._storage.work.bucket_name,
            "PAGEFLEET_QUEUES": stack.to_json_string(urls),
        }
        named = {model: one.image for model, one in self._config.models.items() if one.image}
        elsewhere = [model for model, image in named.items() if not EcrRepository.of(image)]
        if elsewhere and name == "assemble":  # For a batch's estimate. The configuration has only hashes of images.
            environment["PAGEFLEET_MODELS_OUTSIDE_ECR"] = json.dumps(elsewhere)
        if access.calls_runpod:
            environment["PAGEFLEET_ENDPOINTS"] = stack.to_json_string(self._fleets.endpoint_ids)
            environment["PAGEFLEET_RUNPOD_URL"] = JOBS_URL
            environment["PAGEFLEET_RUNPOD_MANAGEMENT_URL"] = MANAGEMENT_URL
            environment["PAGEFLEET_RUNPOD_SECRET"] = runpod_secret_name(self._config.stage)
        return environment

    def _queue_names(self, names: list[str]) -> list[str]:
        wanted = (queue for name in names for queue in (self._queues.pages if name == PAGE_QUEUES else [name]))
        used = [queue for queue in wanted if queue != "webhooks" or self._config.webhooks]
        return [*used, *(express_queue(queue) for queue in used if queue in FILE_OPENERS)]

    def _statements(self, name: str, access: Access) -> Iterator[iam.PolicyStatement]:
        storage = self._storage
        for action, kinds in access.items.items():
            only = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [f"{kind}#*" for kind in kinds]}}
            yield iam.PolicyStatement(
                actions=[f"dynamodb:{action}"], resources=[storage.table.table_arn], conditions=only
            )
        for index in access.indexes:
            yield allow(["dynamodb:Query"], [f"{storage.table.table_arn}/index/{index}"])
        yield from self._file_statements(access)
        yield from self._queue_statements(name, access)
        if access.calls_runpod:
            yield secret_statement(self, runpod_secret_name(self._config.stage))
        for webhook in self._config.webhooks if access.signs_webhooks else ():
            yield secret_statement(self, webhook_secret_name(self._config.stage, webhook))
        if access.puts_events:
            yield iam.PolicyStatement(
                actions=["events:PutEvents"],
                resources=[Stack.of(self).format_arn(service="events", resource="event-bus", resource_name="default")],
                conditions={"StringEquals": {"events:source": EVENT_SOURCE}},
            )

    def _file_statements(self, access: Access) -> Iterator[iam.PolicyStatement]:
        storage = self._storage
        for bucket, rights in ((storage.documents, access.documents), (storage.work, access.work)):
            for action, prefixes in rights.items():
                yield allow([action], [bucket.arn_for_objects(f"{prefix}*") for prefix in prefixes])
        keys = [*self._config.kms_keys, *([key.key_arn] if (key := storage.documents.encryption_key) else [])]
        if keys and (access.documents or access.reads_sources):
            yield allow(["kms:Decrypt", *(["kms:GenerateDataKey"] if access.writes_documents else [])], keys)
        if access.lists_work_bucket:
            yield allow(["s3:ListBucket"], [storage.work.bucket_arn])
        if access.lists:
            only = {"StringLike": {"s3:prefix": [f"{prefix}*" for prefix in access.lists]}}
            yield iam.PolicyStatement(
                actions=["s3:ListBucket"], resources=[storage.documents.bucket_arn], conditions=only
            )
        for bucket_name, prefix in self._config.source_prefixes() if access.lists_sources else ():
            yield iam.PolicyStatement(
                actions=["s3:ListBucket"],
                resources=[f"arn:{Aws.PARTITION}:s3:::{bucket_name}"],
                conditions={"StringLike": {"s3:prefix": [f"{prefix}*"]}},
            )
        if access.reads_sources and (sources := self._config.source_prefixes()):
            yield allow(
                ["s3:GetObject"], [f"arn:{Aws.PARTITION}:s3:::{bucket}/{prefix}*" for bucket, prefix in sources]
            )

    def _queue_statements(self, name: str, access: Access) -> Iterator[iam.PolicyStatement]:
        queues = self._queues.named | self._queues.express
        pages = self._queues.pages if access.receives_pages else []
        express = [express_queue(name)] if name in FILE_OPENERS else []
        for actions, names in (
            (["sqs:SendMessage"], self._queue_names(access.sends_to)),
            (["sqs:GetQueueAttributes"], self._queue_names(access.counts)),
            (["sqs:ReceiveMessage", "sqs:DeleteMessage"], pages + express),
            (["sqs:ChangeMessageVisibility"], pages),
        ):
            if names:
                yield allow(actions, [queues[queue].queue_arn for queue in names])


def _as_variable(config: Config) -> str:
    config = config.model_copy(
        update={"models": {name: one.with_hashed_image() for name, one in config.models.items()}}
    )
    text = config.model_dump_json(exclude_unset=True, exclude=_DEPLOY_ONLY)  # type: ignore[arg-type]
    room = _VARIABLE_BYTES - _FIXED_VARIABLE_BYTES - sum(_VARIABLE_BYTES_A_MODEL + 4 * len(n) for n in config.models)
    room -= _VARIABLE_BYTES_A_QUEUE if config.webhooks else 0
    if (size := len(text.encode())) > room:
        raise UsageError(
            "invalid_config",
            f"The configuration takes {size} bytes and a Lambda's environment has room for {room}. "
            "Use fewer models, inbox prefixes, webhooks or allowed sources, or a second stage.",
        )
    return text
