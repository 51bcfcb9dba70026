"""Polling until a job, a batch or an erasure stops. The caller does the sleeping, so that both clients share this."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from pagefleet.client.arguments import check_on_poll, job_path
from pagefleet.client.transport import REQUEST_SECONDS, OutageError, Transport
from pagefleet.errors import UsageError, WaitTimeoutError
from pagefleet.schemas.batches import BatchView
from pagefleet.schemas.erasures import ErasureView
from pagefleet.schemas.jobs import UNFINISHED, JobView

View = JobView | BatchView | ErasureView
_POLLS_PER_SECOND = 10
_LONGEST_OUTAGE_SECONDS = 300


class Poller:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._next_poll, self._lock = 0.0, threading.Lock()

    def steps(
        self, subject: View | str, timeout: float, on_poll: Callable[[Any], object] | None
    ) -> Iterator[View | float]:
        """Yields the seconds to sleep before the next step, and last the stopped view. It polls at least once."""
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise UsageError("invalid_options", "`timeout` must be a number of seconds, from 0.")
        check_on_poll(on_poll)
        noun, reply, path = _route_of(subject)
        has_answered = not isinstance(subject, str)
        started = answered = time.monotonic()
        deadline = started + timeout
        while True:
            try:
                seen = self._transport.get_once(reply, path, min(max(deadline - time.monotonic(), 2), REQUEST_SECONDS))
            except OutageError as error:
                # If it has never answered, the address may simply be wrong.
                if time.monotonic() > min(deadline, answered + (_LONGEST_OUTAGE_SECONDS if has_answered else 10)):
                    if has_answered:
                        message = "The deployment has stopped answering. Its jobs continue."
                        raise OutageError(error.code, message) from error
                    raise
            else:
                has_answered, answered = True, time.monotonic()
                if on_poll:
                    on_poll(seen)
                if seen.status not in UNFINISHED:
                    yield seen
                    return
                if answered >= deadline:
                    why = f" {waiting.message}" if (waiting := getattr(seen, "waiting", None)) else ""
                    message = f"The {noun} {seen.id} is still {seen.status} after {timeout:g} s.{why} It continues."
                    raise WaitTimeoutError("wait_timed_out", message)
            yield max(0.0, min(0.5 + (time.monotonic() - started) / 20, 10, deadline - time.monotonic()))
            yield max(0.0, min(self._take_next_poll(), deadline) - time.monotonic())

    def _take_next_poll(self) -> float:
        """However many threads or tasks wait, together they stay well under the API's rate limit."""
        with self._lock:
            self._next_poll = max(time.monotonic(), self._next_poll + 1 / _POLLS_PER_SECOND)
            return self._next_poll


def _route_of(subject: View | str) -> tuple[str, type[View], str]:
    if isinstance(subject, BatchView):
        return "batch", BatchView, f"/v1/batches/{subject.id}"
    if isinstance(subject, ErasureView):
        return "erasure", ErasureView, f"/v1/erasures/{subject.id}"
    return "job", JobView, job_path(subject)
