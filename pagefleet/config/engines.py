"""The registry of OCR engines. It imports none of them, so that the Lambdas can use it too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pagefleet.errors import UsageError


@dataclass(frozen=True)
class ServedDefaults:
    weights: str
    ctx: int
    max_tokens: int
    vllm_version: str
    """The version that the model's maker serves it with. The worker's image is built on it."""
    vllm_flags: tuple[str, ...] = ()

    def vllm_is_at_least(self, *version: int) -> bool:
        return tuple(map(int, self.vllm_version.split("."))) >= version


@dataclass(frozen=True)
class EngineSpec:
    name: str
    """Also the name of its pip extra, and of its module in `pagefleet.ocr.engines`, which defines `open_engine`."""
    package: str
    licence: str
    """The licence of its weights."""
    served: ServedDefaults | None = None
    process_megabytes: int = 700
    image_packages: str = ""
    """What its worker image installs beyond requirements/worker.txt, as arguments to `uv pip install`."""
    successors: Mapping[str, ServedDefaults] = field(default_factory=dict)
    """Later models that need other defaults, each under a pattern that is searched for in a model's `weights`."""

    def defaults_for(self, weights: str | None) -> ServedDefaults:
        assert self.served
        named = (one for pattern, one in self.successors.items() if re.search(pattern, weights or "", re.IGNORECASE))
        return next(named, self.served)

    @property
    def is_installed(self) -> bool:
        return find_spec(self.package) is not None

    @property
    def install_command(self) -> str:
        return f'pip install ".[{self.name}]"'

    def load(self) -> ModuleType:
        if not self.is_installed:
            message = f"The {self.name} engine is not installed. In a clone of pagefleet, run: {self.install_command}"
            raise UsageError("engine_not_installed", message)
        return import_module(f"pagefleet.ocr.engines.{self.name}")


# The context lengths, token limits, vLLM versions and flags are those of each model vendor's own launcher.
_DATALAB_FLAGS = (
    "--dtype=bfloat16",
    "--enable-prefix-caching",
    '--mm-processor-kwargs={"min_pixels":3136,"max_pixels":6291456}',
)
_DRAFT_TOKENS = '--speculative-config={"method":"mtp","num_speculative_tokens":2}'
_LIGHTON_FLAGS = ("--no-enable-prefix-caching", '--default-chat-template-kwargs={"enable_thinking":false}')
_SURYA_2_5 = ServedDefaults("datalab-to/surya-ocr-2.5", 24_576, 12_288, "0.25.1", _DATALAB_FLAGS)  # It has no MTP head.

ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec(
            "paddle",
            "rapidocr",
            "Apache-2.0",
            image_packages="onnxruntime-gpu[cuda,cudnn]==1.32.0",
        ),
        EngineSpec(
            "surya",
            "surya",
            "OpenRAIL-M, free under $5M",
            ServedDefaults("datalab-to/surya-ocr-2", 18_432, 12_288, "0.20.1", (*_DATALAB_FLAGS, _DRAFT_TOKENS)),
            image_packages="--torch-backend cpu torch==2.13.0",
            successors={r"surya[-_]?(ocr[-_]?)?2\.5(?!\d)": _SURYA_2_5},
        ),
        EngineSpec(
            "lighton",
            "markdown_it",
            "Apache-2.0",
            ServedDefaults("lightonai/LightOnOCR-3-0.8B", 18_000, 12_288, "0.30.0", _LIGHTON_FLAGS),
        ),
        EngineSpec(
            "chandra",
            "chandra",
            "OpenRAIL-M, free under $2M",
            ServedDefaults("datalab-to/chandra-ocr-2", 18_000, 12_384, "0.17.0", _DATALAB_FLAGS),
        ),
        EngineSpec(
            "olmocr", "olmocr", "Apache-2.0", ServedDefaults("allenai/olmOCR-2-7B-1025-FP8", 16_384, 8000, "0.11.2")
        ),
        EngineSpec(
            "granite",
            "docling_core",
            "Apache-2.0",
            # IBM pins no version, so this is the one that it has run on.
            ServedDefaults("ibm-granite/granite-docling-258M", 8192, 8192, "0.20.1"),
        ),
        EngineSpec(
            "doctr",
            "doctr",
            "Apache-2.0",
            process_megabytes=2500,
            image_packages="--torch-backend cu130 -r requirements/doctr.in --excludes requirements/no-desktop.txt",
        ),
    )
}
