"""`pagefleet serve`: run vLLM as the worker does, until it is stopped."""

import asyncio
import shlex
import signal
from pathlib import Path

from pagefleet.cli.exits import INTERRUPTED, SOME_FAILED
from pagefleet.cli.printing import print_lines, print_message
from pagefleet.config import load_config
from pagefleet.config.engines import ENGINES
from pagefleet.config.server_keys import KEY_VARIABLE
from pagefleet.errors import ServerError, UsageError
from pagefleet.serving.checked import ready_vllm
from pagefleet.serving.process import Launch

_STATUS_BY_SIGNAL = {signal.SIGINT: INTERRUPTED, signal.SIGTERM: 0, signal.SIGHUP: 0}


def run(name: str | None, port: int, config_file: Path | None) -> int:
    config = load_config(config_file).with_engine_models()
    served = [known for known, model in config.models.items() if ENGINES[model.engine].served]
    if name is None:
        name = config.default_model if config.default_model in served else "surya"
    model = config.model_named(name)
    if name not in served:
        message = f"{name} needs no server: run pagefleet ocr --model {name}. These do: {', '.join(served)}."
        raise UsageError("invalid_options", message)
    flags = ["--model", name, *(["--config", str(config_file)] if config_file else [])]
    return asyncio.run(_until_signalled(Launch.of(model, port), flags))


async def _until_signalled(launch: Launch, flags: list[str]) -> int:
    serving, statuses = asyncio.create_task(_serve(launch, flags)), list[int]()

    def stop(status: int) -> None:
        if not statuses:  # A second signal must not interrupt the clean-up, or vLLM would keep the GPU's memory.
            serving.cancel()
        statuses.append(status)

    for number, status in _STATUS_BY_SIGNAL.items():
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop, status)
    try:
        cause = await serving
    except asyncio.CancelledError:
        return statuses[0]
    except ServerError as error:
        cause = error.message
    print_message(f"pagefleet: {cause}")
    return SOME_FAILED


async def _serve(launch: Launch, flags: list[str]) -> str:
    """Returns why vLLM has exited."""
    model, exited = launch.model, asyncio.get_running_loop().create_future()
    assert model.server
    async with ready_vllm(launch) as vllm:
        vllm.on_exit = exited.set_result
        print_lines(model.server)
        key = f" Its clients need {model.api_key_env}'s value in {KEY_VARIABLE}." if model.api_key_env else ""
        command = shlex.join(["pagefleet", "ocr", "FILE", *flags, "--server", model.server])
        print_message(f"The server is ready.{key} In another shell, run: {command}")
        return vllm.why_dead() or str(await exited)
