"""Starting vLLM on a machine that is not the worker's image, where what the image's build ensures must be checked."""

import contextlib
import logging
import shlex
import shutil
import time
from collections.abc import AsyncIterator

import httpx

from pagefleet.config import ModelConfig
from pagefleet.config.engines import ENGINES
from pagefleet.errors import ServerDeadError, ServerError, UsageError
from pagefleet.http import async_client
from pagefleet.ocr.engines.served.access import Access
from pagefleet.ocr.pool import ProcessPool
from pagefleet.serving.process import Launch, Vllm, run_vllm

logger = logging.getLogger(__name__)

_BOOT_SECONDS = 3600  # The first start downloads the weights.


@contextlib.asynccontextmanager
async def ready_vllm(launch: Launch) -> AsyncIterator[Vllm]:
    """Raises UsageError if something must be installed or set, and ServerError if vLLM does not become ready."""
    model = launch.model
    _check_installation(model)
    open_engine = ENGINES[model.engine].load().open_engine
    logger.warning("Starting %s", shlex.join(["vllm", "serve", *launch.arguments]))
    async with run_vllm(launch, {}) as vllm, ProcessPool(1) as pool:
        try:
            async with open_engine(model, pool, vllm.timeouts(time.time() + _BOOT_SECONDS)) as engine:
                damages_accents = engine.damages_prompts
        except ServerDeadError as error:
            raise ServerError(error.code, f"{error} (The model is served with {_requirements(model)}.)") from None
        except ServerError as error:
            raise ServerError(error.code, f"vLLM was not ready within {_BOOT_SECONDS} s. {vllm.log.cause()}") from None
        if damages_accents:
            message = (
                f"vLLM's tokenizer damages accents. In vLLM's environment, run: pip install {_requirements(model)}"
            )
            raise UsageError("vllm_unusable", message)
        await _check_version(model)
        vllm.log.begin_serving()
        yield vllm


def _check_installation(model: ModelConfig) -> None:
    if shutil.which("vllm"):
        return
    spec, folder = ENGINES[model.engine], f"~/vllm-{model.served_defaults.vllm_version}"
    steps = (
        f"python3 -m venv {folder}",
        f"{folder}/bin/pip install {_requirements(model)}",
        f'export PATH="$PATH":{folder}/bin',
    )
    engine = "" if spec.is_installed else f"First, in a clone of pagefleet, run {spec.install_command}. "
    raise UsageError(
        "vllm_not_installed",
        f"There is no vllm on PATH. {engine}vLLM needs Linux, an NVIDIA GPU and an environment of its own. To install "
        f"it, run: {' && '.join(steps)}",
    )


def _requirements(model: ModelConfig) -> str:
    """The upper bound is the worker image's. Without the lower one, an installer may go back to transformers 4."""
    served = model.served_defaults
    transformers = "transformers>=5,<5.17" if served.vllm_is_at_least(0, 20) else "transformers<5.17"
    return shlex.join([f"vllm=={served.vllm_version}", transformers])


async def _check_version(model: ModelConfig) -> None:
    """Another version may work, so this only warns."""
    assert model.server
    with contextlib.suppress(httpx.HTTPError, ValueError, LookupError):
        async with async_client(model.server, httpx.Timeout(10)) as http:
            response = await http.get(f"{model.server.removesuffix('/v1')}/version", headers=Access.to(model).headers)
        if (version := response.json()["version"].partition("+")[0]) != model.served_defaults.vllm_version:
            logger.warning("This is vLLM %s. If the model reads badly, install %s.", version, _requirements(model))
