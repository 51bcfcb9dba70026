"""`python -m handler.image`: bake one model's settings into the folder of its weights, and check that it works."""

import argparse
import sys
from pathlib import Path

from handler.image.bake import bake, worker_config
from handler.image.checks import check_handler, check_vllm
from pagefleet.errors import PagefleetError

parser = argparse.ArgumentParser(prog="python -m handler.image", description=__doc__)
parser.add_argument("--config", type=Path, required=True)
parser.add_argument("--model", default="", help="the configuration's default model if empty")
parser.add_argument("--into", type=Path, required=True)
parser.add_argument("--vllm-python", default="python3", help="the interpreter that vLLM is installed in")
arguments = parser.parse_args()
try:
    config = worker_config(arguments.config, arguments.model)
    check_handler(config.model)
    baked = bake(config, arguments.into)
    if baked.weights_folder:
        check_vllm(config.model, baked.weights_folder, arguments.vllm_python)
except PagefleetError as error:
    sys.exit(f"The image cannot be built: {error}")
print(f"Baked {config.name}: revision {baked.revision}, ctx {config.model.ctx}")
