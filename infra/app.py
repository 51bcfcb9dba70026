"""The app: one stack, which fails to synthesise unless it passes CDK's own rules and cdk-nag's."""

from collections.abc import Mapping
from pathlib import Path

from aws_cdk import App, CfnOutput, Environment, Stack, Validations
from aws_cdk import aws_s3 as s3
from cdk_nag import AwsSolutionsChecks

from infra.pipeline import Pipeline
from pagefleet.cloud.names import stack_name
from pagefleet.config import Config

_CONTEXT = {"@aws-cdk/core:validateAgainstDefaultRules": True}


def build_app(
    config: Config,
    code: Path,
    images: Mapping[str, str],
    out: Path,
    *,
    bucket_exists: bool = False,
    validate: bool = True,
) -> tuple[App, Stack]:
    """`validate=False` skips CDK's own rules, which take about 14 s of CPU to load. cdk-nag's always run."""
    app = App(outdir=str(out), analytics_reporting=False, context=_CONTEXT, builtin_cloud_formation_validation=validate)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    stack = Stack(
        app,
        stack_name(config.stage),
        description="pagefleet: OCR of scanned documents at scale",
        env=Environment(region=config.region),
    )
    bucket = s3.Bucket.from_bucket_name(stack, "Existing", config.documents_bucket or "") if bucket_exists else None
    pipeline = Pipeline(stack, "Pagefleet", config=config, code=code, images=images, documents_bucket=bucket)
    queues = {name: queue.queue_url for name, queue in pipeline.queues.named.items()}
    outputs = {
        "ApiUrl": pipeline.api_url,
        "DocumentsBucket": pipeline.documents_bucket.bucket_name,
        "Table": pipeline.table.table_name,
        "Dashboard": pipeline.dashboard.dashboard_name,
        "Queues": stack.to_json_string(queues),
    }
    outputs |= {"MistralUrl": pipeline.mistral_url} if pipeline.mistral_url else {}
    for name, value in outputs.items():
        CfnOutput(stack, name, value=value)
    return app, stack


def synthesise(
    config: Config,
    code: Path,
    images: Mapping[str, str],
    out: Path,
    *,
    bucket_exists: bool = False,
    validate: bool = True,
) -> Path:
    """Returns the template's path."""
    app, stack = build_app(config, code, images, out, bucket_exists=bucket_exists, validate=validate)
    app.synth()
    return out / stack.template_file
