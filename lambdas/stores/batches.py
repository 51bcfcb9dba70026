"""Batches: what their owner wants, how far each has got, and a ledger of their files."""

import hashlib
import time
from collections.abc import Iterator
from itertools import islice

from lambdas.model.batch import Batch, Entry, Progress
from lambdas.model.job import now_as_text
from lambdas.stores.listed import Listed, newest_first
from lambdas.stores.table import Item, Table, id_in, set_each
from pagefleet.cloud.names import ITEM_VERSION, WATCHED_INDEX

_WATCHED = "batches"
_DELETED_RUN_SECONDS = 7 * 86_400


def _key(batch_id: str, part: str = "batch") -> Item:
    return {"pk": f"batch#{batch_id}", "sk": part}


def _entry_key(ledger: str, name: str) -> Item:
    # A sort key holds 1,024 bytes, as an S3 key does, so the longest names end in a hash.
    short = name.encode()[:900].decode(errors="ignore")
    return _key(f"{ledger}#files", f"/{short}" + ("" if short == name else hashlib.sha256(name.encode()).hexdigest()))


class Batches:
    def __init__(self, table: Table) -> None:
        self._table = table

    def get(self, batch_id: str) -> Batch | None:
        item = self._table.get(_key(batch_id))
        return Batch.model_validate(item) if item else None

    def begin(self, batch: Batch) -> None:
        """Does nothing if this run, or a later one, has already begun, or if the batch is being deleted."""
        fields = batch.model_dump(round_trip=True) | {"version": ITEM_VERSION, "watched": _WATCHED, "check_at": 0}
        fields |= {"listed_for": f"{_WATCHED}#{batch.owner}", "listed_at": f"{batch.started_at:020.6f}"}
        is_due = "attribute_not_exists(pk) OR (#run < :run AND attribute_not_exists(#deleted_at))"
        self._table.update(_key(batch.id), set_each(fields), is_due, **fields)

    def change(self, batch: Batch, **fields: object) -> None:
        self._table.update(_key(batch.id), set_each(fields), "#run = :run", run=batch.run, **fields)

    def mark_finished(self, batch: Batch) -> None:
        self.change(batch, finished=True, event_due_since=now_as_text())

    def mark_event_published(self, batch: Batch) -> None:
        self._table.update(_key(batch.id), "REMOVE #event_due_since, #watched, #check_at", "#run = :run", run=batch.run)

    def add_spend(self, batch_id: str, usd: float) -> None:
        self._table.update(_key(batch_id), "ADD #spent_usd :usd", "attribute_exists(pk)", usd=usd)

    def watched(self) -> Iterator[str]:
        """Those that are unfinished, or have an event to publish."""
        return map(id_in, self._table.query("watched = :watched", {":watched": _WATCHED}, IndexName=WATCHED_INDEX))

    def listed(self, owner: str, before: str | None = None) -> Iterator[Listed]:
        return newest_first(self._table, f"{_WATCHED}#{owner}", before)

    def deletion(self, batch: Batch) -> Item:
        """The change that hides a batch, if that run of it is finished."""
        return self._table.change(
            _key(batch.id),
            "SET #deleted_at = :now REMOVE #listed_for, #listed_at",
            "#run = :run AND #finished = :yes",
            now=int(time.time()),
            run=batch.run,
            yes=True,
        )

    def forget(self, batch: Batch) -> None:
        """Its jobs' ids follow from its run, and their items outlast it. So a new start continues the count."""
        fields = {"version": ITEM_VERSION, "run": batch.run, "expires_at": int(time.time()) + _DELETED_RUN_SECONDS}
        self._table.update(_key(batch.id, "deleted"), set_each(fields), None, **fields)
        self._table.delete(_key(batch.id, "progress"))
        self._table.delete(_key(batch.id))

    def last_deleted_run(self, batch_id: str) -> int:
        return int((self._table.get(_key(batch_id, "deleted")) or {}).get("run", 0))

    def progress(self, batch: Batch) -> Progress:
        item = self._table.get(_key(batch.id, "progress"))
        return Progress.model_validate_json(item["progress"] if item and item["run"] == batch.run else "{}")

    def save_progress(self, batch: Batch, progress: Progress) -> None:
        values = {"version": ITEM_VERSION, "run": batch.run, "progress": progress.model_dump_json()}
        self._table.update(
            _key(batch.id, "progress"), "SET #version = :version, #run = :run, #progress = :progress", None, **values
        )

    def entry(self, batch: Batch, name: str) -> Entry | None:
        item = self._table.get(_entry_key(batch.ledger, name))
        return Entry.model_validate_json(item["entry"]) if item else None

    def save_entry(self, batch: Batch, entry: Entry) -> None:
        values = {"version": ITEM_VERSION, "entry": entry.model_dump_json(exclude_defaults=True)}
        self._table.update(
            _entry_key(batch.ledger, entry.record.name), "SET #version = :version, #entry = :entry", None, **values
        )

    def forget_entry(self, batch: Batch, name: str) -> None:
        self._table.delete(_entry_key(batch.ledger, name))

    def entries(self, batch: Batch, after_name: str | None, limit: int) -> list[Entry]:
        return list(islice(self.stream_entries(batch, after_name, limit), limit))

    def stream_entries(self, batch: Batch, after_name: str | None, page_size: int) -> Iterator[Entry]:
        """In the order of their names. No more than one reply, of at most 1 MB, is held at a time."""
        start = _entry_key(batch.ledger, after_name or "")
        values = {":ledger": start["pk"], ":start": start["sk"] + ("" if after_name is None else "\x00")}
        options = {"ConsistentRead": True, "PaginationConfig": {"PageSize": page_size}}
        items = self._table.query("pk = :ledger AND sk >= :start", values, **options)
        return (Entry.model_validate_json(item["entry"]) for item in items)
