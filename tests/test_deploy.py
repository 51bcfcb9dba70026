"""The steps of a deploy, against moto and the fake RunPod. Docker and CDK's command line are scripted."""

import io
import json
import subprocess
import sys
import tomllib
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from moto.cloudformation.models import cloudformation_backends
from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.wrappers import Response

from devstack.aws.credentials import aws_client, aws_environment
from devstack.loopback import LoopbackServer
from devstack.runpod.servers import open_account
from devstack.runpod.settings import EndpointSettings
from devstack.samples.files import CHECKOUT
from infra import __main__ as entry
from infra.deploy import checks, commands, memory_cap, programs
from infra.deploy.account import Account, DeployedStack
from infra.deploy.images import Images
from infra.endpoint_settings import endpoint_settings
from lambdas.model.access import Caller
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.table import Table
from pagefleet.cloud.names import ENDPOINT_TAG_VARIABLE, ENDPOINT_TYPE, endpoint_tag
from pagefleet.cloud.runpod import Management
from pagefleet.config import load_config, parse_config

CONFIG = """
alarm_email = "ops@example.com"
[models.surya]
engine = "surya"
"""
EVERY_FEATURE = {
    "default_model": "surya",
    "models": {
        "surya": {"engine": "surya", "fallback": "paddle", "fleet": {"gather_seconds": 86_400, "usd_per_hour": 1}},
        "paddle": {"engine": "paddle", "fleet": {"idle_seconds": 3600, "gather_seconds": 81_900, "usd_per_hour": 1}},
    },
    "documents_bucket": "our-documents",
    "allowed_sources": ["s3://scans/", "s3://our-documents/"],
    "webhooks": {"ours": {"url": "http://127.0.0.1/never-called"}},
    "mistral": {},
    "daily_budget_usd": 100,
    "lambda_memory_mb": 512,
}
MEMORY_REFUSAL = (
    "Resource handler returned message: \"'MemorySize' value failed to satisfy constraint: Member must have value "
    'less than or equal to {} (Service: Lambda, Status Code: 400, Request ID: 1)" (HandlerErrorCode: InvalidRequest)'
)


