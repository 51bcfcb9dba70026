"""What `make dev` and `make demo` share: a stack that stays on loopback and stops on a signal."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from devstack.loopback import CHECKOUT, refuse_other_addresses
from devstack.stack import Stack, run_stack
from pagefleet.config import load_config
from pagefleet.errors import PagefleetError


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _stop(*_: object) -> None:
    # A second signal must not cut the clean-up short.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def launch(config: Path | None, boot_seconds: float = 0) -> Iterator[Stack]:
    """Run the stack. Both SIGINT and SIGTERM are raised as KeyboardInterrupt."""
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    sys.addaudithook(refuse_other_addresses)
    # The local stack must never use the user's own AWS profile, keys or endpoints.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ |= {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    logs = CHECKOUT / ".devstack/logs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    try:
        with run_stack(load_config(config) if config else None, logs, boot_seconds=boot_seconds, say=say) as stack:
            yield stack
    except PagefleetError as error:
        say(f"devstack: {error}")
        sys.exit(2)
