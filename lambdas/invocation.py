"""How much of its memory and its time the running function can still give to a user's file."""

import time

from pagefleet.documents.allowance import Allowance


class Invocation:
    """An instance of a function handles one event at a time, so one of these serves all its life."""

    def __init__(self, memory_mb: int) -> None:
        self._memory_mb, self._began = memory_mb, time.monotonic()

    def begin(self) -> None:
        self._began = time.monotonic()

    def allowance(self, seconds: float) -> Allowance:
        """It ends that long after the event arrived."""
        return Allowance(self._memory_mb, self._began + seconds)
