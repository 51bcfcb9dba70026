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
def test_a_mistake_gets_a_message_that_names_it(data, message):
    with pytest.raises(UsageError, match=message):
        parse_config(data)


def test_a_file_saved_on_configs_is_read(tmp_path):
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbfdefault_model = "surya"\r\nctx = 9000\r\n')
    assert load_config(tmp_path / "c.toml").settings_for(Options()).ctx == 9000


def test_the_models_context_length_wins_over_the_top_level_one_and_that_over_the_engines():
    configs = [surya({"ctx": 32768}, ctx=9000), surya({"ctx": 32768}), surya()]
    found = [config.settings_for(Options()) for config in configs]
    assert [(one.ctx, one.origins["ctx"]) for one in found] == [(9000, "model"), (32768, "general"), (18432, "engine")]


def test_a_requests_option_wins_and_zero_is_a_value():
    config = surya(max_tokens=500, max_continuations=3)
    kept, zeroed = config.settings_for(Options()), config.settings_for(Options(max_tokens=0, max_continuations=0))
    assert (kept.max_tokens, kept.max_continuations, kept.origins["max_tokens"]) == (500, 3, "model")
    assert (zeroed.max_tokens, zeroed.max_continuations, zeroed.origins["max_continuations"]) == (12288, 0, "request")


def test_inbox_rules_merge_and_the_longest_prefix_wins():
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_a_file_is_read_as_any_editor_saves_it(tmp_path, encoding, bom, newline):
    lines = ["# l'été", "[limits]\xa0", "\xa0\tmax_pages\xa0=\xa07\xa0# l'an"]
    (tmp_path / "p.toml").write_bytes((bom + newline.join(lines)).encode(encoding))
    assert load_config(tmp_path / "p.toml").limits.max_pages == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [("# été".encode("cp1252"), "save it as UTF-8"), ("stage = “test”".encode(), "curly quotes")],
)
def test_a_file_that_cannot_be_parsed_gets_a_remedy(tmp_path, content, message):
    (tmp_path / "p.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path / "p.toml")


def test_a_non_breaking_space_in_an_inbox_prefix_does_not_give_its_files_to_another_key(tmp_path):
    text = '[inbox.prefixes."HR\xa0files/"]\n\xa0key = "hr"\n'
    (tmp_path / "p.toml").write_text(text, "utf-8")
    inbox = load_config(tmp_path / "p.toml").inbox
    assert [inbox.rule_for(name)[0] for name in ("HR\xa0files/a.pdf", "HR files/a.pdf")] == ["hr", "default"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('"a\xa0b"', "a\xa0b"),
        ("'a\xa0b\\'", "a\xa0b\\"),
        ('"#\\"\xa0\'\\\\"', "#\"\xa0'\\"),
        ('"""\n"a"\n\xa0b""""', '"a"\n\xa0b"'),
        ("'" * 3 + "a'\n\xa0b" + "'" * 4, "a'\n\xa0b'"),
    ],
)
def test_no_kind_of_string_is_rewritten(tmp_path, written, value):
    text = f'[models.m]\xa0# 5" wide, it\'s\nweights\xa0=\xa0{written}\xa0# "it\'s"\n\xa0engine =\xa0"doctr"'
    (tmp_path / "p.toml").write_text(text, "utf-8")
    assert load_config(tmp_path / "p.toml").models["m"].weights == value


def test_lambda_memory_has_a_minimum_and_does_not_change_a_jobs_settings():
    usual, small = (parse_config({"default_model": "surya", **more}) for more in ({}, {"lambda_memory_mb": 512}))
    assert small.settings_for(Options()) == usual.settings_for(Options())
    assert small.model_named("surya").config_id == usual.model_named("surya").config_id
    with pytest.raises(UsageError, match="lambda_memory_mb"):
        parse_config({"lambda_memory_mb": 511})


def test_excluded_gpus_are_taken_as_pasted_and_a_short_name_is_refused():
    def fleet(*names):
        return parse_config({"models": {"m": {"engine": "surya", "fleet": {"excluded_gpus": list(names)}}}})

    assert fleet(" NVIDIA\xa0L4", "NVIDIA L4").models["m"].fleet.excluded_gpus == ["NVIDIA L4"]
    assert fleet("NVIDIA L4").models["m"].config_id == fleet().models["m"].config_id
    with pytest.raises(UsageError, match=r"excluded_gpus.*'L4' is not a GPU type"):
        fleet("L4")
