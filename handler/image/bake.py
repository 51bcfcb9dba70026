"""Putting a model's settings into the image, beside its weights."""

from pathlib import Path

from handler.image.weights import COMMIT_FILE
from handler.settings import Baked
from pagefleet.config import ModelConfig, load_config
from pagefleet.config.engines import ENGINES
from pagefleet.config.worker import WorkerConfig

BAKED_FILE = "baked.json"


def worker_config(config_file: Path, name: str) -> WorkerConfig:
    """An empty name means the default model."""
    config = load_config(config_file).with_engine_models()
    return WorkerConfig.of(config, name or config.default_model)


def has_weights(model: ModelConfig) -> bool:
    return bool(ENGINES[model.engine].served and not model.server)


def bake(config: WorkerConfig, folder: Path) -> Baked:
    baked = Baked(config=config)
    folder.mkdir(parents=True, exist_ok=True)
    if has_weights(config.model):
        baked.weights_folder = (folder / "weights").resolve()
        baked.revision = (baked.weights_folder / COMMIT_FILE).read_text()
    # A server's address may hold a password, and the endpoint gives it at run time.
    (folder / BAKED_FILE).write_text(baked.model_dump_json(exclude={"config": {"model": {"server"}}}))
    return baked
