"""The Lambda functions, each with a role and a log group of its own."""

from collections.abc import Iterator
from pathlib import Path

from aws_cdk import Acknowledgment, ArnFormat, Aws, Duration, RemovalPolicy, Size, Stack, Validations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from infra.access import ACCESS, PAGE_QUEUES, Access
from infra.fleets import Fleets
from infra.queues import Queues
from infra.storage import Storage
from pagefleet.config import Config
from pagefleet.deployment import TIMEOUT_SECONDS
from pagefleet.errors import UsageError

# A new account allows at most 3,008 MB.
_MEMORY_MB = {"split": 3008, "assemble": 3008}
_USUAL_MEMORY_MB = 512
# Lambda allows 4 KB of variables. The names in them are not known until deployment, so these are generous.
_VARIABLE_BYTES = 4096
_FIXED_VARIABLE_BYTES = 1300
_VARIABLE_BYTES_A_MODEL = 250


class Functions(Construct):
    def __init__(
        self, scope: Construct, name: str, config: Config, code: Path, storage: Storage, queues: Queues, fleets: Fleets
    ) -> None:
        super().__init__(scope, name)
        self._config, self._storage, self._queues, self._fleets = config, storage, queues, fleets
        self._config_json = _as_variable(config)
        self._code = lambda_.Code.from_asset(str(code))
        self.named = {name: self._function(name, access) for name, access in ACCESS.items()}

    def _function(self, name: str, access: Access) -> lambda_.Function:
        scope = Construct(self, name)
        log_group = logs.LogGroup(
            scope, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=RemovalPolicy.DESTROY
        )
        role = iam.Role(scope, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group.grant_write(role)
        for statement in self._statements(access):
            role.add_to_policy(statement)
            self._acknowledge_prefixes(role, statement)
        disk_mb = 512 + (self._config.limits.max_bytes // 2**20 if name == "split" else 0)
        return lambda_.Function(
            scope,
            "Function",
            runtime=lambda_.Runtime.PYTHON_3_14,
            architecture=lambda_.Architecture.ARM_64,
            code=self._code,
            handler=f"lambdas.{name}.handler",
            role=role,
            log_group=log_group,
            timeout=Duration.seconds(TIMEOUT_SECONDS[name]),
            memory_size=_MEMORY_MB.get(name, _USUAL_MEMORY_MB),
            ephemeral_storage_size=Size.mebibytes(disk_mb),
            environment=self._environment(name, access),
        )

    def _environment(self, name: str, access: Access) -> dict[str, str]:
        stack, queues = Stack.of(self), self._queues.named
        used = [*self._targets(access), *([name] if name in queues else [])]
        environment = {
            "PAGEFLEET_CONFIG": self._config_json,
            "PAGEFLEET_TABLE": self._storage.table.table_name,
            "PAGEFLEET_DOCUMENTS_BUCKET": self._storage.documents.bucket_name,
            "PAGEFLEET_WORK_BUCKET": self._storage.work.bucket_name,
            "PAGEFLEET_QUEUES": stack.to_json_string({queue: queues[queue].queue_url for queue in used}),
        }
        if access.calls_runpod:
            environment["PAGEFLEET_ENDPOINTS"] = stack.to_json_string(self._fleets.endpoint_ids)
            environment["PAGEFLEET_RUNPOD_URL"] = self._fleets.api_url
            environment["PAGEFLEET_RUNPOD_SECRET"] = self._fleets.secret_name
        return environment

    def _targets(self, access: Access) -> list[str]:
        return [queue for name in access.sends_to for queue in (self._queues.pages if name == PAGE_QUEUES else [name])]

    def _statements(self, access: Access) -> Iterator[iam.PolicyStatement]:
        storage, queues = self._storage, self._queues.named
        for action, kinds in access.items.items():
            only = {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [f"{kind}#*" for kind in kinds]}}
            yield iam.PolicyStatement(
                actions=[f"dynamodb:{action}"], resources=[storage.table.table_arn], conditions=only
            )
        for index in access.indexes:
            yield _allow(["dynamodb:Query"], [f"{storage.table.table_arn}/index/{index}"])
        for bucket, rights in ((storage.documents, access.documents), (storage.work, access.work)):
            for action, prefixes in rights.items():
                yield _allow([action], [bucket.arn_for_objects(f"{prefix}*") for prefix in prefixes])
        if access.sees_missing_work:
            yield _allow(["s3:ListBucket"], [storage.work.bucket_arn])
        if access.reads_sources and (sources := self._config.source_prefixes()):
            yield _allow(
                ["s3:GetObject"], [f"arn:{Aws.PARTITION}:s3:::{bucket}/{prefix}*" for bucket, prefix in sources]
            )
        if access.sends_to:
            yield _allow(["sqs:SendMessage"], [queues[queue].queue_arn for queue in self._targets(access)])
        if access.takes_pages:
            yield _allow(
                ["sqs:ReceiveMessage", "sqs:DeleteMessage"], [queues[queue].queue_arn for queue in self._queues.pages]
            )
        if access.calls_runpod:
            # Secrets Manager ends a secret's ARN with six random characters.
            secret = Stack.of(self).format_arn(
                service="secretsmanager",
                resource="secret",
                resource_name=f"{self._fleets.secret_name}-??????",
                arn_format=ArnFormat.COLON_RESOURCE_NAME,
            )
            yield _allow(["secretsmanager:GetSecretValue"], [secret])

    def _acknowledge_prefixes(self, role: iam.Role, statement: iam.PolicyStatement) -> None:
        """Each S3 prefix is acknowledged by name, so that any other wildcard still fails the synthesis."""
        for resource in statement.resources:
            if resource.endswith("*") and statement.actions[0].startswith("s3:"):
                finding = f"AwsSolutions-IAM5[Resource::{_as_nag_writes(Stack.of(self).resolve(resource))}]"
                Validations.of(role).acknowledge(Acknowledgment(id=finding, reason="Objects under one key prefix."))


def _allow(actions: list[str], resources: list[str]) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=resources)


def _as_nag_writes(value: object) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_as_nag_writes, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)


def _as_variable(config: Config) -> str:
    text = config.model_dump_json(exclude_unset=True)
    room = _VARIABLE_BYTES - _FIXED_VARIABLE_BYTES - _VARIABLE_BYTES_A_MODEL * len(config.models)
    if (size := len(text.encode())) > room:
        raise UsageError(
            "invalid_config",
            f"The configuration takes {size} bytes and a Lambda's environment has room for {room}. "
            "Use fewer models, inbox prefixes or allowed sources, or a second stage.",
        )
    return text
