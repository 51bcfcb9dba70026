"""The flags and the environment that vLLM is started with."""

import logging
import os
from pathlib import Path

from pagefleet.config import ModelConfig
from pagefleet.config.vllm_flags import name_of, overlaid

logger = logging.getLogger(__name__)

# One process of vLLM's prepares every image and streams every token, and would hold a fast GPU back.
# `make bench-vllm` measures what these and the allocator's settings save it.
_RENDERER_THREADS = "--renderer-num-workers=2"
API_PROCESS_FLAGS = ("--stream-interval=16", "--mm-processor-cache-gb=0", _RENDERER_THREADS)
# Otherwise glibc hands each image's buffers back to the kernel, and faults them in again for the next.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30), "MALLOC_ARENA_MAX": "1"}
# vLLM asks its clients for this key. We never set it, because vLLM writes it into its compile cache.
VLLM_KEY_VARIABLE = "VLLM_API_KEY"


def serve_arguments(model: ModelConfig, port: int) -> list[str]:
    """What follows `vllm serve`."""
    served, slots = model.served_defaults, model.fleet.pages_per_worker
    assert model.ctx
    ours = [
        *([f"--revision={model.revision}"] if model.revision else []),
        f"--served-model-name={served.weights}",
        "--host=127.0.0.1",
        f"--port={port}",
        f"--max-model-len={model.ctx}",
        f"--max-num-seqs={slots}",
        f"--max-num-batched-tokens={8192 if slots <= 32 else 16384}",
        "--gpu-memory-utilization=0.85",
        '--limit-mm-per-prompt={"video":0}',  # Profiling a video would take about 9 GB at start-up.
        "--disable-uvicorn-access-log",
        *API_PROCESS_FLAGS,
    ]
    if not served.vllm_is_at_least(0, 20):  # The older versions that models name do not know this flag.
        ours.remove(_RENDERER_THREADS)
    flags = overlaid(ours, served.vllm_flags, model.vllm_flags)
    if any(map(_turns_on_speculation, flags)):
        # Together they have given wrong text on surya's architecture, and pages share no prefix anyway.
        flags = overlaid(flags, ["--no-enable-prefix-caching"], model.vllm_flags)
        if not any(flag.startswith("--no") for flag in flags if name_of(flag) == "enable-prefix-caching"):
            logger.warning("vllm_flags turns prefix caching on beside speculative decoding, which has given wrong text")
    return [model.weights_source, *flags]


def _turns_on_speculation(flag: str) -> bool:
    is_named = name_of(flag) in ("speculative-config", "sc")
    return is_named and flag.partition("=")[2] not in ("", "None")


def serve_environment(model: ModelConfig) -> dict[str, str]:
    """vLLM has a Python of its own, needs no key of RunPod's, and must not report its use."""
    ours = ("RUNPOD_", "PAGEFLEET_", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    if model.api_key_env != VLLM_KEY_VARIABLE:
        environment.pop(model.api_key_env or "", None)
    offline = {"HF_HUB_OFFLINE": "1"} if Path(model.weights_source).is_dir() else {}
    return ALLOCATOR | environment | offline | {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
