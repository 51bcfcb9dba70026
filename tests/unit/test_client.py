"""`pagefleet.Client` against a server that loses answers, fails and stalls."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing

import pytest
from stamina.instrumentation import get_on_retry_hooks, set_on_retry_hooks
from tenacity import wait_none
from werkzeug.wrappers import Response

from devstack.harness.commands import eventually, free_port, pagefleet, running
from devstack.loopback import LoopbackServer
from pagefleet import ApiError, AsyncClient, Client, UsageError, WaitTimeoutError
from pagefleet.client import transport
from pagefleet.http import retry_temporary
from pagefleet.schemas.options import OptionArguments, Options
from tests.support.results import result_of

ID = "a" * 32


class Server:
    def __init__(self):
        self.seen, self.statuses, self.job, self.uploaded = [], [], {}, []
        self.batches = []
        self.release = threading.Event()
        self.release.set()

    def answer(self, request):
        self.seen.append((request.method, request.path, dict(request.headers), request.args))
        if request.path == "/upload":
            self.release.wait(60)
            self.uploaded.append(sum(map(len, iter(lambda: request.stream.read(2**16), b""))))
        if status := self.statuses and self.statuses.pop(0):
            return Response(json.dumps({"title": "", "status": status, "code": "not_found", "detail": ""}), status)
        return Response(json.dumps(self._reply(request)))

    def _reply(self, request):
        job = {"id": ID, "name": "a", "status": "running", "created_at": "2026-01-01T00:00:00Z", **self.job}
        job |= {"settings": result_of().settings.model_dump(), "pages": {"total": 1, "done": 0, "by_status": {}}}
        if request.path.startswith("/v1/batches"):
            return self.batches.pop(0)
        if request.path == "/v1/models":
            return {"data": [{"id": "m", "engine": "paddle", "default": True, "max_model_len": None}]}
        if request.path == "/v1/jobs" and request.method == "GET":
            return {"jobs": [job] * 2, "next_cursor": None if request.args["cursor"] else ID}
        return job | {"upload": {"url": f"{request.host_url}upload", "fields": {}, "max_bytes": 10**9}}


@pytest.fixture
def server(monkeypatch):
    server = Server()
    monkeypatch.setattr(transport, "retry_temporary", lambda call: retry_temporary(call).retry_with(wait=wait_none()))
    with closing(LoopbackServer(server.answer)) as listening:
        server.url = listening.url
        yield server
        server.release.set()


@pytest.fixture
def client(server):
    with Client(server.url, "key") as client:
        yield client


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"url": 5}, "`url`"),
        ({"key": b"k"}, "`key`"),
        ({"url": "http://127.0.0.1/a\0"}, "not a valid URL"),
        ({"url": "http://api..invalid"}, "valid host name"),
    ],
)
def test_a_wrong_address_or_key_is_a_usage_error(server, kind, wrong, message):
    with pytest.raises(UsageError, match=message):
        kind(**{"url": server.url, "key": "key"} | wrong)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.download(ID, 5), "`folder`"),
        (lambda client: client.download(ID, "a\0"), "`folder`"),
        (lambda client: client.batches(key=5), "key"),
        (lambda client: client.submit("x" * 5000), "does not exist"),
        (lambda client: client.submit(b"x", name="\ud800"), "`name`"),
        (lambda client: client.submit(b"x", model="\udcff"), "not valid Unicode"),
        (lambda client: client.redo(ID, idempotency_key=0), "`idempotency_key`"),
        (lambda client: client.review(ID, 1, {}), "`request`"),
        (lambda client: client.wait(ID, on_poll=5), "`on_poll`"),
    ],
)
def test_a_wrong_argument_is_a_usage_error_in_both_clients_and_sends_nothing(client, server, call, message):
    async def call_the_other():
        async with AsyncClient(server.url, "key") as other:
            await call(other)

    with pytest.raises(UsageError, match=message):
        call(client)
    with pytest.raises(UsageError, match=message):
        asyncio.run(call_the_other())
    assert server.seen == []


def test_retries_share_an_idempotency_key_and_stream_the_file_and_s3_gets_no_api_key(client, server, tmp_path):
    with (tmp_path / "a").open("wb") as file:
        file.truncate(100_000_000)
    server.statuses = [503, 429, None, 500]
    tracemalloc.start()
    try:
        client.submit(tmp_path / "a")
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
    assert [path for _, path, _, _ in server.seen] == ["/v1/jobs"] * 3 + ["/upload"] * 2
    assert len({headers["Idempotency-Key"] for _, _, headers, _ in server.seen[:3]}) == 1
    assert ["Authorization" in headers for _, _, headers, _ in server.seen] == [True] * 3 + [False] * 2
    assert [size // 1000 for size in server.uploaded] == [100_000] * 2


@pytest.mark.parametrize(("key", "then"), [(None, ["DELETE"]), ("mine", [])])
def test_an_oversized_file_is_not_sent_and_its_job_is_kept_only_with_an_idempotency_key(
    client, server, tmp_path, key, then
):
    with (tmp_path / "a").open("wb") as file:
        file.truncate(10**9 + 1)
    with pytest.raises(ApiError, match="takes 1,000,000,000 bytes"):
        client.submit(tmp_path / "a", idempotency_key=key)
    assert [method for method, *_ in server.seen] == ["POST", *then]


def test_retries_are_limited_and_a_client_error_is_not_retried(client, server):
    for statuses, tries in (([503] * 9, 6), ([404] * 9, 1)):
        server.statuses, server.seen = statuses, []
        with pytest.raises(ApiError):
            client.job(ID)
        assert len(server.seen) == tries


def test_a_retry_passes_no_presigned_url_to_the_host_programs_stamina_hooks(client, server, tmp_path):
    (tmp_path / "a").write_bytes(b"x")
    server.statuses, logged, hooks = [None, 503], [], get_on_retry_hooks()
    set_on_retry_hooks([logged.append])
    try:
        client.submit(tmp_path / "a")
    finally:
        set_on_retry_hooks(hooks)
    assert (len(server.uploaded), logged) == (2, [])


def test_a_delete_whose_answer_was_lost_has_succeeded(client, server):
    server.statuses = [502, 404, 404]
    client.delete(ID)
    with pytest.raises(ApiError):
        client.delete(ID)


def test_a_wait_ends_at_its_deadline_and_outlasts_an_outage(client, server):
    server.job = {"waiting": {"code": "no_gpu", "message": "There is no GPU."}}
    with pytest.raises(WaitTimeoutError, match="There is no GPU"):
        client.wait(ID, timeout=0)
    assert len(server.seen) == 1
    server.statuses, server.job = [503, 500], {"status": "complete"}
    assert client.wait(ID, timeout=60).finished
    seen, server.statuses = client.job(ID), [503]
    with pytest.raises(ApiError, match="Its jobs continue"):
        client.wait(seen, timeout=0)
    with Client(f"http://127.0.0.1:{free_port()}", "key") as away, pytest.raises(ApiError, match="Check the address"):
        away.wait(ID, timeout=0.1)


def test_listing_jobs_follows_the_cursor(client):
    assert len(list(client.jobs())) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.submit("missing.pdf"), "does not exist"),
        (lambda client: client.submit(__file__, page="1"), "did you mean 'pages'"),
        (lambda client: client.submit("s3://scans/a", name="b"), "`name` is for an upload"),
        (lambda client: client.wait(ID, timeout=None), "timeout"),
        (lambda client: client.cancel("../batches"), "not a job id"),
        (lambda client: client.wait(ID, timeout=float("nan")), "timeout"),
    ],
)
def test_a_wrong_call_sends_nothing(client, server, call, message):
    with pytest.raises(UsageError, match=message):
        call(client)
    assert server.seen == []


def test_the_keyword_arguments_are_the_options():
    assert list(OptionArguments.__annotations__) == list(Options.model_fields)


@pytest.mark.parametrize("last_request", ["/upload", f"/v1/jobs/{ID}"])
def test_ctrl_c_ends_an_upload_or_a_wait_and_says_that_the_jobs_continue(server, tmp_path, last_request):
    (tmp_path / "a.png").write_bytes(b"x")
    if last_request == "/upload":
        server.release.clear()
    with running("ocr", "a.png", "--api", server.url, cwd=tmp_path, env={"PAGEFLEET_API_KEY": "key"}) as process:
        eventually(lambda: server.seen and server.seen[-1][1] == last_request)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=30)[1].splitlines()
    assert (process.returncode, len(said)) == (130, 2)
    assert said[1].startswith("Interrupted. Jobs that were already sent keep running")


def command(server, folder, *arguments):
    return pagefleet(*arguments, "--api", server.url, cwd=folder, env={"PAGEFLEET_API_KEY": "key"})


@pytest.mark.parametrize("action", ["cancel", "wait"])
def test_a_job_that_is_not_found_is_named_and_does_not_stop_the_others(server, tmp_path, action):
    ids, server.statuses, server.job = [letter * 32 for letter in "abc"], [None, 404], {"status": "complete"}
    done = command(server, tmp_path, "jobs", action, *ids)
    assert [path.split("/")[3] for _, path, _, _ in server.seen] == ids
    assert (done.returncode, done.stderr.split()) == (1, [f"{ids[1]}:", "not_found:"])


def test_a_mistyped_id_stops_the_command_before_it_acts(server, tmp_path):
    assert (command(server, tmp_path, "jobs", "delete", ID, "b").returncode, server.seen) == (2, [])


def test_watching_a_batch_survives_more_failures_than_one_request_would(server, tmp_path):
    batch = {"id": ID, "source": "s3://a/", "out": "s3://b/", "run": 1, "started_at": "2026-01-01T00:00:00Z"}
    batch |= {"files_total": 0, "files": {}, "files_unchanged": 0, "pages_done": 0, "pages_per_second": 0}
    batch |= {"seconds_left": None, "spent_usd": 0, "budget_usd": None}
    server.statuses, server.batches = [None, *[503] * 6], [batch | {"status": one} for one in ("running", "complete")]
    done = command(server, tmp_path, "batch", "watch", ID)
    assert (done.returncode, server.batches) == (0, []), done.stderr


@pytest.mark.parametrize("hard", [128, 4096])
def test_many_files_wait_within_a_low_limit_on_open_files(server, tmp_path, hard):
    for number in range(80):
        (tmp_path / f"{number}.png").write_bytes(b"x")
    limited = f"import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (128, min({hard}, r.getrlimit(r.RLIMIT_NOFILE)[1])))"
    program = [sys.executable, "-c", f"{limited}; from pagefleet.__main__ import main; main()"]
    arguments = ["ocr", ".", "--api", server.url, "--timeout", "1"]
    environment = os.environ | {"PAGEFLEET_API_KEY": "key"}
    done = subprocess.run([*program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (len(server.uploaded), "open files" in done.stderr) == (80, False), done.stderr


def test_a_wait_for_a_redo_that_failed_exits_with_1(server, tmp_path):
    server.job = {"status": "complete", "redo_error": {"code": "password_required", "message": "It is locked."}}
    assert command(server, tmp_path, "jobs", "wait", ID).returncode == 1


def test_ctrl_c_during_the_imports_prints_nothing(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    done = pagefleet("--version", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (130, "")
