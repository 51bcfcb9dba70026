"""The worker's process: the unmodified handler and RunPod SDK, restricted to loopback."""

import os
import sys
import time

from devstack.loopback import become_child
from devstack.runpod.containers import BOOT_DELAY_VARIABLE

if __name__ == "__main__":
    become_child()
    time.sleep(float(os.environ[BOOT_DELAY_VARIABLE]))

    from handler.__main__ import main

    sys.exit(main())