class Cloud:
    """The fake `cdk deploy` creates only the real template's buckets and table, since moto cannot create the rest."""

    def __init__(self, url, runpod, folder):
        self.url, self.runpod, self.folder = url, runpod, folder
        self.commands, self.baked, self.has_docker = [], None, True
        self.memory_cap, self.trials, self.may_try = 10_240, [], True

    def answer(self, moto, request):
        """moto, in an account that caps a function's memory."""
        body = request.get_data()
        form = request.form if request.mimetype == "application/x-www-form-urlencoded" else {}
        is_trial = form.get("Action") == "CreateStack" and "MemorySize" in form["TemplateBody"]
        if is_trial and not self.may_try:
            return Response("<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", 403)
        response = Response.from_app(moto, request.environ | {"wsgi.input": io.BytesIO(body)}, buffered=True)
        if is_trial:
            self.trials.append(form["TemplateBody"])
            self._refuse_past_the_cap(form["StackName"], form["TemplateBody"], "CREATE_FAILED")
        return response

    def _refuse_past_the_cap(self, name, template, status):
        sizes = [one.get("Properties", {}).get("MemorySize", 0) for one in json.loads(template)["Resources"].values()]
        if is_refused := max(sizes) > self.memory_cap:
            stack = cloudformation_backends["123456789012"]["us-east-1"].get_stack(name)
            stack._add_stack_event("CREATE_FAILED", MEMORY_REFUSAL.format(self.memory_cap))
            stack._add_stack_event("CREATE_FAILED", "Resource creation cancelled")
            stack.status = status
        return is_refused

    def stacks(self):
        found = self.client("cloudformation").describe_stacks()["Stacks"]
        return {one["StackName"]: one["StackStatus"] for one in found if one["StackStatus"] != "DELETE_COMPLETE"}

    def client(self, service):
        return aws_client(service, self.url)

    def make(self, command, config=CONFIG, *flags):
        (self.folder / "stage.toml").write_text(config)
        self.commands.clear()
        return entry.main([command, "--config", str(self.folder / "stage.toml"), *flags], self.folder)

    @property
    def steps(self):
        return [command[3] if command[0] == "npx" else command[1] for command in self.commands if "info" not in command]

    @property
    def template(self):
        return (self.folder / "cdk-prod/pagefleet-prod.template.json").read_text()

    def run(self, command, env, **_):
        assert self.runpod.key not in json.dumps([command, env])
        self.commands.append(command)
        if command[:2] == ["docker", "build"]:
            self.baked = tomllib.loads(Path(command[-1], "infra/pagefleet.toml").read_text())
            assert Path(command[-1], "handler/__main__.py").exists()
        elif command[:2] == ["docker", "push"]:
            name, _, tag = command[2].partition("/")[2].partition(":")
            manifest = {"mediaType": "application/vnd.oci.image.manifest.v1+json", "layers": [], "tag": tag}
            self.client("ecr").put_image(repositoryName=name, imageTag=tag, imageManifest=json.dumps(manifest))
        elif "bootstrap" in command:
            self.client("ssm").put_parameter(Name="/cdk-bootstrap/hnb659fds/version", Value="30", Type="String")
        elif "deploy" in command and self.stacks().get("pagefleet-prod") != "CREATE_COMPLETE":
            self.client("cloudformation").delete_stack(StackName="pagefleet-prod")
            self._create_stack()
            if self._refuse_past_the_cap("pagefleet-prod", self.template, "ROLLBACK_COMPLETE"):
                return type("Done", (), {"returncode": 1})
        return type("Done", (), {"returncode": int("info" in command and not self.has_docker)})

    def _create_stack(self):
        assert self.client("secretsmanager").list_secrets()["SecretList"], "the RunPod key must be stored first"
        whole = json.loads(self.template)
        stores = ("AWS::S3::Bucket", "AWS::DynamoDB::Table")
        resources = {name: one for name, one in whole["Resources"].items() if one["Type"] in stores}
        for one in resources.values():  # The work bucket refers to a queue.
            if one.pop("DependsOn", None):
                del one["Properties"]["NotificationConfiguration"]
        outputs = {name: whole["Outputs"][name] for name in ("DocumentsBucket", "Table")}
        outputs |= {"ApiUrl": {"Value": "https://api.test"}, "Dashboard": {"Value": "board"}}
        body = json.dumps({"Resources": resources, "Outputs": outputs})
        self.client("cloudformation").create_stack(StackName="pagefleet-prod", TemplateBody=body)


@pytest.fixture(scope="module")
def moto():
    return DomainDispatcherApplication(create_backend_app)


@pytest.fixture
def cloud(moto, tmp_path, tmp_path_factory, monkeypatch):
    with (
        closing(LoopbackServer(lambda request: cloud.answer(moto, request))) as aws,
        open_account(None) as runpod,
    ):
        runpod.worker_quota = 5
        ours = {"RUNPOD_API_KEY": runpod.key, "PAGEFLEET_RUNPOD_MANAGEMENT_URL": runpod.management_url}
        for name, value in (aws_environment(aws.url) | ours).items():
            monkeypatch.setenv(name, value)
        cloud = Cloud(aws.url, runpod, tmp_path)
        monkeypatch.setattr(programs, "subprocess", type("Scripted", (), {"run": staticmethod(cloud.run)}))
        monkeypatch.setattr(programs, "npx", lambda: ["npx"])
        monkeypatch.setattr(commands, "build_bundle", lambda _: tmp_path_factory.mktemp("bundle"))
        yield cloud
    moto_api_backend.reset()


