"""The whole pipeline on AWS, and what triggers each function."""

import json
from pathlib import Path

from aws_cdk import Acknowledgment, Duration, RemovalPolicy, Validations
from aws_cdk import aws_apigatewayv2 as apigateway
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from aws_cdk.aws_lambda_event_sources import SqsEventSource
from constructs import Construct

from infra.fleets import Fleets, output
from infra.functions import Functions
from infra.queues import CONSUMERS, Queues
from infra.storage import Storage
from pagefleet.config import Config

# A whole function's time may go to one file, so these take one message at a time.
_ONE_AT_A_TIME = ("split", "assemble")
# No path or query: a query may hold a file's name or password.
_ACCESS_LOG = {
    name: f"$context.{name}" for name in ("requestId", "requestTime", "httpMethod", "status", "responseLatency")
}


class Pipeline(Construct):
    def __init__(self, scope: Construct, name: str, *, config: Config, code: Path) -> None:
        super().__init__(scope, name)
        storage = Storage(self, "Storage", config)
        queues = Queues(self, "Queues", config, storage)
        functions = Functions(self, "Functions", config, code, storage, queues, Fleets(self, "Fleets", config)).named
        for consumer in CONSUMERS:
            source = SqsEventSource(
                queues.named[consumer],
                batch_size=1 if consumer in _ONE_AT_A_TIME else 10,
                report_batch_item_failures=True,
                max_concurrency=2,  # Reserved concurrency would fail the deploy in a new account.
            )
            functions[consumer].add_event_source(source)
        events.Rule(
            self,
            "EveryMinute",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(functions["sweep"], retry_attempts=0)],
        )
        output(self, "ApiUrl", self._api(functions["api"]).api_endpoint)
        output(self, "DocumentsBucket", storage.documents.bucket_name)
        output(self, "Table", storage.table.table_name)

    def _api(self, function: lambda_.Function) -> apigateway.HttpApi:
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
            throttling_rate_limit=100, throttling_burst_limit=200
        )
        Validations.of(api).acknowledge(
            Acknowledgment(id="AwsSolutions-APIG4", reason="The function checks a bearer key on every route.")
        )
        return api
