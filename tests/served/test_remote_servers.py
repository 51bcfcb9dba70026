"""A server that needs an API key, and one that starts only when it is asked."""

import asyncio
import time

import httpx
import pytest
from aiohttp import web

from devstack.harness.commands import free_port, pagefleet, result_in
from devstack.simulation.vllm import MODEL, FakeVllm, Refuse, div
from infra.endpoint_settings import endpoint_settings
from pagefleet.config import parse_config
from pagefleet.config.server_keys import KEY_VARIABLE, server_key, with_default_key_for_one_server, with_server
from pagefleet.errors import ServerError, UsageError
from pagefleet.ocr.engines.base import ServerTimeouts
from pagefleet.ocr.engines.served.access import Access
from pagefleet.ocr.engines.served.server import ModelServer
from pagefleet.ocr.engines.served.stream import Reply
from tests.served.conftest import LINE, PAGE, codes

pytestmark = pytest.mark.anyio

KEY = "rpa_Never5hown"
NO_WORKER = {"status": 400, "title": "Bad Request", "detail": "timed out waiting for worker"}


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)


def model(**keys):
    return parse_config({"models": {"m": {"engine": "granite", **keys}}}).model_named("m")


@pytest.mark.parametrize("typed", [KEY, f" {KEY}\r\n", f"Bearer {KEY}"])
async def test_every_request_has_the_key_that_the_model_names(server, read, monkeypatch, typed):
    monkeypatch.setenv(KEY_VARIABLE, "another")
    monkeypatch.setenv("MY_KEY", typed)
    server.api_key = KEY
    assert (await read(model={"api_key_env": "MY_KEY"})).text == "Read by the test server."
    assert server.authorizations == {f"Bearer {KEY}"}


@pytest.mark.parametrize(("value", "cause"), [("", "needs an API key"), (KEY, f"refused the key in {KEY_VARIABLE}")])
async def test_a_missing_or_wrong_key_stops_the_run_at_once(server, read, monkeypatch, value, cause):
    monkeypatch.setenv(KEY_VARIABLE, value)
    server.api_key = "the right one"
    with pytest.raises(UsageError, match=cause):
        await read()
    assert server.paths == ["/v1/models"]


async def test_a_key_that_is_refused_later_is_not_the_pages_fault_and_is_not_quoted(server, read, key):
    server.script = lambda seen: Refuse(403, f"The key {KEY[:9]}... has expired")
    with pytest.raises(ServerError) as failure:
        await read()
    assert (codes(failure.value.partial), len(server.seen)) == (["server_key_refused"], 1)
    assert KEY[:9] not in failure.value.partial.model_dump_json()


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("padding", [0, 475, 485])
async def test_an_error_that_quotes_the_key_is_redacted_before_it_is_shortened(server, status, padding):
    async def quote(request):
        error = f'{{"error": "{"x" * padding}{request.headers["authorization"]}"}}'
        return web.Response(status=status, text=f"data: {error}\n\n" if status == 200 else error)

    server.routes["/v1/chat/completions"], reply = quote, Reply()
    async with httpx.AsyncClient(trust_env=False) as http:
        client = ModelServer(server.url, http, ServerTimeouts(0, 0), Access(KEY_VARIABLE, KEY))
        await client.generate({}, reply, lambda: None)
    assert ("Bear" in reply.error, KEY[:4] in reply.error, len(reply.error) <= 500) == (True, False, True)


async def test_the_key_does_not_follow_a_redirect(server, read, key):
    async def redirect(_request):
        return web.Response(status=307, headers={"location": f"{other.url}/models"})

    with FakeVllm() as other, pytest.raises(UsageError, match="HTTP 307"):  # noqa: PT012
        server.routes["/v1/models"] = redirect
        await read()
    assert other.paths == []


def test_a_fallbacks_server_does_not_get_the_key_and_no_output_has_it(server, tmp_path):
    server.api_key, server.script = KEY, lambda seen: Refuse(500, f"Cannot serve Bearer {KEY}")
    (tmp_path / "a.png").write_bytes(PAGE)
    with FakeVllm(lambda seen: div(f"<p>{LINE}</p>")) as other:
        (tmp_path / "c.toml").write_text(
            'models.a = { engine = "surya", fallback = "b" }\n'
            f'models.b = {{ engine = "surya", server = "{other.url}" }}\n'
        )
        flags = ("--config", "c.toml", "--server", server.url, "--verify", "off", "--json")
        done = pagefleet("ocr", "a.png", *flags, cwd=tmp_path, env={KEY_VARIABLE: KEY})
    assert (server.authorizations, other.authorizations) == ({f"Bearer {KEY}"}, {None})
    assert result_in(tmp_path / "results/a.png")["pages"][0]["model"] == "b"
    assert KEY not in done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.glob("results/*/*"))


