"""The worker's entry point: boot, and only then take jobs."""

import logging
import os
import signal
import sys

from handler.background import BackgroundLoop
from handler.boot import boot
from handler.settings import read_settings
from pagefleet.errors import PagefleetError
from pagefleet.http import keep_secrets_out_of_logs

logger = logging.getLogger("handler")

# The SDK reads these when it is imported. Its checks call a public DNS server and claim GPU memory that
# vLLM needs, and its default log level prints every job.
_SDK_DEFAULTS = {
    "RUNPOD_SKIP_AUTO_SYSTEM_CHECKS": "true",
    "RUNPOD_SKIP_GPU_CHECK": "true",
    "RUNPOD_LOG_LEVEL": "WARN",
}


class Retirement:
    def __init__(self) -> None:
        self.begun = False

    def begin(self, cause: str) -> None:
        """On SIGTERM the SDK stops taking jobs, and returns when those that it holds are handed back."""
        if not self.begun:
            self.begun = True
            logger.error("The worker retires: %s", cause)
            os.kill(os.getpid(), signal.SIGTERM)


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    keep_secrets_out_of_logs()
    for name, value in _SDK_DEFAULTS.items():
        os.environ.setdefault(name, value)
    import runpod

    # Until the SDK takes the signal over, it must still end vLLM on its way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    retirement = Retirement()
    try:
        settings = read_settings(os.environ)
        with BackgroundLoop() as loop, loop.enter(boot(settings, retirement.begin)) as worker:

            async def handle(job: dict[str, object]) -> dict[str, object]:
                return await loop.call(worker.handle(job))

            # A constant: when the value changes, the SDK stops taking jobs until the worker is empty.
            fleet = settings.config.model.fleet
            logger.info("Ready to read with %s, %d pages at once", settings.config.name, fleet.pages_held)
            runpod.serverless.start({"handler": handle, "concurrency_modifier": lambda _: fleet.jobs_held})
    except PagefleetError as error:
        logger.error("The worker cannot start: %s", error)
        return 1
    return 1 if retirement.begun else 0


if __name__ == "__main__":
    sys.exit(main())
