"""The whole pipeline on AWS, and what triggers each function."""

import json
from collections.abc import Mapping
from pathlib import Path

from aws_cdk import Acknowledgment, Duration, RemovalPolicy, Validations
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from aws_cdk.aws_lambda_event_sources import SqsEventSource
from constructs import Construct

from infra.bundle import build_bundle
from infra.fleets import Fleets
from infra.functions import Functions
from infra.monitoring import Monitoring
from infra.queues import Queues
from infra.storage import Storage
from pagefleet.cloud.names import webhook_secret_name
from pagefleet.config import Config

# No path or query: a query may hold a file's name or password.
_ACCESS_LOG = {
    name: f"$context.{name}" for name in ("requestId", "requestTime", "httpMethod", "status", "responseLatency")
}


class Pipeline(Construct):
    """The top-level construct, used by `infra.app` and usable in any other CDK app. See docs/deploy.md."""

    def __init__(
        self,
        scope: Construct,
        name: str,
        *,
        config: Config,
        documents_bucket: s3.IBucket | None = None,
        images: Mapping[str, str] | None = None,
        code: Path | None = None,
    ) -> None:
        """`images` gives the image of each model that sets none. Without `code`, the Lambdas' bundle is built."""
        super().__init__(scope, name)
        bundle = lambda_.Code.from_asset(str(code or build_bundle()))
        storage = Storage(self, "Storage", config, documents_bucket)
        queues = Queues(self, "Queues", config, storage)
        fleets = Fleets(self, "Fleets", config, bundle, images or {})
        functions = Functions(self, "Functions", config, bundle, storage, queues, fleets).named
        # Reserved concurrency would fail a new account's deploy. A batching window could delay a lone message by 20 s.
        for consumer in queues.consumed:
            source = SqsEventSource(
                queues.named[consumer],
                batch_size=10,
                report_batch_item_failures=True,
                max_concurrency=config.lambdas_per_queue,
            )
            functions[consumer].add_event_source(source)
        events.Rule(
            self,
            "EveryMinute",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(functions["sweep"], retry_attempts=0)],
        )
        monitoring = Monitoring(self, "Monitoring", config, queues)
        self.api_url = self._api(functions["api"], config.requests_per_second).api_endpoint
        # The URL needs no IAM authentication, because the function checks a bearer key on every route.
        no_iam = lambda_.FunctionUrlAuthType.NONE
        self.mistral_url = functions["mistral"].add_function_url(auth_type=no_iam).url if config.mistral else None
        for webhook in config.webhooks:
            self._webhook_secret(config.stage, webhook)
        self.documents_bucket, self.table, self.queues = storage.documents, storage.table, queues
        self.alarm_topic, self.dashboard = monitoring.topic, monitoring.dashboard

    def _webhook_secret(self, stage: str, webhook: str) -> None:
        secret = secretsmanager.Secret(
            self,
            f"Webhook {webhook}",
            secret_name=webhook_secret_name(stage, webhook),
            # 64 letters and digits are valid base64 for 48 bytes.
            generate_secret_string=secretsmanager.SecretStringGenerator(password_length=64, exclude_punctuation=True),
        )
        Validations.of(secret).acknowledge(
            Acknowledgment(
                id="AwsSolutions-SMG4", reason="The receiver must be given a new secret, so it is rotated manually."
            )
        )

    def _api(self, function: lambda_.Function, rate: int) -> apigateway.HttpApi:
        api = apigateway.HttpApi(self, "Api", default_integration=HttpLambdaIntegration("Function", function))
        access_logs = logs.LogGroup(
            self, "ApiLogs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=RemovalPolicy.DESTROY
        )
        assert api.default_stage
        stage = api.default_stage.node.default_child
        assert isinstance(stage, apigateway.CfnStage)
        stage.access_log_settings = apigateway.CfnStage.AccessLogSettingsProperty(
            destination_arn=access_logs.log_group_arn, format=json.dumps(_ACCESS_LOG)
        )
        stage.default_route_settings = apigateway.CfnStage.RouteSettingsProperty(
            throttling_rate_limit=rate, throttling_burst_limit=min(2 * rate, 5000)
        )
        Validations.of(api).acknowledge(
            Acknowledgment(id="AwsSolutions-APIG4", reason="The function checks a bearer key on every route.")
        )
        return api
