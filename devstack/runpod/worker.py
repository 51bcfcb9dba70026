"""The worker's process: the handler and the SDK as they are, kept on loopback."""

import sys

from devstack.loopback import become_child

if __name__ == "__main__":
    become_child()

    from handler.__main__ import main

    sys.exit(main())
