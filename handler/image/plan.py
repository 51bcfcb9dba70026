"""`python -m handler.image.plan CONFIG MODEL FOLDER VLLM`: write the arguments of the image's two large steps.

Docker repeats those steps only when these files change, and not whenever the code or the configuration does.
"""

import shlex
import sys
from pathlib import Path

from handler.image.bake import has_weights, worker_config
from pagefleet.config.engines import ENGINES
from pagefleet.errors import PagefleetError, UsageError


def write_plan(config_file: Path, name: str, folder: Path, vllm_version: str) -> None:
    model = worker_config(config_file, name).model
    if has_weights(model) and vllm_version != (wanted := model.served_defaults.vllm_version):
        message = (
            f"{model.weights_source} needs vLLM {wanted}, not {vllm_version}. Add --build-arg VLLM_VERSION={wanted}"
        )
        raise UsageError("vllm_unusable", message)
    weights = [model.weights_source, *filter(None, [model.revision])] if has_weights(model) else []
    folder.mkdir(exist_ok=True)
    for step, arguments in {"packages": shlex.split(ENGINES[model.engine].image_packages), "weights": weights}.items():
        (folder / f"{step}.args").write_text("".join(f"{argument}\0" for argument in arguments))


if __name__ == "__main__":
    try:
        write_plan(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4])
    except PagefleetError as error:
        sys.exit(f"The image cannot be built: {error}")
