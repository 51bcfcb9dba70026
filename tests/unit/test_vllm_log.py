"""The lines are in the forms that vLLM 0.20.1 wrote them. tests/real_vllm checks the same on the real program."""

import pytest

from pagefleet.serving.log import VllmLog

API, ENGINE = "(APIServer pid=7) ", "(EngineCore pid=8) "
ERROR = "ERROR 01-02 09:12:33 [core.py:704] "
HARMLESS = [
    f"{API}WARNING 01-02 09:07:07 [system_utils.py:294] This can cause fd limit errors like `OSError: [Errno 24]`.",
    f"{ENGINE}WARNING 01-02 09:07:08 [import_utils.py:9] ImportError: an optional package is missing",
]
REFUSED = [f"{API}    raise ValueError(", f"{API}ValueError: Input length (2049) exceeds the maximum (2048)."]
DEAD = f"{API}{ERROR}vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."
AFTERWARDS = ["(Worker pid=9) RuntimeError: Found no NVIDIA driver", f"{API}INFO:     Finished server process [7]"]


def cause(at_boot, later=None):
    log = VllmLog()
    for line in at_boot:
        log.add(line)
    if later:
        log.begin_serving()
        for line in later:
            log.add(line)
    return log.cause()


def test_a_refused_setting_is_named_and_not_a_warning_or_a_link():
    lines = [
        f"{API}Traceback (most recent call last):",
        f"{API}pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig",
        f"{API}  Value error, User-specified max_model_len (40000) is too great. [type=value_error, input_value=()]",
        f"{API}    For further information visit https://errors.pydantic.dev/2.14/v/value_error",
    ]
    expected = "Lower the model's `ctx`. Its first error: User-specified max_model_len (40000) is too great."
    assert cause(HARMLESS + lines) == expected


def test_a_refused_field_is_named_with_its_fault():
    lines = [
        f"{API}pydantic_core._pydantic_core.ValidationError: 1 validation error for SchedulerConfig",
        f"{API}stream_interval",
        f"{API}  Input should be greater than or equal to 1 [type=greater_than_equal, input_value=0, input_type=int]",
    ]
    assert cause(lines) == "Its first error: stream_interval: Input should be greater than or equal to 1"


@pytest.mark.parametrize(
    "error",
    ["vllm: error: unrecognized arguments: --fast", f"\x1b[0;36m{ENGINE[:-1]}\x1b[0;0m {ERROR}OSError: no room"],
)
def test_other_failures_at_boot(error):
    assert cause([*HARMLESS, error, "Bye"]) == f"Its first error: {error.rpartition('] ')[2]}"


def test_without_an_error_the_last_line_stands():
    assert cause([*HARMLESS, f"{ENGINE}INFO 01-02 09:07:09 [loader.py:1] Loading", ""]) == "Its last line: Loading"


def test_a_crash_is_blamed_on_the_engines_error_and_not_on_a_refused_request_or_the_shutdown():
    out_of_memory = f"{ENGINE}{ERROR}torch.OutOfMemoryError: CUDA out of memory"
    said = cause([f"{ENGINE}{ERROR}KeyError: survived"], [*REFUSED, out_of_memory, DEAD, *AFTERWARDS])
    assert said.startswith("Its first error: torch.OutOfMemoryError: CUDA out of memory Its last error: ")
    assert said.endswith("EngineCore encountered an issue.")
    assert cause(HARMLESS, [*REFUSED, DEAD, *AFTERWARDS]).startswith("The engine logged no cause")
