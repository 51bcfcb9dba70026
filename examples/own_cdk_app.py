"""pagefleet inside a team's own CDK app, on a bucket that the team already has.

From a clone: cdk deploy --app ".venv/bin/python -m examples.own_cdk_app"
"""

import sys
from pathlib import Path

import infra  # noqa: F401 - import it before CDK: it tells CDK where Node is if none is on PATH

# isort: split
from aws_cdk import App, CfnOutput, Stack
from aws_cdk import aws_s3 as s3

from infra.pipeline import Pipeline
from pagefleet.config import parse_config

app = App()
stack = Stack(app, "Archive")
ocr = Pipeline(
    stack,
    "Ocr",
    config=parse_config({"stage": "archive", "models": {"surya": {"engine": "surya", "image": "example/worker:1"}}}),
    documents_bucket=s3.Bucket.from_bucket_name(stack, "Scans", "our-scans"),
    code=Path(sys.argv[1]) if len(sys.argv) > 1 else None,  # A bundle that is already built, if there is one.
)
CfnOutput(stack, "ApiUrl", value=ocr.api_url)
CfnOutput(stack, "Table", value=ocr.table.table_name)
app.synth()
