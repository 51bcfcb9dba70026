import json
from contextlib import closing

import httpx
import pytest
from werkzeug.wrappers import Response

from devstack.aws.credentials import aws_client
from devstack.harness.commands import eventually
from devstack.loopback import LoopbackServer
from devstack.simulation.vllm import FakeVllm
from devstack.stack import run_stack
from pagefleet.config import parse_config
from pagefleet.schemas.jobs import UNFINISHED

SERVED_CONTEXT = 16_000


@pytest.fixture(scope="package")
def running_server():
    with FakeVllm(context_length=SERVED_CONTEXT) as server:
        yield server


@pytest.fixture
def server(running_server):
    running_server.script = FakeVllm().script
    running_server.seen.clear()
    return running_server


@pytest.fixture(scope="package")
def receiver():
    def record(request):
        server.posts.append((request.get_data(), dict(request.headers)))
        return Response()

    with closing(LoopbackServer(record)) as server:
        server.posts = []
        yield server


@pytest.fixture(scope="package")
def running_stack(running_server, receiver, tmp_path_factory):
    config = {
        "default_model": "paddle",
        "webhooks": {"ours": {"url": receiver.url, "key": "hooked"}},
        "limits": {"max_bytes": 3_000_000},
        # The tests send the same few pages, and each must be read again instead of reused.
        "inbox": {
            "options": {"reuse": False},
            "prefixes": {"team/": {"key": "team", "options": {"model": "surya", "max_tokens": 777}}},
        },
        "models": {
            "paddle": {"engine": "paddle", "fleet": {"max_workers": 1}},
            "surya": {
                "engine": "surya",
                "verify": "off",
                "server": running_server.url,
                "fleet": {"max_workers": 1, "pages_per_worker": 8},
            },
        },
    }
    with run_stack(parse_config(config), tmp_path_factory.mktemp("logs")) as stack:
        yield stack


@pytest.fixture
def stack(running_stack):
    """Fails the test if it made a function do something that the function's IAM role does not allow."""
    yield running_stack
    denied, running_stack.aws_proxy.denied = running_stack.aws_proxy.denied, []
    assert denied == []


class Api(httpx.Client):
    def send_file(self, content, name="scan.png", **options):
        response = self.post("/v1/jobs", params={"filename": name, "reuse": "false", **options}, content=content)
        assert response.status_code == 201, response.text
        return response.json()

    def job(self, job):
        return self.get(f"/v1/jobs/{job['id']}").json()

    def finished(self, job):
        return eventually(lambda: (now := self.job(job))["status"] not in UNFINISHED and now)

    def document(self, job):
        return httpx.get(self.finished(job)["files"]["document.json"]).json()


@pytest.fixture
def api_as(stack):
    return lambda key: Api(base_url=stack.api_url, headers={"authorization": f"Bearer {key}"}, timeout=60)


@pytest.fixture
def api(stack, api_as):
    with api_as(stack.api_key) as client:
        yield client


class Bucket:
    def __init__(self, stack):
        self.s3, self.name = aws_client("s3", stack.aws_url), stack.bucket

    def put(self, key, content):
        self.s3.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        try:
            return self.s3.get_object(Bucket=self.name, Key=key)["Body"].read().decode()
        except self.s3.exceptions.NoSuchKey:
            return None

    def result(self, name):
        return json.loads(eventually(lambda: self.get(f"results/{name}/document.json")))


@pytest.fixture
def bucket(stack):
    return Bucket(stack)
