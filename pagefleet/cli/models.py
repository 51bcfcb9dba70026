"""`pagefleet models`: what can be read with."""

from collections.abc import Iterator

from pagefleet.config import Config, ModelConfig
from pagefleet.engines.registry import ENGINES
from pagefleet.http import without_credentials


def list_models(config: Config) -> Iterator[str]:
    config = config.with_engine_models()
    rows = [("MODEL", "ENGINE", "WINDOW", "FALLBACK", "LICENCE OF THE WEIGHTS", "RUNS HERE")]
    for name in sorted(config.models, key=lambda name: name != config.default_model):
        model = config.model_named(name)
        spec = ENGINES[model.engine]
        licence = "see its weights' own" if model.weights else spec.licence
        title = f"{name} (default)" if name == config.default_model else name
        rows.append((title, spec.name, str(model.ctx or "-"), model.fallback or "-", licence, _runs_here(model)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _runs_here(model: ModelConfig) -> str:
    spec = ENGINES[model.engine]
    if not spec.is_installed:
        return f"no: {spec.install_command}"
    if spec.served:
        return f"through {without_credentials(model.server)}" if model.server else "with --server URL"
    return "yes"
