"""An operator's commands, and cancel and delete, against the local stack."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from devstack.aws.credentials import aws_client
from devstack.harness.commands import eventually
from devstack.samples.files import CHECKOUT, encode, pdf, text_page
from devstack.simulation.vllm import Say, div
from infra.deploy.operations import redrive


def test_a_key_is_made_listed_and_revoked_by_command(stack, api_as):
    def infra(*arguments):
        command = [sys.executable, "-m", "infra", *arguments]
        return subprocess.run(
            command, cwd=CHECKOUT, env=os.environ | stack.environment(), capture_output=True, text=True
        )

    key = infra("key", "--name", "clerk").stdout.strip()
    identifier, secret = key.split("_")[1:]
    assert api_as(key).get("/v1/models").status_code == 200
    assert api_as(f"pf_{identifier}_{'0' * 48}").get("/v1/models").status_code == 401
    assert secret not in repr(stack.table.get({"pk": f"key#{identifier}", "sk": "key"}))
    assert any(
        line.startswith(identifier) and line.endswith("clerk  full") for line in infra("keys").stdout.splitlines()
    )
    assert [infra("revoke", identifier).returncode for _ in range(2)] == [0, 2]
    assert [api_as(one).get("/v1/models").status_code for one in (key, stack.api_key)] == [401, 200]


def test_redrive_moves_messages_back_from_the_dead_letter_queue(stack):
    sqs = aws_client("sqs", stack.aws_url)
    dead = sqs.create_queue(QueueName="dead")["QueueUrl"]
    policy = '{"deadLetterTargetArn": "arn:aws:sqs:us-east-1:123456789012:dead", "maxReceiveCount": 1}'
    live = sqs.create_queue(QueueName="live", Attributes={"RedrivePolicy": policy})["QueueUrl"]
    for number in range(12):
        sqs.send_message(QueueUrl=dead, MessageBody=str(number))
    assert [redrive(sqs, live) for _ in range(2)] == [12, 0]
    assert len(sqs.receive_message(QueueUrl=live, MaxNumberOfMessages=10)["Messages"]) == 10


def test_the_api_is_throttled(stack, monkeypatch):
    monkeypatch.setattr(stack.gateway, "_burst", 3)
    monkeypatch.setattr(stack.gateway, "_rate", 1e-6)
    with ThreadPoolExecutor(6) as threads:
        statuses = sorted(threads.map(lambda _: httpx.get(stack.api_url, timeout=60).status_code, range(6)))
    assert statuses == [401] * 3 + [429] * 3


def test_cancel_aborts_the_model_requests_and_delete_leaves_nothing(stack, api, server):
    server.script = lambda seen: Say(div("<p>Read</p>"), breaks_after=5 if len(server.seen) > 1 else None, how="stall")
    job = api.send_file(pdf(*[text_page("Some print")] * 3), model="surya")
    eventually(lambda: api.job(job)["pages"]["done"] == 1 and server.running == 2)
    api.post(f"/v1/jobs/{job['id']}/cancel")
    assert api.document(job)["summary"]["pages"] == {"ok": 1, "not_read": 2}
    assert eventually(lambda: server.running == 0, 40)

    s3 = aws_client("s3", stack.aws_url)

    def left():
        listings = (s3.list_objects_v2(Bucket=bucket) for bucket in stack.template.of_type("AWS::S3::Bucket"))
        return [one["Key"] for listing in listings for one in listing.get("Contents", []) if job["id"] in one["Key"]]

    assert len(left()) == 8
    assert api.delete(f"/v1/jobs/{job['id']}").status_code == 202
    assert eventually(lambda: not left())


def test_the_sweep_may_list_the_inbox_and_assemble_may_empty_it(stack, api, bucket):
    bucket.put("inbox/to delete.png", encode(text_page()))
    job = bucket.result("to delete.png")["job_id"]
    for _ in range(2):
        stack.schedules[0].fire()
    api.delete(f"/v1/jobs/{job}")
    assert eventually(
        lambda: (
            not any(
                bucket.s3.list_objects_v2(Bucket=bucket.name, Prefix=f"{top}/to delete")["KeyCount"]
                for top in ("inbox", "results")
            )
        )
    )
