"""`pagefleet models`: the engines and models, and whether each can run on this machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pagefleet.config import ModelConfig, load_config
from pagefleet.config.engines import ENGINES
from pagefleet.http import without_credentials


@dataclass(frozen=True)
class ListedModel:
    name: str
    default: bool
    engine: str
    ctx: int | None
    fallback: str | None
    licence: str
    runs_here: str


def list_models(config_file: Path | None) -> Iterator[ListedModel]:
    config = load_config(config_file).with_engine_models()
    for name in sorted(config.models, key=lambda name: name != config.default_model):
        model, is_default = config.model_named(name), name == config.default_model
        spec = ENGINES[model.engine]
        is_custom = model.weights and not (spec.served and model.weights == model.served_defaults.weights)
        licence = "see the custom weights' licence" if is_custom else spec.licence
        yield ListedModel(name, is_default, model.engine, model.ctx, model.fallback, licence, _runs_here(model))


def as_table(models: Iterator[ListedModel]) -> Iterator[str]:
    rows = [("MODEL", "ENGINE", "CONTEXT", "FALLBACK", "LICENCE OF THE WEIGHTS", "RUNS HERE")]
    for one in models:
        title = f"{one.name} (default)" if one.default else one.name
        rows.append((title, one.engine, str(one.ctx or "-"), one.fallback or "-", one.licence, one.runs_here))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _runs_here(model: ModelConfig) -> str:
    spec = ENGINES[model.engine]
    if not spec.is_installed:
        return f"no: {spec.install_command}"
    if spec.served:
        return f"through {without_credentials(model.server)}" if model.server else "with --server URL"
    return "yes"