@pytest.mark.slow
def test_from_an_empty_account_to_a_key_and_a_change_of_ctx(cloud, capsys, monkeypatch):
    assert cloud.make("deploy") == 0
    assert cloud.steps == ["build", "login", "push", "bootstrap", "deploy"]
    assert cloud.baked == {"models": {"surya": {"engine": "surya", "ctx": 18432}}}
    assert any("VLLM_VERSION=0.20.1" in command for command in cloud.commands)
    (repository,) = cloud.client("ecr").describe_repositories()["repositories"]
    assert repository["imageTagMutability"] == "IMMUTABLE"
    image = cloud.commands[-3][2]
    assert image in cloud.template
    assert (
        image.partition(":")[2]
        in cloud.client("ecr").get_lifecycle_policy(repositoryName="pagefleet/prod")["lifecyclePolicyText"]
    )
    assert "ops@example.com" in cloud.template
    printed = capsys.readouterr()
    for expected in ("export PAGEFLEET_API=https://api.test", "make -s key", "pagefleet doctor"):
        assert expected in printed.out
    assert cloud.runpod.key not in cloud.template + printed.out + printed.err

    assert cloud.make("key", CONFIG, "--name", "team") == 0
    table = Table(cloud.client("dynamodb"), Account(parse_config({})).deployed.outputs["Table"])
    assert ApiKeys(table).caller_with(capsys.readouterr().out.strip()) == Caller("team", "full", "team")
    assert cloud.make("key", CONFIG, "--name", "team", "--role", "reviewer", "--holder", " night  shift") == 0
    assert ApiKeys(table).caller_with(capsys.readouterr().out.strip()) == Caller("team", "reviewer", "night shift")
    assert cloud.make("keys", CONFIG) == 0
    listed = {line.split("  ", 2)[2] for line in capsys.readouterr().out.splitlines()}
    assert listed == {"team  full", "team  reviewer  night shift"}

    monkeypatch.delenv("RUNPOD_API_KEY")
    cloud.has_docker = False
    assert cloud.make("deploy", CONFIG + "ctx = 9000") == 0
    assert (cloud.steps, image in cloud.template) == (["deploy"], True)

    assert cloud.make("diff", 'documents_bucket = "elsewhere"' + CONFIG + 'revision = "v2"') == 2
    assert cloud.steps == ["diff"]
    said = capsys.readouterr().err
    for expected in ("The image of surya would be built", "would move them", "would replace PagefleetStorageDocuments"):
        assert expected in said

    assert cloud.make("destroy") == 2
    assert cloud.make("destroy", CONFIG, "--yes") == 0
    assert Account(parse_config({})).deployed is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", [load_config(CHECKOUT / "infra/pagefleet.toml"), parse_config(EVERY_FEATURE)], ids=["shipped", "full"]
)
def test_cdks_own_rules_accept_the_stack(tmp_path, config):
    from infra.app import synthesise  # It starts Node, which only the worker that runs this file should pay for.

    (tmp_path / "code").mkdir()
    synthesise(config, tmp_path / "code", dict.fromkeys(config.models, "worker:1"), tmp_path / "out")
    assert json.loads((tmp_path / "out/validation-report.json").read_text())["pluginReports"] == []


@pytest.mark.slow
def test_cdks_own_rules_are_applied(tmp_path):
    from aws_cdk import CfnResource

    from infra.app import build_app

    (tmp_path / "code").mkdir()
    app, stack = build_app(parse_config({}), tmp_path / "code", {"paddle": "worker:1"}, tmp_path / "out")
    CfnResource(stack, "Wrong", type="AWS::Logs::LogGroup", properties={"NoSuchProperty": 1})
    with pytest.raises(RuntimeError, match="NoSuchProperty"):
        app.synth()


