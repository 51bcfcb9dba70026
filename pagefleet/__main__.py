"""The `pagefleet` program."""

import signal
import sys


def main() -> None:
    try:
        from pagefleet.cli.app import run  # Imported here, so that Ctrl-C during the import prints no traceback.

        run()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
