"""The manual's commands and programs, run as written against the local stack. See also tests/test_tutorial.py."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from devstack.aws.credentials import aws_client
from devstack.harness.commands import eventually, pagefleet
from devstack.samples.files import CHECKOUT, encode, pdf, text_page
from lambdas.stores.api_keys import ApiKeys
from pagefleet import Client
from tests.support.docs import LOCAL_PAGES, examples, run_steps, shell_steps

DEPLOYMENT_PAGES = [page for page in examples("sh") if page not in LOCAL_PAGES and shell_steps(page)]
SCAN = pdf(text_page("The appeal is upheld"), *[text_page()] * 2)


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
@pytest.mark.parametrize("page", DEPLOYMENT_PAGES)
def test_the_shell_commands_succeed(stack, bucket, folder, page):
    bucket.put("rulings/a.png", encode(text_page()))
    job = json.loads((folder / "results/scan.pdf/document.json").read_text())["job_id"]
    variables = {"id": job, "auth": f"Authorization: Bearer {stack.api_key}"}
    run_steps(shell_steps(page), folder, stack.environment() | variables)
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


def test_the_example_receiver_verifies_a_webhook_and_the_example_rule_matches_an_event(stack, api, receiver, capsys):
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
