"""A worker's container, which here is a process that runs the real handler."""

import logging
import subprocess
from pathlib import Path
from typing import Any, Protocol

from devstack.loopback import end_child, start_child

logger = logging.getLogger(__name__)

WORKER_KEY = "devstack-worker-key"
BOOT_DELAY_VARIABLE = "DEVSTACK_BOOT_SECONDS"


class Containers(Protocol):
    def start(self, endpoint_url: str, worker_id: str, environment: dict[str, str]) -> Any:
        """Returns an object with a `poll()` method like that of `subprocess.Popen`."""

    def end(self, worker_id: str, container: Any, *, failed_boot: bool) -> None: ...


class Processes:
    def __init__(self, folder: Path, boot_seconds: float = 0) -> None:
        self._folder, self._boot_seconds = folder, boot_seconds

    def start(self, endpoint_url: str, worker_id: str, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        """No AWS credentials: a worker has only the URLs in its jobs."""
        host = endpoint_url.rpartition("/v2/")[0]
        platform = {
            BOOT_DELAY_VARIABLE: str(self._boot_seconds),
            "RUNPOD_POD_ID": worker_id,
            "RUNPOD_AI_API_KEY": WORKER_KEY,
            # The SDK fills in the $ names, and appends to the query.
            "RUNPOD_WEBHOOK_GET_JOB": f"{endpoint_url}/job-take/$ID?gpu=none",
            "RUNPOD_WEBHOOK_POST_OUTPUT": f"{endpoint_url}/job-done/$RUNPOD_POD_ID/$ID?gpu=none",
            "RUNPOD_WEBHOOK_PING": f"{endpoint_url}/ping/$RUNPOD_POD_ID?gpu=none",
            "RUNPOD_ENDPOINT_BASE_URL": f"{host}/v2",
            "RUNPOD_API_BASE_URL": host,
            "RUNPOD_SKIP_AUTO_SYSTEM_CHECKS": "true",
            "RUNPOD_SKIP_GPU_CHECK": "true",
            "HF_HUB_OFFLINE": "1",
        }
        with self._log(worker_id).open("ab") as log:
            return start_child(
                "devstack.runpod.worker", environment | platform, self._folder / "homes" / worker_id, log
            )

    def end(self, worker_id: str, container: subprocess.Popen[bytes], *, failed_boot: bool) -> None:
        end_child(container)
        if failed_boot:
            logger.warning("A worker crashed while booting: %s", self._log(worker_id).read_text()[-600:].strip())

    def _log(self, worker_id: str) -> Path:
        return self._folder / f"{worker_id}.log"
