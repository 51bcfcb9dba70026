"""The dashboard, and the alarms that go to `alarm_email`."""

import math

from aws_cdk import Aws, Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from infra.queues import Queues
from pagefleet.cloud.names import METRICS_NAMESPACE, NORMAL, PRIORITIES, Metric, page_queue
from pagefleet.config import Config

_STATUSES = ("ok", "blank", "suspect", "truncated", "failed")
_FEWEST_PAGES_FOR_A_RATE = 50
# Each rate's metric, and the percentage of pages above which it alarms.
_RATES = {
    "truncated": (Metric.of_status("truncated"), 5),
    "looped": (Metric.LOOPED, 15),
    "failed": (Metric.of_status("failed"), 5),
}
_MINUTE, _QUARTER_HOUR = Duration.minutes(1), Duration.minutes(15)


class Monitoring(Construct):
    def __init__(self, scope: Construct, name: str, config: Config, queues: Queues) -> None:
        super().__init__(scope, name)
        self._config, self._queues = config, queues
        self._alarms: list[cloudwatch.Alarm] = []
        self.topic = sns.Topic(self, "Alarms", enforce_ssl=True)
        # Any policy replaces the topic's default one, which allowed CloudWatch to publish.
        self.topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[self.topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
            )
        )
        if config.alarm_email:
            self.topic.add_subscription(EmailSubscription(config.alarm_email))
        rows = [self._watch_model(model) for model in config.models]
        dead_letters = self._watch_dead_letters()
        overview = cloudwatch.AlarmStatusWidget(alarms=self._alarms, title="Alarms", width=18, height=6)
        self.dashboard = cloudwatch.Dashboard(self, "Dashboard", widgets=[[overview, dead_letters], *rows])

    def _watch_model(self, model: str) -> list[cloudwatch.IWidget]:
        pages = [self._metric(model, Metric.of_status(status), "Sum") for status in _STATUSES]
        waiting, in_flight, warm, booting = (
            self._metric(model, name) for name in (Metric.WAITING, Metric.IN_FLIGHT, Metric.WARM, Metric.BOOTING)
        )
        paused = "The model is paused, so its pages are not sent to RunPod. `pagefleet status` gives the reason."
        self._alarm(f"{model} paused", self._metric(model, Metric.PAUSED), 0, paused)
        stall = "Workers are being billed and pages are waiting, but no page has finished for ten minutes."
        self._alarm(f"{model} stalled", self._metric(model, Metric.STALLED), 0, stall)
        silence = "Pages have been at RunPod for an hour with no result. `pagefleet status` gives the reason."
        self._alarm(f"{model} no result", self._metric(model, Metric.SILENCE), 3600, silence)
        if self._config.daily_budget_usd:
            spent = "Spending has reached daily_budget_usd, so pages wait until midnight UTC."
            self._alarm(f"{model} daily budget", self._metric(model, Metric.OVER_BUDGET), 0, spent)
        self._watch_unused_workers(model)
        self._watch_unread_pages(model)
        return [
            cloudwatch.GraphWidget(title=f"{model}: pages by status", left=pages, stacked=True),
            cloudwatch.GraphWidget(
                title=f"{model}: workers, and pages", left=[warm, booting], right=[waiting, in_flight]
            ),
            cloudwatch.GraphWidget(title=f"{model}: oldest waiting page", left=self._watch_ages(model)),
            cloudwatch.GraphWidget(title=f"{model}: % of pages", left=self._watch_rates(model)),
        ]

    def _watch_unused_workers(self, model: str) -> None:
        """Alarm on the minimum, since even a healthy worker is idle for a moment after its last page."""
        unused = self._metric(model, Metric.UNUSED, "Minimum").with_(period=Duration.minutes(5))
        periods = math.ceil((1800 + (self._config.models[model].fleet.idle_seconds or 0)) / 300)
        self._alarm(f"{model} workers without pages", unused, 0, "Idle workers are still being billed.", periods)

    def _watch_unread_pages(self, model: str) -> None:
        """A page that RunPod refuses is never in flight, and is requeued as a new message, so other alarms miss it."""
        seconds = 3600 + self._config.models[model].fleet.gather_seconds
        period = 900 if seconds + 900 <= 86_400 else 3600  # Periods under an hour may span at most a day.
        queues = {priority: self._queues.named[page_queue(model, priority)] for priority in PRIORITIES}
        unread = cloudwatch.MathExpression(
            expression=f"IF(FILL(read, 0) > 0, 0, {' + '.join(PRIORITIES)})",
            using_metrics={
                "read": self._metric(model, Metric.PAGES, "Sum"),
                **{
                    priority: queue.metric_approximate_number_of_messages_visible()
                    for priority, queue in queues.items()
                },
            },
            period=Duration.seconds(period),
        )
        description = "Pages have waited for an hour, and none was read. `pagefleet status` gives the reason."
        # One period more, since the first may have been breached only at its end.
        self._alarm(f"{model} nothing read", unread, 0, description, math.ceil(seconds / period) + 1)

    def _watch_ages(self, model: str) -> list[cloudwatch.IMetric]:
        ages: list[cloudwatch.IMetric] = []
        for priority in PRIORITIES:
            seconds = 3600 + self._config.models[model].fleet.gather_seconds if priority == NORMAL else 86_400
            age = self._queues.named[page_queue(model, priority)].metric_approximate_age_of_oldest_message(
                label=priority
            )
            self._alarm(f"{model} {priority} age", age, seconds, f"A page has waited for over {seconds // 3600} h.")
            ages.append(age)
        return ages

    def _watch_rates(self, model: str) -> list[cloudwatch.IMetric]:
        rates: list[cloudwatch.IMetric] = []
        for label, (name, most) in _RATES.items():
            rate = cloudwatch.MathExpression(
                expression=f"IF(pages >= {_FEWEST_PAGES_FOR_A_RATE}, 100 * FILL({label}, 0) / pages, 0)",
                using_metrics={
                    "pages": self._metric(model, Metric.PAGES, "Sum"),
                    label: self._metric(model, name, "Sum"),
                },
                label=label,
                period=_QUARTER_HOUR,
            )
            self._alarm(f"{model} {label} rate", rate, most, f"Over {most}% of pages {label} in a quarter of an hour.")
            rates.append(rate)
        return rates

    def _watch_dead_letters(self) -> cloudwatch.IWidget:
        counts = []
        for name, queue in self._queues.named.items():
            assert queue.dead_letter_queue
            counts.append(queue.dead_letter_queue.queue.metric_approximate_number_of_messages_visible(label=name))
            description = "A message failed on every delivery. Fix the cause, then send it back with `make redrive`."
            self._alarm(f"{name} dead letters", counts[-1], 0, description)
        return cloudwatch.GraphWidget(title="Dead letters", left=counts)

    def _metric(self, model: str, name: str, statistic: str = "Maximum") -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=METRICS_NAMESPACE,
            metric_name=str(name),
            dimensions_map={"Stage": self._config.stage, "Model": model},
            statistic=statistic,
            period=_MINUTE,
        )

    def _alarm(self, name: str, metric: cloudwatch.IMetric, above: int, description: str, periods: int = 1) -> None:
        alarm = cloudwatch.Alarm(
            self,
            name,
            alarm_name=f"pagefleet-{self._config.stage} {name}",
            alarm_description=description,
            metric=metric,
            threshold=above,
            comparison_operator=cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
            evaluation_periods=periods,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
        self._alarms.append(alarm)
