"""What makes finished work count as done. Never change the literals: stored work depends on them."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from pagefleet.config import parse_config
from pagefleet.run import local
from pagefleet.run.observer import Observer
from pagefleet.schemas.fingerprint import fingerprint, version_1_fingerprint
from pagefleet.schemas.options import Options
from pagefleet.schemas.results import Settings

SERVER = "http://127.0.0.1:1"
CHAIN = {"weights": '/poids/"été"', "revision": "b2", "server": SERVER, "fallback": "olmocr"}
BUDGETS = Options(max_tokens=99, max_continuations=0, context_tokens=4000)


def config_of(engine="surya", other=None, **model):
    return parse_config({"models": {"m": {"engine": engine, **model}, "other": {"engine": "surya", **(other or {})}}})


def settings_of(options=None, **model):
    return config_of(**model).settings_for(options or Options())


def test_version_1_is_what_the_first_release_computed():
    options = Options(text_layer="auto", pages="2", formats=["pdf"])
    assert version_1_fingerprint(settings_of(options, engine="doctr", weights="/weights", image="team/worker:1")) == (
        '{"model":"m","engine":"doctr","max_tokens":null,"max_continuations":null,"ctx":null,"context_tokens":null,'
        '"model_revision":null,"served_ctx":null,"text_layer":"auto"}'
    )
    assert version_1_fingerprint(settings_of(BUDGETS, **CHAIN)) == (
        '{"model":"m","engine":"surya","max_tokens":99,"max_continuations":0,"ctx":18432,"context_tokens":4000,'
        '"model_revision":"/poids/\\"été\\"@b2","served_ctx":null,"text_layer":"never"}'
        '{"model":"olmocr","engine":"olmocr","max_tokens":8000,"max_continuations":2,"ctx":16384,"context_tokens":null,'
        '"model_revision":null,"served_ctx":null,"text_layer":"never"}'
    )


def test_version_2_never_changes():
    assert fingerprint(as_the_lambdas_see(config_of(**CHAIN, image="team/worker:1")).settings_for(BUDGETS)) == (
        'v2:{"model":"m","engine":"surya","max_tokens":99,"max_continuations":0,"ctx":18432,"context_tokens":4000,'
        '"model_revision":"/poids/\\"été\\"@b2","served_ctx":null,"text_layer":"never",'
        '"model_source":"9d14d01c6b43350f"}'
        '{"model":"olmocr","engine":"olmocr","max_tokens":8000,"max_continuations":2,"ctx":16384,"context_tokens":null,'
        '"model_revision":null,"served_ctx":null,"text_layer":"never","model_source":"b1335ef581921be1"}'
    )


def test_a_job_that_was_stored_before_the_upgrade_keeps_its_version_1_fingerprint():
    settings = settings_of()
    stored = Settings.model_validate(settings.model_dump(exclude={"model_source"}))
    assert fingerprint(stored) == version_1_fingerprint(settings) == settings.how_read() != fingerprint(settings)


@pytest.mark.parametrize("version", [fingerprint, version_1_fingerprint])
def test_a_new_setting_changes_neither_version(version):
    class LaterSettings(Settings):
        fallback: "LaterSettings | None" = None
        verify: str = "auto"

    settings = settings_of(**CHAIN)
    later = LaterSettings.model_validate(settings.model_dump())
    seen_by_this_release = Settings.model_validate(later.model_dump())
    assert version(later) == version(seen_by_this_release) == version(settings)


@pytest.mark.parametrize("version", [fingerprint, version_1_fingerprint])
def test_a_new_release_of_pagefleet_changes_neither_version_but_new_weights_do(version):
    revisions = [
        "docTR 1.1.0 aa, pagefleet 0.1.0",
        "docTR 1.1.0 aa, pagefleet 0.2.0",
        "docTR 1.1.0 bb, pagefleet 0.1.0",
    ]
    first, upgraded, retrained = (version(settings_of().model_copy(update={"model_revision": r})) for r in revisions)
    assert first == upgraded != retrained


def as_the_lambdas_see(config):
    return config.model_copy(update={"models": {name: one.with_hashed_image() for name, one in config.models.items()}})


def at_a_deployment(**model):
    return fingerprint(as_the_lambdas_see(config_of(**model)).settings_for(Options()))


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({}, {"server": SERVER}),
        ({"server": SERVER}, {"server": "http://127.0.0.1:2"}),
        ({"server": SERVER}, {"server": "http://127.0.0.2:1"}),
        ({"server": SERVER}, {"server": f"{SERVER}/tuned"}),
        ({}, {"image": "team/worker:1"}),
        ({"image": "team/worker:1"}, {"image": "team/worker:2"}),
        ({"engine": "doctr"}, {"weights": "/weights"}),
        ({}, {"weights": "team/surya"}),
        ({}, {"revision": "b2"}),
        ({}, {"ctx": 9000}),
        ({}, {"max_tokens": 99}),
        ({}, {"max_continuations": 0}),
        ({}, {"fallback": "other"}),
        ({"fallback": "other"}, {"other": {"image": "team/worker:1"}}),
    ],
)
def test_a_change_to_what_reads_the_page_changes_the_fingerprint(before, change):
    assert at_a_deployment(**before) != at_a_deployment(**before | change)


@pytest.mark.parametrize(
    "change",
    [
        {"server": "http://user:password@127.0.0.1:1"},
        {"server": f"{SERVER}/v1/"},
        {"page_seconds": 60, "registry": "abc", "fleet": {"max_workers": 50}},
        {"other": {"image": "team/worker:1"}},
    ],
)
def test_any_other_change_does_not(change):
    assert at_a_deployment(server=SERVER) == at_a_deployment(**{"server": SERVER} | change)


def test_the_settings_in_a_result_reveal_nothing_of_the_servers_address():
    stored = settings_of(server="http://user:password@127.0.0.1:1/token").model_dump_json()
    assert [part for part in ("user", "password", "127.0.0.1", "/token") if part in stored] == []


@pytest.mark.anyio
async def test_a_local_run_counts_the_server_that_it_uses_and_no_image(monkeypatch):
    @asynccontextmanager
    async def open_reader(*_):
        yield SimpleNamespace(identity={})

    async def of_a_run(flag, **model):
        async with local.open_local(config_of(**model), Options(), flag, Observer()) as backend:
            return fingerprint(backend.settings)

    monkeypatch.setattr(local, "open_reader", open_reader)
    configured = await of_a_run(None, server=SERVER)
    assert await of_a_run(SERVER, image="team/worker:1") == configured
    assert await of_a_run("http://127.0.0.1:2", server=SERVER) != configured
