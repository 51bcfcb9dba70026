"""Run the whole pipeline on loopback until it is stopped."""

import argparse
import contextlib
import signal
from pathlib import Path

from devstack.launch import launch, say


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m devstack", description=__doc__)
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="a pagefleet.toml; without one, the model is paddle"
    )
    parser.add_argument("--env-file", type=Path, metavar="FILE", help="where to write the NAME=value lines, once ready")
    parser.add_argument("--boot-seconds", type=float, default=0, metavar="N", help="how long a worker takes to start")
    arguments = parser.parse_args()
    if arguments.env_file and not arguments.env_file.parent.is_dir():
        parser.error(f"--env-file: there is no folder {arguments.env_file.parent}")
    if arguments.env_file:
        arguments.env_file.unlink(missing_ok=True)  # A stale file would signal readiness too early.
    with contextlib.suppress(KeyboardInterrupt), launch(arguments.config, arguments.boot_seconds) as stack:
        lines = "".join(f"{name}={value}\n" for name, value in stack.environment().items())
        if arguments.env_file:
            # Written atomically, since a script may be waiting for the file to appear.
            draft = arguments.env_file.with_name(f".{arguments.env_file.name}.draft")
            draft.write_text(lines)
            draft.replace(arguments.env_file)
        print(lines, end="", flush=True)
        say(f"Ready. Logs are in {stack.logs}. Stop with Ctrl-C.")
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
