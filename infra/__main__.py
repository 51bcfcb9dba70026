"""`python -m infra`: deploy, preview or destroy the stage that a `pagefleet.toml` describes, or make it a key."""

import argparse
import re
import sys
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from infra.bundle import CHECKOUT
from infra.deploy.commands import Stage
from pagefleet.config import DEFAULT_KEY_NAME, NAME_PATTERN, load_config
from pagefleet.errors import PagefleetError, UsageError


def main(argv: list[str] | None = None, folder: Path = CHECKOUT / ".deploy") -> int:
    parser = argparse.ArgumentParser(prog="python -m infra", description=__doc__)
    parser.add_argument("command", choices=["deploy", "diff", "destroy", "key"])
    parser.add_argument("--config", type=Path, default=Path(__file__).with_name("pagefleet.toml"))
    parser.add_argument("--name", default=DEFAULT_KEY_NAME, help="the new key's; keys of one name share their jobs")
    parser.add_argument("--table", help="for a key of a stack that your own CDK app deployed")
    parser.add_argument("--yes", action="store_true", help="destroy without asking")
    arguments = parser.parse_args(argv)
    if not re.fullmatch(NAME_PATTERN, arguments.name):
        parser.error("--name takes up to 40 letters, digits, dots, dashes and underscores")
    try:
        stage = Stage(load_config(arguments.config), arguments.config, folder)
        match arguments.command:
            case "deploy":
                stage.deploy()
            case "diff":
                stage.diff()
            case "destroy":
                stage.destroy(arguments.yes)
            case "key":
                stage.create_key(arguments.name, arguments.table)
    except (PagefleetError, BotoCoreError, ClientError) as error:
        print(f"{arguments.command}: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except (KeyboardInterrupt, EOFError):
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
