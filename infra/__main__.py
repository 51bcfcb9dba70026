"""`python -m infra`: synthesise the stack that a `pagefleet.toml` describes."""

import argparse
import sys
from pathlib import Path

from infra.app import synthesise
from pagefleet.config import load_config
from pagefleet.errors import PagefleetError

parser = argparse.ArgumentParser(prog="python -m infra", description=__doc__)
parser.add_argument("--config", type=Path, default=Path(__file__).with_name("pagefleet.toml"))
parser.add_argument("--code", type=Path, required=True, help="the folder to ship as the Lambdas' code")
parser.add_argument("--out", type=Path, default=Path("cdk.out"))
arguments = parser.parse_args()
try:
    print(synthesise(load_config(arguments.config), arguments.code, arguments.out))
except PagefleetError as error:
    sys.exit(f"infra: {error}")
