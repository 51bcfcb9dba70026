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


@dataclass(frozen=True)
class EngineSpec:
    name: str
    """Also the name of its module in this package, which provides `open_engine(model, pool, wait_seconds)`."""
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


ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec("paddle", "rapidocr", process_megabytes=1100),
        # The window holds surya's largest image and its own cap on a whole page.
        EngineSpec(
            "surya",
            "surya",
            process_megabytes=300,
            served=ServedDefaults("datalab-to/surya-ocr-2", ctx=18_432, max_tokens=12_288),
        ),
    )
}
