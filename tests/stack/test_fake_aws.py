"""The fake AWS refuses what the real one refuses. The other tests of the local stack rely on that."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from botocore.exceptions import ClientError

from devstack.aws.credentials import aws_client
from devstack.aws.functions import InvocationError
from devstack.aws.triggers import QueuePoller
from devstack.template import name_in


def test_a_presigned_url_works_only_as_signed_and_until_it_expires(stack, bucket):
    bucket.put("scans/è +.txt", b"x")
    where = {"Bucket": bucket.name, "Key": "scans/è +.txt"}
    url, brief = (bucket.s3.generate_presigned_url("get_object", where, seconds) for seconds in (60, 1))
    assert httpx.get(url).content == b"x"
    assert httpx.get(url.replace(".txt", ".pdf")).status_code == 403
    assert httpx.put(url, content=b"y").status_code == 403
    assert httpx.get(url.partition("?")[0]).status_code == 403
    assert "s3:GetObject" in stack.aws_proxy.denied.pop()
    time.sleep(1.1)
    assert "expired" in httpx.get(brief).text


def test_a_presigned_post_enforces_its_key_and_size(bucket):
    form = bucket.s3.generate_presigned_post(bucket.name, "scans/form", None, [["content-length-range", 0, 5]])
    statuses = [
        httpx.post(form["url"], data=form["fields"] | change, files={"file": content}).status_code
        for change, content in [({}, b"12345"), ({}, b"123456"), ({"key": "scans/other"}, b"1")]
    ]
    assert statuses == [204, 400, 403]


def test_a_function_can_do_only_what_its_role_allows(stack, bucket):
    functions = stack.template.of_type("AWS::Lambda::Function").values()
    role = next(name_in(one["Role"]) for one in functions if one["Handler"] == "lambdas.functions.split.handler")
    with pytest.raises(ClientError, match="AccessDenied"):
        aws_client("s3", stack.aws_url, role).put_object(Bucket=bucket.name, Key="results/a", Body=b"")
    assert "s3:PutObject" in stack.aws_proxy.denied.pop()


def test_conditional_writes_have_one_winner(stack):
    with ThreadPoolExecutor(16) as threads:
        assert sum(threads.map(lambda _: stack.table.create({"pk": "race", "sk": "race"}), range(64))) == 1


class ScriptedFunction:
    name = "scripted"

    def __init__(self, answer, allows_loops=False):
        self.answer, self.allows_loops, self.calls = answer, allows_loops, 0

    def invoke(self, event, trace=None):
        self.calls += 1
        return self.answer(event["Records"], trace)


@pytest.fixture
def queue(stack):
    sqs = aws_client("sqs", stack.aws_url)
    return sqs, sqs.create_queue(QueueName=uuid.uuid4().hex, Attributes={"VisibilityTimeout": "0"})["QueueUrl"]


def crash(*_):
    raise InvocationError


def fail_b(records, _):
    return {"batchItemFailures": [{"itemIdentifier": one["messageId"]} for one in records if one["body"] == "b"]}


@pytest.mark.parametrize(
    ("answer", "response_types", "left"),
    [
        (fail_b, ["ReportBatchItemFailures"], {"b"}),
        (fail_b, [], set()),
        (crash, ["ReportBatchItemFailures"], {"a", "b"}),
        (lambda *_: {"batchItemFailures": [{"itemIdentifier": "?"}]}, ["ReportBatchItemFailures"], {"a", "b"}),
    ],
)
def test_an_event_source_mapping_deletes_only_the_messages_that_succeeded(queue, answer, response_types, left):
    sqs, url = queue
    for body in "ab":
        sqs.send_message(QueueUrl=url, MessageBody=body)
    mapping = {"EventSourceArn": "arn", "FunctionResponseTypes": response_types}
    poller = QueuePoller(mapping, url, ScriptedFunction(answer), sqs)
    poller.deliver(poller.receive())
    assert {message["Body"] for message in poller.receive()} == left


@pytest.mark.parametrize(("allows_loops", "calls"), [(False, 16), (True, 20)])
def test_a_recursive_loop_is_stopped_after_16_invocations(queue, monkeypatch, allows_loops, calls):
    sqs, url = queue

    def send_again(_, trace):
        with monkeypatch.context() as patch:  # Inside a Lambda function, boto3 forwards the trace header.
            patch.setenv("AWS_LAMBDA_FUNCTION_NAME", "scripted")
            patch.setenv("_X_AMZN_TRACE_ID", trace)
            sqs.send_message(QueueUrl=url, MessageBody="again")

    function = ScriptedFunction(send_again, allows_loops)
    poller = QueuePoller({"EventSourceArn": "arn"}, url, function, sqs)
    sqs.send_message(QueueUrl=url, MessageBody="first")
    for _ in range(20):
        poller.deliver(poller.receive())
    assert function.calls == calls
