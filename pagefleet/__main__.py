"""The `pagefleet` program."""

import signal
import sys


def main() -> None:
    try:
        from pagefleet.cli.app import run  # Here, since it takes a second in which Ctrl-C must be as clean as later.

        run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
