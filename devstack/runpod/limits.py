"""RunPod's rate limits."""

import math
import threading
import time
from collections import deque


class RateLimit:
    def __init__(self, *windows: tuple[int, int]) -> None:
        """Each window is a pair: the most calls allowed, and in how many seconds."""
        self.windows = list(windows)
        self.refused = 0
        self._calls: deque[float] = deque()
        self._lock = threading.Lock()

    def wait_needed(self) -> int:
        """Count a call and return 0 if it is allowed. Otherwise return the Retry-After seconds for a 429."""
        now = time.time()
        with self._lock:
            while self._calls and self._calls[0] <= now - max(seconds for _, seconds in self.windows):
                self._calls.popleft()
            full = [self._calls[-most] + seconds - now for most, seconds in self.windows if len(self._calls) >= most]
            if (wait := math.ceil(max(full, default=0))) > 0:
                self.refused += 1
                return wait
            self._calls.append(now)
            return 0
