"""Metrics for the dashboard and the alarms. They are log lines, which CloudWatch turns into numbers."""

from collections.abc import Mapping

from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from pagefleet.cloud.names import METRICS_NAMESPACE, Metric
from pagefleet.schemas.results import PageResult


def emit(stage: str, model: str, values: Mapping[str, int]) -> None:
    metrics = EphemeralMetrics(namespace=METRICS_NAMESPACE)
    metrics.add_dimension("Stage", stage)
    metrics.add_dimension("Model", model)
    for name, value in values.items():
        metrics.add_metric(name, MetricUnit.Count, int(value))
    metrics.flush_metrics()


def page_metrics(result: PageResult) -> dict[str, int]:
    attempts = result.diagnostics.get("model_attempts")
    looped = isinstance(attempts, list) and any(
        isinstance(one, dict) and one.get("fault") == "loop" for one in attempts
    )
    return {Metric.PAGES: 1, Metric.of_status(result.status): 1, **({Metric.LOOPED: 1} if looped else {})}
