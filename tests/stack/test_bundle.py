"""Each function starts from the bundle alone, under Lambda's own runtime client, and handles an event."""

import io
import json
import queue
import subprocess
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Response

from devstack.aws.custom_resources import send_event
from devstack.aws.functions import function_environment
from devstack.aws.http_events import to_event
from devstack.loopback import LoopbackServer
from devstack.samples.files import CHECKOUT, encode, pdf, text_page
from infra.bundle import assemble_bundle
from lambdas.model.job import Job
from lambdas.stores.jobs import Jobs
from pagefleet.cloud.names import ENDPOINT_TYPE, TIMEOUT_SECONDS
from pagefleet.schemas.results import Settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="awslambdaric is for Linux")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    task, runtime = tmp_path_factory.mktemp("task"), tmp_path_factory.mktemp("runtime")
    assemble_bundle(CHECKOUT / ".venv/lambda-packages", task)
    for name in ("awslambdaric", "runtime_client", "simplejson", "snapshot_restore_py"):
        spec = find_spec(name)
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        (runtime / source.name).symlink_to(source)
    return task, runtime


class Bundled:
    def __init__(self, stack, folders, module):
        functions = stack.template.of_type("AWS::Lambda::Function").items()
        self.name, properties = next(
            one for one in functions if one[1]["Handler"] == f"lambdas.functions.{module}.handler"
        )
        self._environment, self._folders = function_environment(self.name, properties, stack.aws_url), folders

    def invoke(self, event):
        events, answers = [event], queue.Queue()

        def runtime_api(request):
            if request.method == "POST":
                answers.put((request.path.rpartition("/")[2], request.get_data()))
                return Response(status=202)
            if not events:
                time.sleep(1)
                return Response(status=500)
            headers = {
                "Aws-Request-Id": "1",
                "Deadline-Ms": round(time.time() + 300) * 1000,
                "Invoked-Function-Arn": "arn",
            }
            headers = {f"Lambda-Runtime-{name}": value for name, value in headers.items()}
            return Response(json.dumps(events.pop()), headers=headers, content_type="application/json")

        task, runtime = self._folders
        with closing(LoopbackServer(runtime_api)) as server:
            env = {"AWS_LAMBDA_RUNTIME_API": server.url.removeprefix("http://"), "PYTHONPATH": str(runtime)}
            env |= {"HOME": str(runtime), "TMPDIR": str(runtime), **self._environment}
            # -S: the packages installed on this machine must not hide one that the bundle lacks.
            command = [sys.executable, "-S", "-m", "awslambdaric", env["_HANDLER"]]
            with subprocess.Popen(command, cwd=task, env=env) as process:
                try:
                    kind, body = answers.get(timeout=200)
                finally:
                    process.kill()
        assert kind == "response", body
        return json.loads(body)


@pytest.fixture
def bundled(stack, folders):
    return lambda module: Bundled(stack, folders, module)


def records(body):
    attributes = {"ApproximateReceiveCount": "1", "SentTimestamp": str(round(time.time() * 1000))}
    record = {"messageId": "1", "receiptHandle": "1", "attributes": attributes}
    return {"Records": [record | {"body": json.dumps(body)}]}


def test_the_cases_here_cover_every_function(stack):
    handlers = {one["Handler"].split(".")[2] for one in stack.template.of_type("AWS::Lambda::Function").values()}
    covered = {"api", "mistral", "split", "dispatch", "collect", "assemble", "sweep", "webhooks", "runpod_endpoint"}
    assert handlers == covered
    assert len(TIMEOUT_SECONDS) == len(covered)


def test_api(stack, bundled):
    request = EnvironBuilder("/v1/fleets", headers={"authorization": f"Bearer {stack.api_key}"}).get_request()
    assert len(json.loads(bundled("api").invoke(to_event(request))["body"])["fleets"]) == 2


def test_mistral(stack, bundled):
    form = {"purpose": "ocr", "file": (io.BytesIO(encode(text_page())), "a.png")}
    upload = EnvironBuilder("/v1/files", method="POST", data=form, headers={"authorization": f"Bearer {stack.api_key}"})
    assert json.loads(bundled("mistral").invoke(to_event(upload.get_request()))["body"])["filename"] == "a.png"


@pytest.mark.parametrize(
    "content", [pdf(text_page()), encode(text_page(), "TIFF", compression="tiff_lzw")], ids=["pdf", "tiff"]
)
def test_split(stack, bucket, api, bundled, content):
    bucket.put("scans/bundled", content)
    head = bucket.s3.head_object(Bucket=bucket.name, Key="scans/bundled")
    file = {"bucket": bucket.name, "key": "scans/bundled", "etag": head["ETag"], "size": len(content), "modified": ""}
    job = queued_job(stack, head["ETag"].strip('"'), file=file)
    assert bundled("split").invoke(records({"job_id": job["id"]})) == {"batchItemFailures": []}
    assert api.document(job)["summary"]["pages"] == {"blank": 1}


def queued_job(stack, job_id, **fields):
    settings = Settings(model="paddle", engine="paddle", formats=["json"])
    Jobs(stack.table).create(Job(id=job_id, owner="default", name="a", status="queued", settings=settings, **fields))
    return {"id": job_id}


def test_assemble(stack, api, bundled):
    job = queued_job(stack, "a" * 32, error={"code": "empty_file", "message": "Empty."})
    bundled("assemble").invoke(records({"job_id": job["id"]}))
    assert api.job(job)["status"] == "failed"


@pytest.mark.parametrize(
    ("module", "event", "answer"),
    [
        ("dispatch", records({"model": "paddle"}), {"batchItemFailures": []}),
        (
            "collect",
            records(
                {
                    "detail": {"bucket": {"name": "work"}, "object": {"key": "readings/gone/1/1.json"}},
                    "time": "2026-01-01T00:00:00Z",
                }
            ),
            {"batchItemFailures": []},
        ),
        ("sweep", {}, None),
    ],
)
def test_dispatch_collect_and_sweep(bundled, module, event, answer):
    assert bundled(module).invoke(event) == answer


def test_endpoints(stack, bundled):
    name, properties = next(iter(stack.template.of_type(ENDPOINT_TYPE).items()))
    assert send_event(bundled("runpod_endpoint"), "Update", name, properties)["Data"] == stack.template.attributes[name]


def test_webhooks(receiver, bundled):
    names = dict.fromkeys(("source", "batch_id", "result", "error", "redo_error"))
    job = {"job_id": "bundled", "name": "a", "status": "complete", "revision": 1, "pages": {}, **names}
    event = {
        "id": "1",
        "type": "job.finished",
        "timestamp": "2026-01-01T00:00:00Z",
        "stage": "a",
        "key": "a",
        "data": job,
    }
    assert bundled("webhooks").invoke(records({"webhook": "ours", "event": event})) == {"batchItemFailures": []}
    assert json.loads(receiver.posts.pop()[0])["data"] == job | {"metadata": {}}
