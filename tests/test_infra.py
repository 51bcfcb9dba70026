"""The synthesised template: lint, dead-letter queues, timeouts and permissions."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from devstack.aws.calls import Call, Need
from devstack.aws.policies import Policies
from devstack.samples.files import CHECKOUT
from devstack.simulation.stack import open_memory_world
from devstack.synthesis import template_for, template_sources
from devstack.template import Template, name_in
from handler.job import _TRANSFER_SECONDS
from infra.runtime import HANDLERS
from pagefleet.cloud.names import ENDPOINT_TYPE, METRICS_NAMESPACE, Metric, runpod_secret_name
from pagefleet.config import load_config, parse_config
from pagefleet.config.worker import WorkerConfig
from pagefleet.errors import UsageError
from pagefleet.schemas.worker import PUT_HEADERS

SHIPPED = load_config(CHECKOUT / "infra/pagefleet.toml")
NAMES = {handler: name for name, handler in HANDLERS.items()}
LONGEST_REPORTED_GPU_WAIT = 40 * 60
# CDK's own rules take about 14 s of CPU to load, so test_deploy.py checks them in a process that has them already.
WITHOUT_CDK_RULES = os.environ | {"CDK_VALIDATION": "false"}


@pytest.fixture(scope="module")
def path():
    return template_for(SHIPPED, print, here=True)


@pytest.fixture(scope="module")
def template(path):
    return Template(path, "http://127.0.0.1:1", {})


def function(template, name):
    functions = template.of_type("AWS::Lambda::Function").values()
    return next(one for one in functions if one["Handler"] == HANDLERS[name])


@pytest.mark.slow
def test_cfn_lint_is_clean(path):
    # W3005 is about the DependsOn entries that CDK itself writes.
    command = [Path(sys.executable).with_name("cfn-lint"), "--ignore-checks", "W3005", "--", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_cdk_nag_fails_the_synthesis_of_a_wider_role(tmp_path):
    program = """
import pathlib, sys
from infra.app import build_app
from aws_cdk import aws_iam as iam
from pagefleet.config import load_config
app, stack = build_app(load_config(None), pathlib.Path("lambdas"), {"paddle": "image:1"}, pathlib.Path(sys.argv[1]))
role = next(part for part in stack.node.find_all() if part.node.path.endswith("split/Role"))
role.add_to_policy(iam.PolicyStatement(actions=["s3:GetObject"], resources=["*"]))
app.synth()
"""
    command = [sys.executable, "-c", program, tmp_path]
    done = subprocess.run(command, cwd=CHECKOUT, env=WITHOUT_CDK_RULES, capture_output=True, text=True)
    assert done.returncode != 0
    assert "AwsSolutions-IAM5" in done.stdout + done.stderr


def test_synthesis_is_skipped_when_nothing_changed(path):
    said = []
    assert template_for(SHIPPED, said.append) == path
    assert said == []


@pytest.mark.slow
def test_the_cache_key_covers_every_module_that_a_synthesis_imports(tmp_path):
    program = """
import pathlib, sys
from devstack.synthesis import template_for
from pagefleet.config import load_config
template_for(load_config(pathlib.Path("infra/pagefleet.toml")), len, pathlib.Path(sys.argv[1]), here=True)
ours = ("infra", "pagefleet", "lambdas", "handler")
print(*(module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] in ours), sep="\\n")
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], cwd=CHECKOUT, text=True)
    imported = {Path(line).resolve() for line in printed.splitlines()}
    assert CHECKOUT.resolve() / "infra/pipeline.py" in imported
    assert imported - {source.resolve() for source in template_sources()} == set()


@pytest.mark.slow
def test_a_configuration_too_large_for_lambda_is_refused(tmp_path):
    config = parse_config({"allowed_sources": [f"s3://bucket-{number}/{'x' * 80}" for number in range(40)]})
    with pytest.raises(UsageError, match="has room for"):
        template_for(config, print, tmp_path)


def test_the_work_bucket_is_configured_after_the_policy_that_lets_it_send(path):
    resources = json.loads(path.read_text())["Resources"]
    (policy,) = resources["PagefleetStorageWork1398F139"]["DependsOn"]
    assert '"s3.amazonaws.com"' in json.dumps(resources[policy])
    assert "StorageWork" not in json.dumps(resources[policy])


def test_every_queue_has_a_dead_letter_queue(template):
    queues = template.of_type("AWS::SQS::Queue")
    working = {name for name, queue in queues.items() if "RedrivePolicy" in queue}
    dead = {name_in(queues[name]["RedrivePolicy"]["deadLetterTargetArn"]) for name in working}
    assert len(working) == len(dead) == 7
    # The express queues hold only copies.
    assert {"express" in name for name in set(queues) - working - dead} == {True}


