"""Leases: exclusive locks with a time limit, so that one function at a time does a step or writes a result."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from lambdas.stores.table import Table
from pagefleet.cloud.names import ITEM_VERSION

_KEPT_SECONDS = 86_400


class LeaseHeldError(Exception):
    """Another function holds the lease, which has been flagged."""


@dataclass
class Lease:
    was_flagged: bool = False
    """Known after its release: whether another function asked for it meanwhile."""


class Leases:
    def __init__(self, table: Table) -> None:
        self._table = table

    def run(self, name: str, seconds: int, work: Callable[[], None], *, repeat_until: float) -> Lease | None:
        """Do the work under the lease. If the lease is held, flag it so that its holder runs again.

        Returns None in that case, and otherwise the released lease. That is still flagged only if it is too late to run
        again: past `repeat_until`, by `time.monotonic`.
        """
        while True:
            with ExitStack() as stack:
                try:
                    lease = stack.enter_context(self.hold(name, seconds))
                except LeaseHeldError:
                    return None
                work()
            if not lease.was_flagged or time.monotonic() > repeat_until:
                return lease

    @contextmanager
    def hold(self, name: str, seconds: int) -> Iterator[Lease]:
        key, holder, now = {"pk": f"lease#{name}", "sk": "lease"}, uuid.uuid4().hex, int(time.time())
        # One write takes the lease. Another flags it, and succeeds only while it is still held. So either
        # the holder sees the flag at its release, or we find the lease free on the next try.
        for _ in range(3):
            if self._table.update(
                key,
                "SET #holder = :holder, #held_until = :until, #expires_at = :expiry, #version = :version REMOVE #asked",
                # Or we hold it ourselves: boto3 sends a write again when its answer is lost.
                "attribute_not_exists(#held_until) OR #held_until < :now OR #holder = :holder",
                holder=holder,
                until=now + seconds,
                expiry=now + _KEPT_SECONDS,
                version=ITEM_VERSION,
                now=now,
            ):
                break
            if self._table.update(key, "SET #asked = :yes", "#held_until >= :now", yes=True, now=now):
                raise LeaseHeldError(name)
        else:
            raise LeaseHeldError(name)
        lease = Lease()
        try:
            yield lease
        finally:
            released = self._table.update(key, "REMOVE #held_until", "#holder = :holder", holder=holder)
        lease.was_flagged = bool(released and released.get("asked"))
