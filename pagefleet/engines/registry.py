"""What is known of each engine without importing it, so that the Lambdas can use this too."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from pagefleet.errors import UsageError


@dataclass(frozen=True)
class ServedDefaults:
    weights: str
    ctx: int
    max_tokens: int
    vllm_flags: tuple[str, ...]


@dataclass(frozen=True)
class EngineSpec:
    name: str
    """Also the name of its module in this package, which provides `open_engine(model, pool, terms)`."""
    package: str
    process_megabytes: int
    served: ServedDefaults | None = None

    def load(self) -> ModuleType:
        if find_spec(self.package) is None:
            raise UsageError(
                "engine_not_installed",
                f'The {self.name} engine is not installed. In a clone of pagefleet, run: pip install ".[{self.name}]"',
            )
        return import_module(f"pagefleet.engines.{self.name}")


_SURYA = ServedDefaults(
    weights="datalab-to/surya-ocr-2",
    ctx=18_432,  # Holds surya's largest image and its own cap on a whole page.
    max_tokens=12_288,
    # As surya's own launcher has them.
    vllm_flags=(
        "--dtype=bfloat16",
        "--enable-prefix-caching",
        '--mm-processor-kwargs={"min_pixels":3136,"max_pixels":6291456}',
        '--speculative-config={"method":"mtp","num_speculative_tokens":2}',
    ),
)

ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec("paddle", "rapidocr", process_megabytes=700),
        EngineSpec("surya", "surya", process_megabytes=450, served=_SURYA),
    )
}