@pytest.mark.slow
def test_a_named_image_needs_no_docker_and_a_bucket_that_exists_is_used(cloud):
    cloud.has_docker = False
    cloud.client("s3").create_bucket(Bucket="kept-documents")
    assert (
        cloud.make("deploy", f'documents_bucket = "kept-documents"{CONFIG}image = "team/worker:7"\nregistry = "r1"')
        == 0
    )
    assert cloud.steps == ["bootstrap", "deploy"]
    assert (cloud.template.count('"AWS::S3::Bucket"'), "Custom::S3BucketNotifications" in cloud.template) == (1, True)


@pytest.mark.parametrize(
    ("change", "config", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, CONFIG, "Sign in"),
        ({"AWS_REGION": None, "AWS_DEFAULT_REGION": None}, CONFIG, "Name the AWS region"),
        ({"RUNPOD_API_KEY": None}, CONFIG, "Give the RunPod API key"),
        ({"RUNPOD_API_KEY": "wrong"}, CONFIG, "HTTP 401"),
        ({}, CONFIG + "fleet.max_workers = 6", "adds up to 6"),
        ({}, CONFIG + 'image = "team/worker"', "never moves"),
        ({}, CONFIG, "Docker is not running"),
    ],
)
def test_a_problem_is_reported_before_anything_changes(cloud, capsys, monkeypatch, change, config, words):
    for name, value in change.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    cloud.has_docker = "Docker" not in words
    assert cloud.make("deploy", config) == 2
    assert words in capsys.readouterr().err
    assert (cloud.steps, cloud.client("secretsmanager").list_secrets()["SecretList"]) == ([], [])
    assert cloud.client("ecr").describe_repositories()["repositories"] == []


def test_the_quota_check_counts_the_configured_workers_of_other_stages_only(cloud):
    config = parse_config({"models": {"surya": {"engine": "surya", "fleet": {"max_workers": 3}}}})
    settings = endpoint_settings(config, "surya", "worker:1") | {"workers": {"max": 1}}
    settings["name"] += "-0a1b"
    settings["env"][ENDPOINT_TAG_VARIABLE] = endpoint_tag("stack", "Endpoint")
    cloud.runpod.add_endpoint(EndpointSettings.model_validate(settings))
    runpod = Management(cloud.runpod.management_url, lambda: cloud.runpod.key)
    assert list(checks.runpod_faults(runpod, config, DeployedStack("stack", {}, {"Endpoint": {}}))) == []
    (fault,) = checks.runpod_faults(runpod, config, DeployedStack("another", {}, {"Endpoint": {}}))
    assert "other endpoints take 3 (pagefleet-prod-surya-max3-0a1b 3)" in fault
    faults = checks.runpod_faults(runpod, config, DeployedStack("another", {}, {"Endpoint": {}}), is_new_key=True)
    assert "another account's" in next(faults)


@pytest.mark.slow
def test_a_model_with_unread_pages_cannot_be_removed(cloud):
    assert cloud.make("deploy", CONFIG + 'image = "team/worker:7"') == 0
    account, sqs = Account(parse_config({})), cloud.client("sqs")
    url, empty = (sqs.create_queue(QueueName=name)["QueueUrl"] for name in ("pages", "backlog"))
    account.deployed.outputs["Queues"] = json.dumps({"pages/surya": url, "backlog/surya": empty, "split": url})
    assert list(checks.removed_busy_models(account, account.deployed, parse_config({}))) == []
    sqs.send_message(QueueUrl=url, MessageBody="{}")
    (fault,) = checks.removed_busy_models(account, account.deployed, parse_config({}))
    assert "surya would be removed with 1 pages unread" in fault


@pytest.mark.slow
def test_a_bucket_with_its_own_kms_key_needs_that_key_named(cloud, capsys):
    key, s3 = "arn:aws:kms:us-east-1:123456789012:key/1234-abcd", cloud.client("s3")
    s3.create_bucket(Bucket="locked")
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
    s3.put_bucket_encryption(Bucket="locked", ServerSideEncryptionConfiguration={"Rules": [rule]})
    config = f'documents_bucket = "locked"{CONFIG}image = "team/worker:7"'
    assert (cloud.make("deploy", config), "kms_keys" in capsys.readouterr().err) == (2, True)
    assert cloud.make("deploy", f'kms_keys = ["{key}"]\n{config}') == 0
    assert (cloud.template.count("kms:Decrypt"), cloud.template.count("kms:GenerateDataKey")) == (3, 2)


