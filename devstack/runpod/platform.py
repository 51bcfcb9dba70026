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
    """From the decision to add a worker to the start of its container, on a host that has the image."""
    cancel: float = 0
    """How long cancelling a running job takes."""


# Recorded on a real account (github.com/litkhai/runpod-hols): pulls take up to 4 minutes, and a start on a spare host
# takes 1 to 4 s.
RECORDED = Delays(pull=120, start=4, cancel=21)


@dataclass
class Platform:
    containers: Containers
    idle_seconds: float
    """The idle timeout of an endpoint that sets none."""
    has_gpus: bool = True
    delays: Delays = Delays()
    hold_request: Callable[[float], None] = time.sleep
