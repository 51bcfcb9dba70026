"""Putting a model's weights and settings into the image."""

import shutil
from pathlib import Path

from handler.settings import Baked
from pagefleet.engines.registry import ENGINES
from pagefleet.errors import UsageError
from pagefleet.tasks import WorkerConfig

BAKED_FILE = "baked.json"


def bake(config: WorkerConfig, folder: Path) -> Baked:
    model, baked = config.model, Baked(config=config)
    folder.mkdir(parents=True, exist_ok=True)
    if ENGINES[model.engine].served and not model.server:
        baked.weights_folder = (folder / "weights").resolve()
        baked.revision = download_weights(model.weights_source, model.revision, baked.weights_folder)
    # A server's address may hold a password, and the endpoint gives it at run time.
    (folder / BAKED_FILE).write_text(baked.model_dump_json(exclude={"config": {"model": {"server"}}}))
    return baked


def download_weights(name: str, revision: str | None, folder: Path) -> str:
    """Returns the commit, which a branch or a tag is turned into first, so that all files are of one."""
    import huggingface_hub as hub

    try:
        commit = hub.model_info(name, revision=revision, timeout=60).sha
        hub.snapshot_download(name, revision=commit, local_dir=folder)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            "weights_unavailable",
            f"{name} at {revision or 'main'} cannot be downloaded ({cause}). Check `weights` and `revision`, "
            "and give a token in HF_TOKEN if the model is gated.",
        ) from error
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    return str(commit)