def test_event_source_mappings_fit_a_new_account_and_report_partial_failures(template):
    queues, functions = template.of_type("AWS::SQS::Queue"), template.of_type("AWS::Lambda::Function")
    mappings = template.of_type("AWS::Lambda::EventSourceMapping").values()
    # A new account's concurrency limit is ten, of which the API and the sweep need two.
    assert sum(mapping["ScalingConfig"]["MaximumConcurrency"] for mapping in mappings) == 8
    assert all(one["MemorySize"] <= 3008 and "ReservedConcurrentExecutions" not in one for one in functions.values())
    for mapping in mappings:
        queue = name_in(mapping["EventSourceArn"])
        assert "surya" not in queue  # Only the dispatcher reads the page queues.
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert queues[queue]["VisibilityTimeout"] > functions[mapping["FunctionName"]]["Timeout"]


def test_only_the_functions_that_open_files_have_lambda_memory_mb(template):
    def sizes(template):
        functions = template.of_type("AWS::Lambda::Function").values()
        return {NAMES[one["Handler"]]: one["MemorySize"] for one in functions if one["MemorySize"] != 512}

    assert sizes(template) == {"split": 3008, "assemble": 3008, "dispatch": 1769}
    small = template_for(parse_config({"lambda_memory_mb": 512, "mistral": {}}), print, here=True)
    assert sizes(Template(small, "http://127.0.0.1:1", {})) == {}


def test_no_alarm_looks_further_back_than_cloudwatch_allows():
    fleets = [{"gather_seconds": seconds, "idle_seconds": 3600} for seconds in (81_900, 81_901, 86_400)]
    config = parse_config({"models": {f"m{n}": {"engine": "surya", "fleet": one} for n, one in enumerate(fleets)}})
    for alarm in Template(template_for(config, print, here=True), "", {}).of_type("AWS::CloudWatch::Alarm").values():
        (period,) = {one["MetricStat"]["Period"] for one in alarm.get("Metrics", []) if "MetricStat" in one} or {
            alarm["Period"]
        }
        assert period * alarm["EvaluationPeriods"] <= (86_400 if period < 3600 else 7 * 86_400)


def test_the_users_documents_are_kept_and_never_expire(path):
    resources = json.loads(path.read_text())["Resources"]
    stores = {
        name: one for name, one in resources.items() if one["Type"] in ("AWS::S3::Bucket", "AWS::DynamoDB::Table")
    }
    assert {(one["DeletionPolicy"], one["UpdateReplacePolicy"]) for one in stores.values()} == {
        ("RetainExceptOnCreate", "Retain")
    }
    # If a logical id changed, CloudFormation would replace the store with an empty one in every deployment.
    assert sorted(stores) == [
        f"PagefleetStorage{name}" for name in ("Documents5C05678E", "Table6F5F4C9D", "Work1398F139")
    ]
    (documents,) = (store for name, store in stores.items() if "Documents" in name)
    assert "LifecycleConfiguration" not in documents["Properties"]
    (rule,) = stores["PagefleetStorageWork1398F139"]["Properties"]["LifecycleConfiguration"]["Rules"]
    assert rule["ExpirationInDays"] == SHIPPED.work_days


@pytest.mark.parametrize(
    ("action", "target", "key", "allowed"),
    [
        ("s3:PutObject", "documents/results/a", None, {"assemble"}),
        ("s3:PutObject", "documents/inbox/a", None, set()),
        ("s3:DeleteObject", "documents/inbox/a", None, {"assemble"}),
        ("s3:DeleteObject", "documents/private/a", None, set()),
        ("s3:ListBucket", "documents", "inbox/", {"split", "sweep"}),
        ("s3:ListBucket", "documents", "private/", set()),
        ("s3:GetObject", "documents/private/a", None, set()),
        ("s3:GetObject", "documents/results/a", None, {"api", "assemble"}),
        ("s3:GetObject", "documents/results/a/document.json", None, {"api", "split", "assemble"}),
        ("dynamodb:GetItem", "table", "key#1", {"api"}),
        ("dynamodb:PutItem", "table", "key#1", set()),
        ("dynamodb:UpdateItem", "table", "key#1", set()),
        ("dynamodb:Scan", "table", None, set()),
        ("secretsmanager:GetSecretValue", "secret", None, {"dispatch", "sweep", "endpoints"}),
    ],
)
def test_only_the_expected_functions_have_each_permission(template, action, target, key, allowed):
    resource = {
        "table": f"arn:aws:dynamodb:us-east-1:123456789012:table/{template.output('Table')}",
        "secret": f"arn:aws:secretsmanager:us-east-1:123456789012:secret:{runpod_secret_name('prod')}-AbCdEf",
    }.get(target, f"arn:aws:s3:::{target.replace('documents', template.output('DocumentsBucket'))}")
    policies = Policies.of(template)
    assert allowed == {
        NAMES[one["Handler"]]
        for one in template.of_type("AWS::Lambda::Function").values()
        if not policies.lacking(Call("any", "any", name_in(one["Role"]), [Need(action, resource, key)]))
    }


