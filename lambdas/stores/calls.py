"""Calls of Mistral's API: who holds each concurrency slot, and each distinct call's last job that cannot answer it."""

import time
from dataclasses import asdict, dataclass

from lambdas.stores.table import Item, Table, set_each
from pagefleet.cloud.names import ITEM_VERSION, TIMEOUT_SECONDS


@dataclass(frozen=True)
class Waiter:
    holder: str
    job_id: str
    since: int


class Calls:
    def __init__(self, table: Table) -> None:
        self._table = table

    def last_stale_job(self, call_id: str) -> str:
        return str((self._table.get(_key(call_id)) or {}).get("job_id", ""))

    def note_stale_job(self, call_id: str, job_id: str) -> None:
        self._table.update(_key(call_id), "SET #version = :version, #job_id = :job", version=ITEM_VERSION, job=job_id)

    def waiter_in(self, slot: int) -> Waiter | None:
        item = self._table.get(_slot_key(slot)) or {}
        return Waiter(item["holder"], item["job_id"], item["since"]) if "holder" in item else None

    def take_slot(self, slot: int, waiter: Waiter, instead_of: Waiter | None = None) -> bool:
        """False if the slot is held by another call, whose function may still be running."""
        fields = {**asdict(waiter), "version": ITEM_VERSION}
        # Or it holds the slot itself: boto3 sends a write again when its answer is lost.
        is_free = "attribute_not_exists(#holder) OR #since < :dead OR #holder = :holder OR #holder = :other"
        dead, other = int(time.time()) - TIMEOUT_SECONDS["mistral"], (instead_of or waiter).holder
        return bool(self._table.update(_slot_key(slot), set_each(fields), is_free, dead=dead, other=other, **fields))

    def release_slot(self, slot: int, waiter: Waiter) -> None:
        self._table.update(_slot_key(slot), "REMOVE #holder", "#holder = :holder", holder=waiter.holder)


def _key(call_id: str) -> Item:
    return {"pk": f"call#{call_id}", "sk": "call"}


def _slot_key(slot: int) -> Item:
    return _key(f"place-{slot}")
