"""The construct for one Lambda function, with its own IAM role and log group."""

from collections.abc import Iterable

from aws_cdk import Acknowledgment, ArnFormat, Duration, RemovalPolicy, Size, Stack, Validations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from infra.bundle import LAMBDA_PYTHON
from infra.handlers import HANDLERS
from pagefleet.cloud.names import LEAST_MEMORY_MB, TIMEOUT_SECONDS


class Function(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        code: lambda_.Code,
        environment: dict[str, str],
        statements: Iterable[iam.PolicyStatement],
        *,
        extra_disk_mb: int = 0,
        memory_mb: int = LEAST_MEMORY_MB,
        queues_its_own_work: bool = False,
    ) -> None:
        super().__init__(scope, name)
        log_group = logs.LogGroup(
            self, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=RemovalPolicy.DESTROY
        )
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group.grant_write(role)
        for statement in statements:
            role.add_to_policy(statement)
            self._acknowledge_prefixes(role, statement)
        self.function = lambda_.Function(
            self,
            "Function",
            runtime=lambda_.Runtime(f"python{LAMBDA_PYTHON}", lambda_.RuntimeFamily.PYTHON),
            architecture=lambda_.Architecture.ARM_64,
            code=code,
            handler=HANDLERS[name],
            role=role,
            log_group=log_group,
            timeout=Duration.seconds(TIMEOUT_SECONDS[name]),
            memory_size=memory_mb,
            ephemeral_storage_size=Size.mebibytes(512 + extra_disk_mb),
            environment=environment,
            # Each invocation that hands messages back also finishes one, so the chain ends by itself.
            recursive_loop=lambda_.RecursiveLoop.ALLOW if queues_its_own_work else None,
        )

    def _acknowledge_prefixes(self, role: iam.Role, statement: iam.PolicyStatement) -> None:
        """Suppress cdk-nag's wildcard finding for each S3 prefix by name, so that any other wildcard still fails."""
        for resource in statement.resources:
            if resource.endswith("*") and statement.actions[0].startswith("s3:"):
                finding = f"AwsSolutions-IAM5[Resource::{_in_cdk_nag_notation(Stack.of(self).resolve(resource))}]"
                Validations.of(role).acknowledge(Acknowledgment(id=finding, reason="Objects under one key prefix."))


def allow(actions: list[str], resources: list[str]) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=actions, resources=resources)


def secret_statement(scope: Construct, name: str) -> iam.PolicyStatement:
    # Secrets Manager ends a secret's ARN with six random characters.
    secret = Stack.of(scope).format_arn(
        service="secretsmanager",
        resource="secret",
        resource_name=f"{name}-??????",
        arn_format=ArnFormat.COLON_RESOURCE_NAME,
    )
    return allow(["secretsmanager:GetSecretValue"], [secret])


def _in_cdk_nag_notation(value: object) -> str:
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_in_cdk_nag_notation, parts))
        case {"Fn::GetAtt": [resource, attribute]}:
            return f"<{resource}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
    return str(value)
