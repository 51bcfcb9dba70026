"""The deploy's own steps, against moto and the RunPod stand-in. Docker and CDK's command line are scripted."""

import json
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.wrappers import Response

from devstack.aws.credentials import aws_client, aws_environment
from devstack.loopback import LoopbackServer
from devstack.runpod.account import open_account
from devstack.runpod.settings import EndpointSettings
from infra import __main__ as entry
from infra.deploy import checks, commands, programs
from infra.deploy.account import Account, DeployedStack
from infra.endpoint_settings import endpoint_settings
from lambdas.stores.api_keys import ApiKeys
from lambdas.stores.table import Table
from pagefleet.config import parse_config
from pagefleet.deployment import ENDPOINT_MARK_VARIABLE, endpoint_mark
from pagefleet.runpod_api import Management
from tests.support.files import CHECKOUT

CONFIG = """
alarm_email = "ops@example.com"
[models.surya]
engine = "surya"
"""


class Cloud:
    """`cdk deploy` is played by a stack of the real template's buckets and table, which is what moto can make."""

    def __init__(self, url, runpod, folder):
        self.url, self.runpod, self.folder = url, runpod, folder
        self.commands, self.baked, self.has_docker = [], None, True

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
        elif "deploy" in command and not self.client("cloudformation").describe_stacks()["Stacks"]:
            self._create_stack()
        return type("Done", (), {"returncode": int("info" in command and not self.has_docker)})

    def _create_stack(self):
        assert self.client("secretsmanager").list_secrets()["SecretList"], "the stack needs the key from its start"
        whole = json.loads(self.template)
        stores = ("AWS::S3::Bucket", "AWS::DynamoDB::Table")
        resources = {name: one for name, one in whole["Resources"].items() if one["Type"] in stores}
        outputs = {name: whole["Outputs"][name] for name in ("DocumentsBucket", "Table")}
        outputs |= {"ApiUrl": {"Value": "https://api.test"}, "Dashboard": {"Value": "board"}}
        body = json.dumps({"Resources": resources, "Outputs": outputs})
        self.client("cloudformation").create_stack(StackName="pagefleet-prod", TemplateBody=body)


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    moto = DomainDispatcherApplication(create_backend_app)
    with (
        closing(LoopbackServer(lambda request: Response.from_app(moto, request.environ, buffered=True))) as aws,
        open_account(None) as runpod,
    ):
        runpod.worker_quota = 5
        ours = {"RUNPOD_API_KEY": runpod.key, "PAGEFLEET_RUNPOD_MANAGEMENT_URL": runpod.management_url}
        for name, value in (aws_environment(aws.url) | ours).items():
            monkeypatch.setenv(name, value)
        cloud = Cloud(aws.url, runpod, tmp_path)
        monkeypatch.setattr(programs, "subprocess", type("Scripted", (), {"run": staticmethod(cloud.run)}))
        monkeypatch.setattr(programs, "npx", lambda: ["npx"])
        monkeypatch.setattr(commands, "build_bundle", lambda _: CHECKOUT / "lambdas")
        yield cloud
    moto_api_backend.reset()


def test_from_an_empty_account_to_a_key_and_a_change_of_ctx(cloud, capsys, monkeypatch):
    assert cloud.make("deploy") == 0
    assert cloud.steps == ["build", "login", "push", "bootstrap", "deploy"]
    assert cloud.baked == {"models": {"surya": {"engine": "surya", "ctx": 18432}}}
    (repository,) = cloud.client("ecr").describe_repositories()["repositories"]
    assert repository["imageTagMutability"] == "IMMUTABLE"
    image = cloud.commands[-3][2]
    assert image in cloud.template
    assert "ops@example.com" in cloud.template
    printed = capsys.readouterr()
    for expected in ("export PAGEFLEET_API=https://api.test", "make -s key", "pagefleet doctor"):
        assert expected in printed.out
    assert cloud.runpod.key not in cloud.template + printed.out + printed.err

    assert cloud.make("key", CONFIG, "--name", "team") == 0
    table = Table(cloud.client("dynamodb"), Account(parse_config({})).deployed.outputs["Table"])
    assert ApiKeys(table).name_of(capsys.readouterr().out.strip()) == "team"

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
def test_a_fault_is_named_before_anything_changes(cloud, capsys, monkeypatch, change, config, words):
    for name, value in change.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    cloud.has_docker = "Docker" not in words
    assert cloud.make("deploy", config) == 2
    assert words in capsys.readouterr().err
    assert (cloud.steps, cloud.client("secretsmanager").list_secrets()["SecretList"]) == ([], [])
    assert cloud.client("ecr").describe_repositories()["repositories"] == []


def test_another_stage_counts_with_its_configured_workers_and_our_own_not_at_all(cloud):
    config = parse_config({"models": {"surya": {"engine": "surya", "fleet": {"max_workers": 3}}}})
    settings = endpoint_settings(config, "surya", "worker:1") | {"workers": {"max": 1}}
    settings["name"] += "-0a1b"
    settings["env"][ENDPOINT_MARK_VARIABLE] = endpoint_mark("stack", "Endpoint")
    cloud.runpod.add_endpoint(EndpointSettings.model_validate(settings))
    runpod = Management(cloud.runpod.management_url, lambda: cloud.runpod.key)
    assert list(checks.runpod_faults(runpod, config, DeployedStack("stack", {}, {"Endpoint": {}}))) == []
    (fault,) = checks.runpod_faults(runpod, config, DeployedStack("another", {}, {"Endpoint": {}}))
    assert "other endpoints take 3 (pagefleet-prod-surya-max3-0a1b 3)" in fault
    faults = checks.runpod_faults(runpod, config, DeployedStack("another", {}, {"Endpoint": {}}), is_new_key=True)
    assert "another account's" in next(faults)


def test_a_model_with_unread_pages_cannot_be_removed(cloud):
    assert cloud.make("deploy", CONFIG + 'image = "team/worker:7"') == 0
    account, sqs = Account(parse_config({})), cloud.client("sqs")
    url, empty = (sqs.create_queue(QueueName=name)["QueueUrl"] for name in ("pages", "backlog"))
    account.deployed.outputs["Queues"] = json.dumps({"pages/surya": url, "backlog/surya": empty, "split": url})
    assert list(checks.removed_busy_models(account, account.deployed, parse_config({}))) == []
    sqs.send_message(QueueUrl=url, MessageBody="{}")
    (fault,) = checks.removed_busy_models(account, account.deployed, parse_config({}))
    assert "surya would be removed with 1 pages unread" in fault


def test_a_bucket_with_its_own_kms_key_needs_that_key_named(cloud, capsys):
    key, s3 = "arn:aws:kms:us-east-1:123456789012:key/1234-abcd", cloud.client("s3")
    s3.create_bucket(Bucket="locked")
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
    s3.put_bucket_encryption(Bucket="locked", ServerSideEncryptionConfiguration={"Rules": [rule]})
    config = f'documents_bucket = "locked"{CONFIG}image = "team/worker:7"'
    assert (cloud.make("deploy", config), "kms_keys" in capsys.readouterr().err) == (2, True)
    assert cloud.make("deploy", f'kms_keys = ["{key}"]\n{config}') == 0
    assert (cloud.template.count("kms:Decrypt"), cloud.template.count("kms:GenerateDataKey")) == (3, 1)
