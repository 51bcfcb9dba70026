"""What all of an account's endpoints share."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from devstack.runpod.containers import Containers


@dataclass(frozen=True)
class Delays:
    """In seconds. There are none in the local stack, so that a developer does not wait."""

    pull: float = 0
    start: float = 0
    """From the wish for a worker to its container, on a host that has the image."""
    cancel: float = 0
    """Of a running job."""


# A real account's, from github.com/litkhai/runpod-hols: pulls of up to 4 minutes, and starts of 1 to 4 s on a spare.
RECORDED = Delays(pull=120, start=4, cancel=21)


@dataclass
class Platform:
    containers: Containers
    idle_seconds: float
    """For an endpoint that names no idle timeout."""
    has_gpus: bool = True
    delays: Delays = Delays()
    hold_request: Callable[[float], None] = time.sleep
