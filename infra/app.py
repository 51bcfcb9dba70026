"""The app: one stack, which fails to synthesise unless it passes CDK's own rules and cdk-nag's."""

from pathlib import Path

from aws_cdk import App, Stack, Validations
from cdk_nag import AwsSolutionsChecks

from infra.pipeline import Pipeline
from pagefleet.config import Config

_CONTEXT = {"@aws-cdk/core:validateAgainstDefaultRules": True}


def build_app(config: Config, code: Path, out: Path) -> tuple[App, Stack]:
    app = App(outdir=str(out), analytics_reporting=False, context=_CONTEXT)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    stack = Stack(app, f"pagefleet-{config.stage}", description="pagefleet: OCR of scanned documents at scale")
    Pipeline(stack, "Pagefleet", config=config, code=code)
    return app, stack


def synthesise(config: Config, code: Path, out: Path) -> Path:
    """Returns the template's path."""
    app, stack = build_app(config, code, out)
    app.synth()
    return out / stack.template_file
