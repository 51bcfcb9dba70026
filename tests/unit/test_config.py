import pytest

from devstack.samples.files import CHECKOUT
from pagefleet.config import load_config, parse_config
from pagefleet.errors import UsageError
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages


def surya(general=None, **model):
    return parse_config({**(general or {}), "models": {"m": {"engine": "surya", **model}}})


def test_the_shipped_configuration_serves_surya():
    settings = load_config(CHECKOUT / "infra/pagefleet.toml").settings_for(Options())
    assert (settings.model, settings.ctx, settings.max_tokens, settings.max_continuations) == ("surya", 18432, 12288, 2)


def test_with_no_file_the_model_is_paddle_and_each_engine_is_a_model():
    config = load_config(None).with_engine_models()
    assert config.settings_for(Options()).engine == "paddle"
    assert config.settings_for(Options(model="surya")).engine == "surya"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"defalt_model": "paddle"}, "did you mean 'default_model'"),
        ({"models": {"m": {"engine": "surya", "max_token": 1}}}, "models.m: unknown key 'max_token'; did you mean"),
        ({"models": {"m": {"engine": "surya", "fleet": {"max_worker": 1}}}}, "did you mean 'max_workers'"),
        ({"models": {"m": {"engine": "suria"}}}, "did you mean 'surya'"),
        ({"models": {"m": {"engine": "surya", "max_tokens": -1}}}, "models.m.max_tokens"),
        ({"models": {"m": {"engine": "surya", "max_tokens": True}}}, "models.m.max_tokens"),
        ({"models": {"m": {"engine": "surya", "server": "localhost:8000"}}}, "http://"),
        ({"models": {"m": {"engine": "paddle", "server": "http://127.0.0.1"}}}, "takes no server"),
        ({"default_model": "big", "models": {"m": {"engine": "surya"}}}, r"no \[models.big\]"),
        ({"inbox": {"options": {"model": "other"}}}, r"no \[models.other\]"),
        ({"inbox": {"options": {"password": "x"}}}, "plain text"),
        ({"allowed_sources": ["s3://*"]}, "allowed_sources"),
    ],
)
def test_a_mistake_is_named(data, message):
    with pytest.raises(UsageError, match=message):
        parse_config(data)


def test_a_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbfdefault_model = "surya"\r\nctx = 9000\r\n')
    assert load_config(tmp_path / "c.toml").settings_for(Options()).ctx == 9000


def test_the_models_window_wins_over_the_general_one_and_that_over_the_engines():
    windows = [surya({"ctx": 32768}, ctx=9000), surya({"ctx": 32768}), surya()]
    found = [config.settings_for(Options()) for config in windows]
    assert [(one.ctx, one.origins["ctx"]) for one in found] == [(9000, "model"), (32768, "general"), (18432, "engine")]


def test_a_requests_option_wins_and_zero_is_a_value():
    config = surya(max_tokens=500, max_continuations=3)
    kept, zeroed = config.settings_for(Options()), config.settings_for(Options(max_tokens=0, max_continuations=0))
    assert (kept.max_tokens, kept.max_continuations, kept.origins["max_tokens"]) == (500, 3, "model")
    assert (zeroed.max_tokens, zeroed.max_continuations, zeroed.origins["max_continuations"]) == (12288, 0, "request")


def test_inbox_rules_add_up_from_the_shortest_prefix():
    prefixes = {"a/b/": {"options": {"pages": "2"}}, "a/": {"key": "team", "options": {"pages": "1"}}}
    inbox = parse_config({"inbox": {"options": {"formats": ["txt"]}, "prefixes": prefixes}}).inbox
    assert inbox.rule_for("a/b/c.pdf") == ("team", Options(formats=["txt"], pages="2"))
    assert inbox.rule_for("z.pdf") == ("default", Options(formats=["txt"]))


@pytest.mark.parametrize(
    ("text", "pages"),
    [
        ("1-3,7", [1, 2, 3, 7]),
        (" 2 – 3 , 2", [2, 3]),
        ("8-", [8, 9]),
        ("8-999999999", [8, 9]),
        ("12", []),
        ("\ufeff１−２; 5‑6,\r\n", [1, 2, 5, 6]),
        ("1\xa0—\xa02, 8 -", [1, 2, 8, 9]),
    ],
)
def test_page_selection(text, pages):
    assert select_pages(text, 9) == pages


@pytest.mark.parametrize("text", ["", "0", "3-1", "a", "1,,2", "1 2", "-3"])
def test_a_wrong_page_selection_is_refused(text):
    with pytest.raises(UsageError, match="pages"):
        Options.parse({"pages": text}, code="invalid_options", origin="Wrong option")


def test_pages_are_written_as_ranges():
    assert format_ranges([1, 2, 3, 7, 9, 10]) == "1-3,7,9-10"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_is_read_as_any_editor_saves_it(tmp_path, encoding, newline):
    (tmp_path / "p.toml").write_bytes(newline.join(["# è", "[limits] ", "\tmax_pages\xa0= 7"]).encode(encoding))
    assert load_config(tmp_path / "p.toml").limits.max_pages == 7


def test_lambda_memory_has_a_floor_and_changes_nothing_of_how_a_file_is_read():
    usual, small = (parse_config({"default_model": "surya", **more}) for more in ({}, {"lambda_memory_mb": 512}))
    assert small.settings_for(Options()) == usual.settings_for(Options())
    assert small.model_named("surya").config_id == usual.model_named("surya").config_id
    with pytest.raises(UsageError, match="lambda_memory_mb"):
        parse_config({"lambda_memory_mb": 511})
