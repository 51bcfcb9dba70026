"""The manual's commands and programs, run unchanged against the local stack."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from devstack.aws.credentials import aws_client
from devstack.harness.commands import eventually, pagefleet
from devstack.samples.files import CHECKOUT, encode, pdf, sheet
from lambdas.stores.api_keys import ApiKeys
from pagefleet import Client
from tests.support.docs import examples

# These commands need an account, Docker or an installation. Other tests cover them as far as possible.
NOT_RUN = re.compile(r".*(\b(make|docker|pip|export PAGEFLEET_API)\b|\.venv/bin/pagefleet).*\n")
SHELL = {name: left for name, found in examples("sh").items() if any(left := [NOT_RUN.sub("", one) for one in found])}
STRICT_MODE = 'set -euo pipefail; curl() { command curl --fail --silent --show-error "$@"; }\n'
SCAN = pdf(sheet("The appeal is upheld"), *[sheet()] * 2)


@pytest.fixture(scope="module")
def results(running_stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    (folder / "scan.pdf").write_bytes(SCAN)
    assert pagefleet("ocr", "scan.pdf", cwd=folder, env=running_stack.environment()).returncode == 0
    return folder


@pytest.fixture
def folder(results, tmp_path):
    return shutil.copytree(results, tmp_path / "here")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("page", SHELL)
def test_the_shell_examples_succeed(stack, bucket, folder, page):
    bucket.put("rulings/a.png", encode(sheet()))
    job = json.loads((folder / "results/scan.pdf/document.json").read_text())["job_id"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | stack.environment() | {"PATH": path, "id": job}
    environment["auth"] = f"Authorization: Bearer {stack.api_key}"
    for example in SHELL[page]:
        done = subprocess.run(
            ["bash", "-c", STRICT_MODE + example], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, example + done.stderr
        with Client(stack.api_url, stack.api_key) as client:
            assert client.wait(job, timeout=180).redo_error is None


@pytest.mark.parametrize("page", sorted(set(examples("python")) - {"events.md"}))
def test_the_python_examples_read_the_scan(stack, folder, monkeypatch, capsys, page):
    monkeypatch.chdir(folder)
    for name, value in stack.environment().items():
        monkeypatch.setenv(name, value)
    for example in examples("python")[page]:
        exec(example, {})
        assert re.search("The appeal is upheld|'ok': 1", capsys.readouterr().out)


def test_the_example_receiver_gets_a_webhook_and_the_example_rule_an_event(stack, api, receiver, capsys):
    sqs, events = (aws_client(name, stack.aws_url) for name in ("sqs", "events"))
    queue = sqs.create_queue(QueueName="to-look-at")["QueueUrl"]
    events.put_rule(Name="to-look-at", EventPattern=examples("json")["events.md"][0])
    events.put_targets(Rule="to-look-at", Targets=[{"Id": "1", "Arn": "arn:aws:sqs:us-east-1:123456789012:to-look-at"}])
    key = ApiKeys(stack.table).create("hooked")
    job = api.post("/v1/jobs", params={"filename": "é"}, content=b"no scan", headers={"authorization": f"Bearer {key}"})
    (message,) = eventually(lambda: sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=1).get("Messages"))
    events.disable_rule(Name="to-look-at")
    event = json.loads(message["Body"])
    assert (event["detail-type"], event["detail"]["data"]["job_id"]) == ("job.finished", job.json()["id"])

    command = [sys.executable, "-m", "infra", "webhook-secret", "ours"]
    secret = subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | stack.environment(), text=True).strip()
    exec(examples("python")["events.md"][0], program := {})
    program["receive"](secret, *eventually(lambda: receiver.posts)[0])
    assert capsys.readouterr().out == f"{event['detail']['id']} failed\n"
