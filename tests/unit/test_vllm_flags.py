import pytest

from pagefleet.config import parse_config
from pagefleet.errors import UsageError


def model(flags, engine="surya", **more):
    return parse_config({"models": {"m": {"engine": engine, "vllm_flags": flags, **more}}}).model_named("m")


@pytest.mark.parametrize(
    "typed", [["--seed=-1"], ["--seed -1"], ["--seed", "-1"], [" --seed = -1 "], ["--seed='-1'"], ["--seed '-1'"]]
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
        (["--host", "0.0.0.0"], "loopback"),
    ],
)
def test_a_flag_that_cannot_work_is_refused_by_name(typed, cause):
    with pytest.raises(UsageError, match=cause):
        model(typed)


def test_an_embedded_engine_takes_no_flags():
    with pytest.raises(UsageError, match="does not run on vLLM"):
        model(["--seed=1"], "paddle")