def test_each_key_stays_with_its_own_server(key, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    named = model(server="https://a.example/one/v1", api_key_env="MY_KEY")
    assert server_key(with_server(named, "https://a.example:443/two/v1")) == "mine"
    assert server_key(with_server(named, "http://a.example/one/v1")) == KEY
    assert server_key(with_server(model(api_key_env="MY_KEY"), "https://b.example")) == "mine"
    servers = (model(server=f"https://{host}.example") for host in "bcb")
    chain = [model(engine="paddle"), named, model(server="https://d.example", api_key_env=""), *servers]
    assert list(map(server_key, with_default_key_for_one_server(chain)[1:])) == ["mine", None, KEY, None, KEY]
    chain = [model(server="https://b.example"), model(server="https://a.example", api_key_env=KEY_VARIABLE)]
    assert list(map(server_key, with_default_key_for_one_server(chain))) == [None, KEY]


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        ({"api_key_env": "UNSET_KEY"}, KEY, "UNSET_KEY, which is not set"),
        ({"api_key_env": KEY}, KEY, "and not the key"),
        ({"server": "https://me:word@a.example"}, KEY, "has a user name too"),
        ({}, f"{KEY}\nmore", "has a line break"),
        ({}, f"“{KEY}”", "not ASCII"),
    ],
)
def test_a_key_that_cannot_be_sent_is_refused_without_being_quoted(monkeypatch, keys, value, cause):
    monkeypatch.setenv(KEY_VARIABLE, value)
    with pytest.raises(UsageError, match=cause) as failure:
        server_key(model(**keys))
    assert KEY not in str(failure.value)


@pytest.mark.parametrize(("url", "warns"), [("http://a.example", 1), ("https://a.example", 0), ("http://[::1]", 0)])
def test_a_key_that_would_cross_the_network_unencrypted_gets_a_warning(key, caplog, url, warns):
    Access.to(model(server=url))
    assert caplog.text.count("unencrypted") == warns


def test_a_deployed_worker_gets_the_key_from_a_runpod_secret(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    config = parse_config(
        {"models": {"m": {"engine": "surya", "server": "https://a.example", "api_key_env": "MY_KEY"}}}
    )
    env = endpoint_settings(config, "m", "image")["env"]
    assert (env[KEY_VARIABLE], "api_key_env" in env["PAGEFLEET_WORKER"]) == ("{{ RUNPOD_SECRET_MY_KEY }}", False)


@pytest.fixture
def connect(monkeypatch):
    """A server that gives no sign of starting gets no second try."""
    monkeypatch.setattr("pagefleet.ocr.engines.served.server._MIN_READY_SECONDS", 0.01)
    monkeypatch.setattr("pagefleet.ocr.engines.served.server._NOTICE_SECONDS", 0)

    async def connect(url, cold_start_seconds=60):
        async with httpx.AsyncClient(trust_env=False) as http:
            timeouts = ServerTimeouts(time.time(), 0, cold_start_seconds=cold_start_seconds)
            await (client := ModelServer(url, http, timeouts, Access())).attach([MODEL])
        return client

    return connect


@pytest.mark.parametrize(
    ("status", "body"),
    [(400, NO_WORKER), (400, {"error": "no workers available"}), (503, {}), (524, {}), (200, {"status": "IN_QUEUE"})],
)
async def test_a_cold_endpoint_is_waited_for(server, connect, caplog, status, body):
    async def cold(_request):
        return web.json_response(body, status=status) if len(server.paths) == 1 else None

    server.routes["/v1/models"] = cold
    assert (await connect(server.url)).context_length == server.context_length
    assert "it gets up to 60 s" in caplog.text


async def test_a_request_that_an_endpoint_holds_is_not_sent_again(server, connect, monkeypatch):
    monkeypatch.setattr("pagefleet.ocr.engines.served.server._PROBE_SECONDS", 0.01)
    server.routes["/v1/models"] = lambda _request: asyncio.sleep(0.3)
    await connect(server.url)
    assert server.paths == ["/v1/models"]


async def test_the_wait_for_a_cold_endpoint_has_a_limit(server, connect):
    server.routes["/v1/models"] = lambda _request: asyncio.sleep(600)
    with pytest.raises(ServerError, match=r"not ready within 1 s \(no answer\).*page_seconds"):
        await connect(server.url, cold_start_seconds=1)


async def test_an_absent_or_broken_server_does_not_get_a_cold_starts_time(server, connect):
    async def broken(_request):
        return web.Response(status=500)

    server.routes["/v1/models"] = broken
    for url in (server.url, f"http://127.0.0.1:{free_port()}/v1"):
        with pytest.raises(ServerError, match="Check that it is running"):
            await connect(url, cold_start_seconds=3600)


async def test_an_endpoint_that_goes_cold_in_a_run_is_waited_for(server, connect, read):
    client = await connect(server.url)
    await client.wait_out_outage("HTTP 400: timed out waiting for worker")
    with pytest.raises(ServerError):
        await client.wait_out_outage("no connection")

    async def cold(request):
        return web.json_response(NO_WORKER, status=400) if server.paths.count(request.path) == 1 else None

    server.routes["/v1/chat/completions"] = cold
    page = await read()
    assert [attempt["finish_reason"] for attempt in page.diagnostics["model_attempts"]] == ["unavailable", "stop"]