@pytest.mark.slow
def test_a_cap_on_memory_is_found_before_the_image_is_built(cloud, capsys):
    cloud.memory_cap = 512
    assert cloud.make("deploy") == 2
    assert "Put `lambda_memory_mb = 512`" in capsys.readouterr().err
    assert (cloud.steps, cloud.stacks(), cloud.client("ecr").describe_repositories()["repositories"]) == ([], {}, [])
    (cloud.folder / "trial.json").write_text(cloud.trials[0])
    subprocess.run([Path(sys.executable).with_name("cfn-lint"), "--", cloud.folder / "trial.json"], check=True)


@pytest.mark.slow
def test_a_rollback_for_memory_names_the_setting_and_the_next_deploy_pushes_nothing(cloud, capsys):
    cloud.memory_cap, cloud.may_try = 512, False
    assert (cloud.make("deploy"), cloud.steps) == (1, ["build", "login", "push", "bootstrap", "deploy"])
    assert "Put `lambda_memory_mb = 512`" in capsys.readouterr().err
    cloud.has_docker = False
    assert (cloud.make("deploy", "lambda_memory_mb = 512" + CONFIG), cloud.steps) == (0, ["deploy"])
    assert cloud.stacks() == {"pagefleet-prod": "CREATE_COMPLETE"}


def test_a_memory_cap_is_reported_only_from_the_last_update_and_if_below_the_setting(cloud):
    account, cloud.memory_cap = Account(parse_config({})), 256
    assert "needs 512, so ask AWS Support" in memory_cap.refusal_of_a_trial(account, 1024)
    cloud.memory_cap = 1024
    assert (memory_cap.refusal_of_a_trial(account, 1024), cloud.stacks()) == (None, {})
    assert memory_cap.refusal_of(account, "absent", 2048) is None

    cloud.client("cloudformation").create_stack(StackName="old", TemplateBody=cloud.trials[-1].replace("1024", "2048"))
    assert [bool(memory_cap.refusal_of(account, "old", megabytes)) for megabytes in (2048, 1024)] == [True, False]
    stack = cloudformation_backends["123456789012"]["us-east-1"].get_stack("old")
    stack._add_stack_event("UPDATE_IN_PROGRESS", "User Initiated")
    assert memory_cap.refusal_of(account, "old", 2048) is None


def test_no_trial_is_needed_for_a_size_that_is_deployed(cloud):
    account = Account(parse_config({}))
    assert [memory_cap.is_known_to_fit(account, megabytes) for megabytes in (512, 513)] == [True, False]
    for is_settled in (True, False):
        account.deployed = DeployedStack("stack", {}, {"Split": {"Properties": {"MemorySize": 1024}}}, is_settled)
        assert [memory_cap.is_known_to_fit(account, megabytes) for megabytes in (1024, 1025)] == [is_settled, False]