def test_the_configuration_reaches_the_functions_and_the_endpoint(template):
    assert (
        parse_config(json.loads(function(template, "api")["Environment"]["Variables"]["PAGEFLEET_CONFIG"])) == SHIPPED
    )
    (resource,) = template.of_type(ENDPOINT_TYPE).values()
    endpoint = json.loads(resource["Settings"])
    assert (endpoint["workers"]["max"], endpoint["scaling"]["requestCount"]) == (5, 32)
    worker = WorkerConfig.model_validate_json(endpoint["env"]["PAGEFLEET_WORKER"])
    assert worker.model.config_id == SHIPPED.model_named("surya").config_id


def test_every_alarm_reaches_the_topic_and_watches_a_metric_that_is_sent(template):
    alarms = template.of_type("AWS::CloudWatch::Alarm").values()
    (topic,) = template.of_type("AWS::SNS::Topic")
    assert {tuple(alarm["AlarmActions"]) for alarm in alarms} == {(topic,)}
    names = " ".join(alarm["AlarmName"] for alarm in alarms)
    for subject in ("paused", "stalled", "backlog age", "dead letters", "truncated rate", "looped rate", "workers"):
        assert subject in names
    watched = [
        one["MetricStat"]["Metric"] for alarm in alarms for one in alarm.get("Metrics", []) if "MetricStat" in one
    ]
    ours = [metric for metric in (*alarms, *watched) if metric.get("Namespace") == METRICS_NAMESPACE]
    unwatched = {Metric.WARM, Metric.BOOTING, Metric.IN_FLIGHT, Metric.WAITING, Metric.OVER_BUDGET}
    assert {metric["MetricName"] for metric in ours} == {*Metric, "PagesTruncated", "PagesFailed"} - unwatched
    assert {tuple(one["Value"] for one in metric["Dimensions"]) for metric in ours} == {("surya", "prod")}
    (policy,) = template.of_type("AWS::SNS::TopicPolicy").values()
    assert {"Service": "cloudwatch.amazonaws.com"} in [
        one["Principal"] for one in policy["PolicyDocument"]["Statement"]
    ]


@pytest.mark.slow
def test_a_team_can_put_the_construct_in_its_own_app_with_its_own_bucket(tmp_path):
    example = [sys.executable, "-m", "examples.own_cdk_app", CHECKOUT / "lambdas"]
    subprocess.run(example, cwd=CHECKOUT, env=WITHOUT_CDK_RULES | {"CDK_OUTDIR": str(tmp_path)}, check=True)
    text = (tmp_path / "Archive.template.json").read_text()
    types = [resource["Type"] for resource in json.loads(text)["Resources"].values()]
    assert (types.count("AWS::S3::Bucket"), types.count("Custom::S3BucketNotifications")) == (1, 1)
    assert "our-scans/inbox/*" in text


@pytest.mark.parametrize("page_seconds", [1, 1200, 3600])
def test_the_time_limits_that_runpod_and_s3_get_leave_room_for_a_pages_worst_case(page_seconds):
    config = parse_config({"models": {"ocr": {"engine": "surya", "page_seconds": page_seconds}}})
    with open_memory_world(config) as world, patch.object(world.endpoint.jobs, "submit", autospec=True) as submit:
        submit.return_value = {"id": "1", "status": "IN_QUEUE"}
        job = world.send(1)
        assert world.run(60, lambda: submit.called)
        task, policy = submit.call_args.args
        execution, ttl = policy["executionTimeout"] / 1000, policy["ttl"] / 1000
        # A page may be downloaded, wait for another page that is read in isolation, be read, and be uploaded.
        assert execution >= 2 * page_seconds + 2 * _TRANSFER_SECONDS
        assert world.endpoint.settings.timeout == policy["executionTimeout"]
        assert ttl >= LONGEST_REPORTED_GPU_WAIT + execution

        world.clock.shift(ttl)
        assert world.http.get(task["page_url"]).is_success
        assert world.http.put(task["result_url"], json={"job_id": job}, headers=PUT_HEADERS).is_success
