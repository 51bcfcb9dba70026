"""`python -m infra`: deploy, preview or destroy the stage that a `pagefleet.toml` describes, or operate it."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from infra.bundle import CHECKOUT
from infra.deploy.commands import Stage
from pagefleet.cloud.api_keys import Role
from pagefleet.cloud.runpod import RunpodError
from pagefleet.config import DEFAULT_KEY_NAME, NAME_PATTERN, load_config
from pagefleet.errors import PagefleetError, UsageError
from pagefleet.http import keep_secrets_out_of_logs


def main(argv: list[str] | None = None, folder: Path = CHECKOUT / ".deploy") -> int:
    parser = argparse.ArgumentParser(prog="python -m infra", description=__doc__)
    parser.add_argument(
        "command", choices=["deploy", "diff", "destroy", "key", "keys", "revoke", "redrive", "webhook-secret"]
    )
    parser.add_argument(
        "which",
        nargs="?",
        help="for revoke: a key's id, or a name to revoke all its keys; for webhook-secret: its name",
    )
    parser.add_argument("--config", type=Path, default=Path(__file__).with_name("pagefleet.toml"))
    parser.add_argument(
        "--name", default=DEFAULT_KEY_NAME, help="the new key's name; keys with the same name see the same jobs"
    )
    parser.add_argument(
        "--role", choices=[role.value for role in Role], default=Role.FULL, help="what the new key may do"
    )
    parser.add_argument("--holder", help="who uses the new key, as their reviews will show it; by default, its name")
    parser.add_argument(
        "--table",
        default=os.environ.get("PAGEFLEET_TABLE"),
        help="the DynamoDB table that holds the keys, for the local stack or your own CDK app",
    )
    parser.add_argument("--yes", action="store_true", help="destroy without asking")
    arguments = parser.parse_intermixed_args(argv)
    if (arguments.command in ("revoke", "webhook-secret")) != bool(arguments.which):
        parser.error("revoke needs a key's id or name, and webhook-secret a webhook's name; other commands take none")
    if not re.fullmatch(NAME_PATTERN, arguments.name):
        parser.error("--name takes up to 40 letters, digits, dots, dashes and underscores")
    holder = arguments.holder and " ".join(arguments.holder.split())
    if holder is not None and not (0 < len(holder) <= 100 and holder.isprintable()):
        parser.error("--holder takes 1 to 100 printable characters")
    try:
        stage = Stage(load_config(arguments.config), arguments.config, folder)
        commands: dict[str, Callable[[], None]] = {
            "deploy": stage.deploy,
            "diff": stage.diff,
            "destroy": lambda: stage.destroy(arguments.yes),
            "key": lambda: stage.create_key(arguments.name, Role(arguments.role), holder, arguments.table),
            "keys": lambda: stage.list_keys(arguments.table),
            "revoke": lambda: stage.revoke_key(arguments.which, arguments.table),
            "redrive": stage.redrive,
            "webhook-secret": lambda: stage.show_webhook_secret(arguments.which),
        }
        commands[arguments.command]()
    except (PagefleetError, RunpodError, BotoCoreError, ClientError) as error:
        print(f"{arguments.command}: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except (KeyboardInterrupt, EOFError):
        return 130
    return 0


if __name__ == "__main__":
    keep_secrets_out_of_logs()
    sys.exit(main())