class Registry:
    """Publishes the images of successive deploys, and applies ECR's documented lifecycle rules after each."""

    def __init__(self, cloud):
        self._cloud, self._ecr, self.deployed, self._pushed = cloud, cloud.client("ecr"), [], []

    def deploy(self, *models, live=(), succeeds=True, is_settled=True):
        """Each model is a revision to build, or its configuration table. Returns the images."""
        tables = [{"revision": model} if isinstance(model, str) else model for model in models]
        config = parse_config({"models": {f"m{n}": {"engine": "surya", **table} for n, table in enumerate(tables)}})
        account = Account(config)
        endpoints = {
            image: {
                "Type": ENDPOINT_TYPE,
                "Properties": {"Settings": json.dumps(endpoint_settings(config, "m0", image))},
            }
            for image in self.deployed
        }
        account.deployed = DeployedStack("stack", {}, endpoints, is_settled) if endpoints else None
        self._cloud.commands.clear()
        (images := Images(account, config)).publish(list(live))
        self._pushed += [command[2] for command in self._cloud.commands if command[1] == "push"]
        self._expire()
        used = [model.image or images.by_model[name] for name, model in config.models.items()]
        self.deployed = used if succeeds else self.deployed
        return used

    def holds(self, images):
        return [image in self._pushed for image in images]

    def _expire(self):
        rules = json.loads(self._ecr.get_lifecycle_policy(repositoryName="pagefleet/prod")["lifecyclePolicyText"])
        selected_before, newest_first = set(), self._pushed[::-1]
        for rule in sorted(rules["rules"], key=lambda rule: rule["rulePriority"]):
            selection = rule["selection"]
            assert (selection["tagStatus"], selection["countType"]) == ("tagged", "imageCountMoreThan")
            patterns = selection.get("tagPatternList") or [f"{prefix}*" for prefix in selection["tagPrefixList"]]
            selected = [one for one in newest_first if all(fnmatchcase(one.partition(":")[2], p) for p in patterns)]
            for image in set(selected[selection["countNumber"] :]) - selected_before:
                self._pushed.remove(image)
                tag = {"imageTag": image.partition(":")[2]}
                self._ecr.batch_delete_image(repositoryName="pagefleet/prod", imageIds=[tag])
            selected_before.update(selected)


@pytest.fixture
def registry(cloud):
    return Registry(cloud)


def test_old_images_expire_but_not_that_of_a_model_which_never_changes(registry):
    deploys = [registry.deploy("steady", f"v{number}") for number in range(6)]
    assert registry.holds([steady for steady, _ in deploys]) == [True] * 6
    assert registry.holds([changing for _, changing in deploys]) == [False] * 3 + [True] * 3


def test_what_a_rollback_needs_outlives_any_number_of_failed_deploys(registry):
    running = registry.deploy("a", "b", "c", "d")
    for number in range(3):
        tried = registry.deploy(*(f"{name}{number}" for name in "abcd"), succeeds=False)
        assert registry.holds(running + tried) == [True] * 8
    registry.deployed = tried  # A stack whose rollback failed may list the images of the failed deploy.
    registry.deploy("w", "x", "y", "z", is_settled=False)
    assert registry.holds(running) == [True] * 4


def test_an_old_image_that_is_deployed_again_is_kept_and_one_that_expired_is_built_again(registry, cloud):
    first, second, *_ = [registry.deploy(f"v{number}") for number in range(4)]
    assert registry.holds(first + second) == [False, True]
    assert (registry.deploy("v1"), cloud.steps) == (second, [])
    for number in range(4):
        registry.deploy("v1", f"other{number}")
    assert registry.holds(second) == [True]
    assert (registry.deploy("v0"), cloud.steps) == (first, ["build", "login", "push"])


@pytest.mark.parametrize("way", ["by its tag", "by its digest", "from another stage"])
def test_an_image_that_is_named_is_kept(registry, cloud, way):
    (old,) = registry.deploy("old")
    (details,) = cloud.client("ecr").describe_images(repositoryName="pagefleet/prod")["imageDetails"]
    name = f"{old.partition(':')[0]}@{details['imageDigest']}" if "digest" in way else old
    for number in range(5):
        if "stage" in way:
            registry.deploy(f"v{number}", live=[name])
        else:
            registry.deploy(f"v{number}", {"image": name})
    assert registry.holds([old]) == [True]


def test_with_more_images_in_use_than_ecr_has_rules_nothing_expires(registry, cloud):
    (image,) = registry.deploy("v0")
    with pytest.raises(Exception, match="LifecyclePolicyNotFound"):
        registry.deploy("v1", live=[f"{image}-{number}" for number in range(50)])
