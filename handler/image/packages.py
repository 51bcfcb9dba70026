"""`python -m handler.image.packages CONFIG MODEL`: install what only this model's engine needs."""

import shlex
import subprocess
import sys
from pathlib import Path

from pagefleet.config import load_config
from pagefleet.engines.registry import ENGINES
from pagefleet.errors import PagefleetError

_SECONDS = 3600


def install(packages: str) -> None:
    def pip(*arguments: str) -> None:
        command = ["python3", "-m", "uv", "pip", *arguments, "--no-config", "--python", sys.executable]
        subprocess.run(command, check=True, timeout=_SECONDS)

    if "onnxruntime-gpu" in packages:  # The two builds hold the same files.
        pip("uninstall", "onnxruntime")
    if packages:
        pins = ["--constraint", "requirements/worker.txt"]
        pip("install", "--no-cache", "--compile-bytecode", *pins, *shlex.split(packages))


if __name__ == "__main__":
    try:
        config = load_config(Path(sys.argv[1])).with_engine_models()
        install(ENGINES[config.model_named(sys.argv[2] or config.default_model).engine].image_packages)
    except PagefleetError as error:
        sys.exit(f"The image cannot be built: {error}")
