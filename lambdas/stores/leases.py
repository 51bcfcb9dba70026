"""Leases, so that one function at a time does a step of a job or a batch, dispatches, or writes a result."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lambdas.stores.table import Table
from pagefleet.cloud.names import ITEM_VERSION

_KEPT_SECONDS = 86_400


class LeaseHeldError(Exception):
    """Someone else is doing this work, and has been told that it was asked for."""


@dataclass
class Lease:
    asked: bool = False
    """After its release: whether someone was turned away meanwhile."""


class Leases:
    def __init__(self, table: Table) -> None:
        self._table = table

    @contextmanager
    def hold(self, name: str, seconds: int) -> Iterator[Lease]:
        key, holder, now = {"pk": f"lease#{name}", "sk": "lease"}, uuid.uuid4().hex, int(time.time())
        # One write takes the lease and another, made only while it is still held, leaves word. So whoever
        # is turned away is either seen by the holder at its release, or finds the lease free on a second look.
        for _ in range(3):
            if self._table.update(
                key,
                "SET #holder = :holder, #held_until = :until, #expires_at = :expiry, #version = :version REMOVE #asked",
                # Our own name too: boto3 sends a write again when its answer is lost.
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
        lease.asked = bool(released and released.get("asked"))
