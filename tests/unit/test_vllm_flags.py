import pytest

from pagefleet.config import parse_config
from pagefleet.errors import UsageError
from pagefleet.serving.command import serve_arguments


def model(flags, engine="surya", **more):
    return parse_config({"models": {"m": {"engine": engine, "vllm_flags": flags, **more}}}).model_named("m")


@pytest.mark.parametrize(
    "typed", [["--seed=-1"], ["--seed -1"], ["--seed", "-1"], [" --seed = -1 "], ["--seed='-1'"], ['--seed "-1"']]
)
def test_a_flag_may_be_typed_as_on_a_command_line(typed):
    assert model([*typed, "--enforce-eager"]).vllm_flags == ["--seed=-1", "--enforce-eager"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["enforce-eager"], "is not a flag"),
        (["--enforce-eager", "—seed=1"], "is not a flag"),
        (["--seed=1", "2"], "is not a flag"),
        (["--seed 1 --enforce-eager"], "holds several flags"),
        (["--enforce-eager --seed=1"], "holds several flags"),
        (["--enforce_eager", "--no-enforce-eager"], "given twice"),
        (["--max_model_len=9"], "set the model's `ctx`"),
        (["--config", "vllm.yaml"], "list its flags"),
        (["--cudagraph-capture-sizes 1 2 4"], "holds several values"),
        (["--limit-mm-per-prompt.image=1"], "give --limit-mm-per-prompt its whole JSON"),
        (["--host", "0.0.0.0"], "loopback"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_by_name(typed, cause):
    with pytest.raises(UsageError, match=cause):
        model(typed)


def test_json_pasted_with_non_breaking_spaces_stays_valid_and_keeps_its_strings():
    assert model(['--hf-overrides\xa0{"a":\xa0"b\xa0c"}']).vllm_flags == ['--hf-overrides={"a": "b\xa0c"}']


def test_an_embedded_engine_takes_no_flags():
    with pytest.raises(UsageError, match="does not run on vLLM"):
        model(["--seed=1"], "paddle")


def served(*flags, engine="surya"):
    return serve_arguments(model(list(flags), engine), 8000)


def test_a_models_flags_add_to_the_workers_or_replace_them():
    flags = served("--max_num_seqs 64", "--dtype=float16", "--kv-cache-dtype=fp8")
    assert {"--max_num_seqs=64", "--dtype=float16", "--kv-cache-dtype=fp8"} <= set(flags)
    assert {"--max-num-seqs=32", "--dtype=bfloat16"} <= set(served()) - set(flags)


@pytest.mark.parametrize(
    ("engine", "flags", "prefix_caching"),
    [
        ("surya", [], "--no-enable-prefix-caching"),
        ("surya", ["--speculative-config=None"], "--enable-prefix-caching"),
        ("chandra", [], "--enable-prefix-caching"),
        ("chandra", ['--speculative-config={"method":"mtp"}'], "--no-enable-prefix-caching"),
        ("olmocr", ["""-sc '{"method": "ngram"}'"""], "--no-enable-prefix-caching"),
    ],
)
def test_prefix_caching_is_off_with_speculative_decoding(engine, flags, prefix_caching, caplog):
    assert [flag for flag in served(*flags, engine=engine) if "prefix" in flag] == [prefix_caching]
    assert not caplog.text


def test_forcing_prefix_caching_with_speculative_decoding_logs_a_warning(caplog):
    assert [flag for flag in served("--enable-prefix-caching") if "prefix" in flag] == ["--enable-prefix-caching"]
    assert "has given wrong text" in caplog.text


@pytest.mark.parametrize(
    "weights",
    ["datalab-to/surya-ocr-2.5", "/models/Surya-2.5-court", "hub/models--datalab-to--surya-ocr-2.5/snapshots/00c8"],
)
def test_surya_2_5_has_its_own_defaults_even_in_a_folder_of_another_name(weights, tmp_path):
    newer = model([], weights=weights).with_weights_in(tmp_path).model_copy(update={"server": "http://127.0.0.1"})
    folder, *flags = serve_arguments(newer, 8000)
    assert (folder, newer.served_defaults.vllm_version) == (str(tmp_path), "0.25.1")
    assert {"--max-model-len=24576", "--served-model-name=datalab-to/surya-ocr-2.5"} <= set(flags)
    assert [flag for flag in flags if "speculative" in flag] == []


@pytest.mark.parametrize("weights", ["datalab-to/surya-ocr-2", "team/surya-2-5k-steps", "team/surya-2.50"])
def test_other_weights_keep_the_defaults_that_their_finished_work_was_read_with(weights):
    assert (model([], weights=weights).ctx, model([], weights=weights).served_defaults) == (
        18_432,
        model([]).served_defaults,
    )


@pytest.mark.parametrize(("engine", "is_known"), [("lighton", True), ("chandra", False), ("olmocr", False)])
def test_an_older_vllm_is_not_given_a_flag_that_it_lacks(engine, is_known):
    assert ("--renderer-num-workers=2" in served(engine=engine)) == is_known
