"""A fake CloudWatch that follows AWS's user guide, over the metrics of a run on the in-memory AWS.

An alarm is evaluated each minute over a sliding window. An alarm property that it does not know is an error.
"""

import ast
import json
import operator
import re
import time
from bisect import bisect_right
from collections import defaultdict
from statistics import mean

# CloudWatch fetches more periods than an alarm names. Its guide does not say how many, and its examples have two.
EXTRA_PERIODS = (0, 2, 10)
_STATISTICS = {"Maximum": max, "Minimum": min, "Sum": sum, "Average": mean, "SampleCount": len}
_COMPARISONS = {
    "GreaterThanThreshold": operator.gt,
    "GreaterThanOrEqualToThreshold": operator.ge,
    "LessThanThreshold": operator.lt,
    "LessThanOrEqualToThreshold": operator.le,
}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_OPERATORS |= {ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Lt: operator.lt, ast.LtE: operator.le}
_OPERATORS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne}
_KNOWN = {"AlarmActions", "AlarmDescription", "AlarmName", "ComparisonOperator", "Threshold", "TreatMissingData"}
_KNOWN |= {"EvaluationPeriods", "DatapointsToAlarm", "Metrics", "Namespace", "MetricName", "Dimensions", "Period"}
_KNOWN |= {"Statistic"}
# SQS leaves a message that was received this often out of a queue's age.
_POISON_DELIVERIES = 3


def is_in_alarm(breaches, periods, needed, missing):
    """`breaches` is the evaluation range, oldest first, with None for a missing point. Real points come first."""
    real = [one for one in breaches if one is not None][-periods:]
    return sum(real) + {"notBreaching": 0, "breaching": periods - len(real)}[missing] >= needed


def calculate(expression, points):
    """One period's value, or None. A missing data point counts as 0 if the other operand is present."""

    def value(node):
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return points[node.id]
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                sides = [value(left), value(right)]
                series = [one for one, part in zip(sides, (left, right), strict=True) if type(part) is not ast.Constant]
                if all(one is None for one in series) or (isinstance(sign, ast.Div) and not sides[1]):
                    return None
                return float(_OPERATORS[type(sign)](sides[0] or 0, sides[1] or 0))
            case ast.Call(ast.Name("FILL"), [series, ast.Constant(filler)]):
                return filler if value(series) is None else value(series)
            case ast.Call(ast.Name("IF"), [condition, then, otherwise]):
                return None if value(condition) is None else value(then if value(condition) else otherwise)
        raise NotImplementedError(ast.unparse(node))

    return value(ast.parse(expression, mode="eval").body)


class CloudWatch:
    def __init__(self, stack):
        self._stack, self._began = stack, time.time()
        self._samples = defaultdict(list)
        alarms = stack.template.of_type("AWS::CloudWatch::Alarm").values()
        self.alarms = {alarm["AlarmName"].partition(" ")[2]: alarm for alarm in alarms}

    def observe(self):
        """Collects the metrics that the functions have logged since the last call, and SQS's own metrics."""
        log, now = self._stack.log, time.time()
        for line in map(json.loads, re.findall(r'^\{"_aws".*', log.getvalue(), re.MULTILINE)):
            for group in line["_aws"]["CloudWatchMetrics"]:
                for names, metric in (
                    (names, one["Name"]) for names in group["Dimensions"] for one in group["Metrics"]
                ):
                    key = group["Namespace"], metric, frozenset((name, line[name]) for name in names)
                    self._samples[key] += [(line["_aws"]["Timestamp"] / 1000, value) for value in line[metric]]
        log.seek(0)
        log.truncate()
        for name, queue in self._stack.sqs.queues.items():
            messages, dimensions = [*queue.reveal().ready, *queue.hidden.values()], frozenset({("QueueName", name)})
            self._samples["AWS/SQS", "ApproximateNumberOfMessagesVisible", dimensions].append((now, len(queue.ready)))
            if ages := [now - one.sent_at for one in messages if one.deliveries < _POISON_DELIVERIES]:
                self._samples["AWS/SQS", "ApproximateAgeOfOldestMessage", dimensions].append((now, max(ages)))

    def fired(self):
        """For each alarm that fired, the minute of the run at which it first did, for each size of evaluation range."""
        self.observe()
        minutes = {name: self._first_minutes(alarm) for name, alarm in self.alarms.items()}
        return {name: firsts for name, firsts in minutes.items() if firsts != [None] * len(EXTRA_PERIODS)}

    def _first_minutes(self, alarm):
        assert set(alarm) <= _KNOWN
        plain = {"Metric": alarm, "Period": alarm.get("Period"), "Stat": alarm.get("Statistic")}
        queries = alarm.get("Metrics", [{"Id": "only", "MetricStat": plain}])
        (shown,) = (query for query in queries if query.get("ReturnData", True))
        stats = {query["Id"]: query["MetricStat"] for query in queries if query is not shown or "MetricStat" in query}
        (period,) = {stat["Period"] // 60 for stat in stats.values()}
        series = {name: self._by_minute(stat) for name, stat in stats.items()}
        compare, periods = _COMPARISONS[alarm["ComparisonOperator"]], alarm["EvaluationPeriods"]
        breaches = []
        for points in zip(*series.values(), strict=True):
            value = calculate(shown.get("Expression", shown["Id"]), dict(zip(series, points, strict=True)))
            breaches.append(None if value is None else compare(value, alarm["Threshold"]))
        rule = periods, alarm.get("DatapointsToAlarm", periods), alarm["TreatMissingData"]

        def is_on(minute, extra):
            return is_in_alarm(breaches[minute::-period][: periods + extra][::-1], *rule)

        return [next((at for at in range(len(breaches)) if is_on(at, extra)), None) for extra in EXTRA_PERIODS]

    def _by_minute(self, stat):
        """The statistic of the period that ends at each minute."""
        metric, statistic = stat["Metric"], _STATISTICS[stat["Stat"]]
        dimensions = frozenset((one["Name"], one["Value"]) for one in metric["Dimensions"])
        samples = sorted(self._samples[metric["Namespace"], metric["MetricName"], dimensions])
        times, values = [at for at, _ in samples], [value for _, value in samples]
        ends = range(int(self._began), int(time.time()) + 60, 60)
        windows = (values[bisect_right(times, end - stat["Period"]) : bisect_right(times, end)] for end in ends)
        return [statistic(window) if window else None for window in windows]
